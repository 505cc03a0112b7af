"""The examples in the manual run as they stand, after the demo.

`sh` and `python` blocks run, in the order of their page. `console` and `pycon` blocks need the
network or the reader's own files, so only their syntax is checked.
`bash` and `js` blocks need other runtimes, and run where those are installed.
"""

import doctest
import io
import re
import runpy
import shlex
import shutil
import subprocess
from contextlib import chdir, redirect_stdout

import click
import pytest

from montok_publisher.cli import main
from montok_publisher.recipe import load_recipe
from support import ROOT
from support.runtimes import (
    llama_cpp_on_path,  # noqa: F401
    needs_javascript,
    needs_llama_cpp,
    run_javascript,
)

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
LANGUAGES = {"sh", "python", "console", "pycon", "yaml", "text", "json", "bibtex", "bash", "js"}
SET_UP = re.compile(r"(\w+=\S+ )*(make|pip|git|cd|export|pytest|\S*python (-m|benchmarks/\S+))\b")


def blocks(page, *languages):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(language, text) for language, text in found if language in (languages or [language])]


def pages_with(*languages):
    pages = [page for page in PAGES if blocks(page, *languages)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def commands(script):
    lines = script.replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The folder in which it ran, and what it printed."""
    folder = tmp_path_factory.mktemp("demo")
    shutil.copytree(ROOT / "examples", folder / "examples")
    with chdir(folder), redirect_stdout(io.StringIO()) as output:
        runpy.run_path("examples/demo.py")["main"]("build/demo")
    return folder, output.getvalue()


def test_the_demo_makes_and_loads_every_language(demo):
    _, output = demo
    assert len(re.findall(r"^bpe_\w+ +\d+ ", output, re.MULTILINE)) == 8
    assert "All 8 are valid" in output
    assert output.count("montok.load(") == 4


@pages_with("sh", "python")
def test_the_examples_run(page, demo, cli, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo[0], tmp_path / "clone"))
    for language, block in blocks(page, "sh", "python"):
        if language == "python":
            exec(block, {})
            printed = capsys.readouterr().out
            assert printed
            assert all(shown in printed for shown in re.findall(r"print\(.*\)  # (.*)", block))
            continue
        for program, *arguments in commands(block):
            if program == "montok":
                result = cli(*arguments)
                assert result.exit_code == 0, result.output
            else:
                assert SET_UP.match(shlex.join([program, *arguments])), "This would never run."


@needs_llama_cpp
@needs_javascript
@pytest.mark.usefixtures("llama_cpp_on_path")
@pages_with("bash", "js")
def test_the_examples_for_other_runtimes_print_the_same_ids(
    page, cli, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples", tmp_path / "examples").parent)
    for _, block in blocks(page, "sh"):
        assert all(cli(*words[1:]).exit_code == 0 for words in commands(block))
    exec(blocks(page, "python")[0][1], {})
    expected = re.findall(r"\d+", capsys.readouterr().out)
    for language, block in blocks(page, "bash", "js"):
        if language == "js":
            printed = run_javascript(block)
        else:
            printed = subprocess.check_output(block, shell=True, text=True)
        assert re.findall(r"\d+", printed) == expected != []


@pages_with()
def test_the_other_examples_are_well_formed_and_could_not_run_offline(page, tmp_path):
    for language, block in blocks(page):
        assert language in LANGUAGES
        if language == "console":
            typed = re.findall(r"^\$ montok ((?:.*\\\n)*.*)", block, re.MULTILINE)
            for name, *arguments in commands("\n".join(typed)):
                typed_line = " ".join(arguments)
                is_local = re.search("build/demo|examples/sample", typed_line)
                assert not is_local or "--repo you/" in block
                command = main.get_command(click.Context(main), name)
                command.make_parser(click.Context(command)).parse_args(arguments)
        elif language == "pycon":
            assert "build/demo" not in block
            for example in doctest.DocTestParser().get_examples(block):
                compile(example.source, page.name, "exec")
        elif language == "yaml" and "tokenizers:" in block:
            (tmp_path / "recipe.yaml").write_text(block, encoding="utf-8")
            assert load_recipe(tmp_path / "recipe.yaml").jobs


def anchors(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_within_the_manual_leads_somewhere():
    broken = []
    for page in PAGES:
        prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken, "; ".join(broken)
