import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from montok.evaluation.codec import open_codec
from montok_publisher.cli import reports
from support.tokenizer_zoo import byte_level, sentencepiece_model, zoo

NAME = "bpe_eng_latn_300_1kb_unscaled"


def shown(tokenizer, text):
    return open_codec(tokenizer).segments(text)


def test_tokens_are_grouped_into_whole_graphemes():
    graphemes = ["বি", "শ্ব", "e\u0301", "👩🏽\u200d💻", "🇿🇦", "น้ำ", "\u1112\u1161\u11ab"]
    found = shown(byte_level(vocab=257), "".join(graphemes))
    assert [(s.text, len(s.ids)) for s in found] == [(g, len(g.encode())) for g in graphemes]


@settings(max_examples=40)
@given(st.text())
def test_segments_hold_all_of_the_text_and_all_of_its_ids(text):
    found = shown(zoo("gpt2"), text)
    assert "".join(segment.text for segment in found) == text
    assert [id for segment in found for id in segment.ids] == zoo("gpt2").encode(text).ids


def test_fallback_bytes_are_read_and_unknown_text_is_seen_to_be_gone():
    last = shown(sentencepiece_model(byte_fallback=True), "the 汉")[-1]
    assert (last.text, len(last.ids), last.unknown) == ("汉", 3, False)
    found = shown(zoo("wordpiece"), "the 汉")
    assert [(s.text, s.unknown) for s in found] == [(" the", False), (" [UNK]", True)]


def test_each_tokenizer_gets_a_row_in_which_text_stays_text(cli, tmp_path):
    byte_level(vocab=257).save(str(path := tmp_path / "bytes.json"))
    result = cli("show", path, path, "--text", "aж\x1b\n")
    assert result.stdout.splitlines() == [rf"{path}  5  |a|ж²|\x1b|\n|"] * 2
    (row,) = json.loads(cli("show", path, "--text", "aж", "--json").stdout)
    assert [segment["text"] for segment in row["segments"]] == ["a", "ж"]
    assert cli("show", path, "--text", "\udcff").exit_code == 2


@pytest.mark.parametrize(("no_color", "painted"), [("", 2), ("1", 0)])
def test_a_terminal_gets_colour_unless_it_declines(capsys, monkeypatch, no_color, painted):
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    reports.print_segments([("bytes", shown(byte_level(vocab=257), "ab"))])
    assert capsys.readouterr().out.count("\x1b[48;5;") == painted


def test_show_and_validate_need_no_extra_and_eval_names_its_own(built_suite):
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["numpy", "numba", "sentencepiece", "transformers"]))
from montok_publisher.cli import main
suite, name = sys.argv[1], "{NAME}"
for arguments in (
    ["show", name, "--repo", suite, "--text", "village"],
    ["validate", suite],
    ["eval", name, "--repo", suite, "--corpus", suite + "/README.md"],
):
    print("exit", main(arguments, standalone_mode=False) or 0)
"""
    run = subprocess.run(
        [sys.executable, "-c", program, built_suite], capture_output=True, text=True
    )
    exits = [line for line in run.stdout.splitlines() if line.startswith("exit")]
    assert exits == ["exit 0", "exit 0", "exit 2"], run.stderr
    assert "montok[train]" in run.stderr
