"""The examples in the manual run as they stand, after the demo."""

import re
import runpy
import shlex
import shutil

import pytest

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def demo_output(tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    runpy.run_path("examples/demo.py")["main"]("build/demo")
    return capsys.readouterr().out


def test_the_demo_makes_and_loads_every_language(demo_output):
    assert len(re.findall(r"^bpe_\w+ +\d+ ", demo_output, re.MULTILINE)) == 8
    assert "All 8 are valid" in demo_output
    assert demo_output.count("montok.load(") == 4


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_examples_run(page, demo_output, cli, capsys):
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if line.startswith("montok "):
            result = cli(*shlex.split(line, comments=True)[1:])
            assert result.exit_code == 0, result.output
    for block in blocks(page, "python"):
        exec(block, {})
        printed = capsys.readouterr().out
        assert printed
        assert all(shown in printed for shown in re.findall(r"print\(.*\)  # (.*)", block))
