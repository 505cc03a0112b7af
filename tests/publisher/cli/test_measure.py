"""`montok eval` in a terminal, as JSON and as Markdown."""

import json
import re

import pytest

from support import BENGALI, ENGLISH, SAMPLE, lines_of, needs_any_file_name, write_lines
from support.tokenizer_zoo import ids_of, saved, zoo


@pytest.fixture
def pair(tmp_path):
    """One that keeps all text, and one that does not."""
    return saved(tmp_path, "gpt2", "wordpiece")


def test_json_has_an_object_for_each_tokenizer_on_each_corpus(cli, pair):
    rows = json.loads(cli("eval", *pair, "--corpus", ENGLISH, BENGALI, "--json").stdout)
    assert [(row["tokenizer"], row["corpus"], row["tokens"]) for row in rows] == [
        (str(path), str(corpus), sum(map(len, ids_of(zoo(path.stem), lines_of(corpus)))))
        for corpus in (ENGLISH, BENGALI)
        for path in pair
    ]
    assert rows[0]["fertility"] == rows[0]["tokens"] / rows[0]["words"]
    assert rows[0]["unknown_rate"] is None
    repeated = cli("eval", "--json", *pair, "--corpus", ENGLISH, "--corpus", BENGALI)
    assert json.loads(repeated.stdout) == rows


def test_the_table_marks_lost_text_and_unspaced_scripts_beside_the_score(cli, pair, tmp_path):
    corpus = write_lines(tmp_path / "thai.txt", ["ภาษาไทย"])
    output = cli("eval", *pair, "--corpus", corpus).stdout
    title, header, *rows = output.splitlines()[:4]
    assert title.endswith("7 characters") and header.split()[1:3] == ["Tokens", "Chars/token"]
    keeps, loses = ([line.split()[1], line.split()[-2]] for line in rows)
    assert (keeps, loses) == (["21", "21.00‡"], ["1†", "1.00†‡"])
    assert "† Loses text" in output and "‡ This script" in output


@needs_any_file_name
def test_names_stay_text_in_a_terminal_and_in_markdown(cli, pair, tmp_path):
    named = pair[0].rename(tmp_path / "a|<b>\x1b[2J.json")
    assert "\\x1b[2J" in cli("eval", named, "--corpus", ENGLISH).stdout
    markdown = cli("eval", named, "--corpus", ENGLISH, "--markdown").stdout
    header, rule, row = [line for line in markdown.splitlines() if line.startswith("|")][:3]
    assert len({len(re.findall(r"(?<!\\)\|", line)) for line in (header, rule, row)}) == 1
    assert r"a\|\<b\>" in row


def test_a_tokenizer_after_the_corpus_is_explained(cli, pair):
    result = cli("eval", "--corpus", ENGLISH, pair[0])
    assert (result.exit_code, "before --corpus" in result.stderr) == (2, True)


def test_several_corpora_can_follow_an_equals_sign(cli, tmp_path):
    zoo("gpt2").save(path := str(tmp_path / "t.json"))
    files = f"--corpus={SAMPLE / 'eval/afr_latn.txt'}", SAMPLE / "eval/eng_latn.txt"
    rows = json.loads(cli("eval", path, *files, "--json").stdout)
    assert [row["lang"] for row in rows] == ["afr_latn", "eng_latn"]


def test_a_text_field_need_suit_only_one_of_several_corpora(cli, pair, tmp_path):
    records = write_lines(tmp_path / "a.jsonl", ['{"body": "Two words"}'])
    result = cli("eval", pair[0], "--corpus", records, ENGLISH, "--text-field", "body", "--json")
    assert [row["documents"] for row in json.loads(result.stdout)] == [1, 30]
