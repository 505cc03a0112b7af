"""The HTML page of `montok eval`."""

import errno
import json
import os
from html.parser import HTMLParser

import pytest

import montok
from montok.evaluation import scoring
from montok.evaluation.api import build_report
from montok.evaluation.page import write_page
from support import BENGALI, ENGLISH, SAMPLE, lines_of, needs_any_file_name, write_lines
from support.tokenizer_zoo import saved, zoo

SCRIPT = "<script>alert(1)</script><img src=x onerror=alert(1)>"


@pytest.fixture
def pair(tmp_path):
    return saved(tmp_path, "gpt2", "wordpiece")


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@needs_any_file_name
def test_the_page_is_self_contained_and_a_corpus_stays_text(cli, pair, tmp_path):
    corpus = write_lines(tmp_path / '<i a="b">.txt', [SCRIPT, "a\u202eb"])
    zoo("no split").save(str(named := tmp_path / "<script>.json"))
    cli("eval", named, *pair, "--corpus", corpus, "--html", tmp_path / "new/page.html")
    page = Parsed(tmp_path / "new/page.html")
    assert SCRIPT in page.text and "<script>.json" in page.text and "a\\u202eb" in page.text
    assert not {tag for tag, _ in page.tags} & {"script", "img", "i", "link"}
    assert not {name for _, attributes in page.tags for name in attributes} & {"src", "href"}


def test_the_page_has_every_part_and_its_bars_are_to_scale(cli, pair, tmp_path):
    path = tmp_path / "page.html"
    result = cli("eval", *pair, "--corpus", SAMPLE / "eval", "--json", "--html", path)
    page, rows = Parsed(path), json.loads(result.stdout)
    for part in ("Premiums by language", "Kazakh", "Gini", "Size curve", "combining marks"):
        assert part in page.text
    assert lines_of(SAMPLE / "eval/ben_beng.txt")[0] in page.text
    assert sum(tag == "polyline" for tag, _ in page.tags) == len(rows) == 8
    widths = [float(a["style"][7:].split("%")[0]) for _, a in page.tags if a.get("class") == "bar"]
    first, second = widths[:2]
    assert first / second == pytest.approx(rows[0]["fertility"] / rows[1]["fertility"], rel=1e-3)


def test_a_script_without_spaces_gets_bars_of_tokens_and_not_of_words(cli, pair, tmp_path):
    corpus = write_lines(tmp_path / "thai.txt", ["ภาษาไทย"])
    cli("eval", *pair, "--corpus", corpus, "--html", tmp_path / "page.html")
    text = " ".join(Parsed(tmp_path / "page.html").text.split())
    assert "7 characters Tokens fewer is better" in text and "Words in" not in text


def test_the_page_says_where_its_findings_stop(cli, pair, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "MAX_DETAILS", 1)
    cli("eval", *pair, "--corpus", BENGALI, "--html", tmp_path / "page.html")
    text = " ".join(Parsed(tmp_path / "page.html").text.split())
    assert "for 1 of these 2 results" in text


def test_the_page_has_the_doctors_findings_on_all_of_a_large_text():
    documents = [*["A river runs by our village. " * 30] * 1500, "The last document has a ☃"]
    (detail,) = build_report([zoo("wordpiece")], documents=documents, details=True).details
    assert detail.diagnosis == montok.diagnose(zoo("wordpiece"), documents=documents)
    assert "1 of 1,501 documents lose text" in detail.diagnosis.findings[0].message


def test_a_slip_after_html_does_not_replace_a_tokenizer(cli, pair):
    before = pair[0].read_bytes()
    result = cli("eval", "--html", *pair, "--corpus", ENGLISH)
    assert (result.exit_code, pair[0].read_bytes()) == (2, before)


def test_an_unwritable_page_is_refused_before_the_run(cli, built_suite, tmp_path):
    page = write_lines(tmp_path / "file", ["Not a folder."]) / "page.html"
    result = cli("eval", built_suite, "--corpus", SAMPLE / "eval", "--html", page)
    assert (result.exit_code, result.stdout, "another --html" in result.stderr) == (2, "", True)


def test_a_page_that_fails_after_the_run_names_its_own_flag(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    report = build_report([zoo("gpt2")], documents=["a"])
    with pytest.raises(montok.MontokError, match=r"No space left.*another --html"):
        write_page(report, tmp_path / "page.html")
    assert not list(tmp_path.iterdir())
