"""The examples in the manual run as they stand, after the demo.

`sh` and `python` blocks run, in the order of their page, and a `text` block right below
one is its output, with `...` for what is left out. `console` and `pycon` blocks need the
network or the reader's own files, so only their syntax is checked.
`bash` and `js` blocks need other runtimes, and run where those are installed.
"""

import doctest
import re
import shlex
import shutil
import subprocess
from itertools import pairwise

import click
import pytest

from montok_publisher import build_suite, load_recipe
from montok_publisher.cli import main
from support import ROOT
from support.runtimes import (
    llama_cpp_on_path,  # noqa: F401
    needs_javascript,
    needs_llama_cpp,
    run_javascript,
)

PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
LANGUAGES = {"sh", "python", "console", "pycon", "yaml", "text", "json", "bibtex", "bash", "js"}
SET_UP = re.compile(
    r"(\w+=\S+ )*(make|pip|git|cd|export|pytest|\S*python (-m|benchmarks/\S+|examples/demo.py))\b"
)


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
def clone(tmp_path_factory):
    """A folder with the examples, and the suite that `make demo` builds for the manual."""
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "examples", folder / "examples")
    build_suite(load_recipe(folder / "examples/manual.yaml").jobs, folder / "build/demo")
    return folder


def examples(page):
    """Each `sh` or `python` block, with the output that a `text` block right below it shows."""
    text = page.read_text(encoding="utf-8")
    for block, after in pairwise([*BLOCK.finditer(text), None]):
        is_output = after and after[1] == "text" and not text[block.end() : after.start()].strip()
        if block[1] in ("sh", "python"):
            yield block[1], block[2], after[2] if is_output else ""


@pytest.mark.usefixtures("llama_cpp_on_path")
@pages_with("sh", "python")
def test_the_examples_run_and_print_what_the_page_shows(
    page, clone, cli, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(clone, tmp_path / "clone"))
    for language, block, output in examples(page):
        printed = ""
        if re.search(r"LMHeadModel|ForCausalLM|\btorch\b", block):
            pytest.importorskip("torch")
        if language == "python":
            exec(block, {})
            printed = capsys.readouterr().out
            assert printed
            assert all(shown in printed for shown in re.findall(r"print\(.*\)  # (.*)", block))
        for program, *arguments in commands(block) if language == "sh" else ():
            if "gguf" in arguments and not shutil.which("llama-tokenize"):
                pytest.skip("The rest of the page needs llama.cpp, which `make runtimes` installs")
            if program == "montok":
                result = cli(*arguments)
                assert result.exit_code == 0, result.output
                printed += result.output
            else:
                assert SET_UP.match(shlex.join([program, *arguments])), "This would never run."
        for line in output.splitlines():
            assert line.removesuffix("...").strip() in printed, f"{block}printed:\n{printed}"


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
