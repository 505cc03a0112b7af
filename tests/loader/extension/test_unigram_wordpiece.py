"""Bases that are not BPE."""

import json
import re
from collections import Counter

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import montok
from montok.corpus import Corpus
from montok_publisher.build import train
from montok_publisher.job import Job
from support import generated_lines, lines_of, write_lines
from support.extension_bases import (
    BENGALI,
    KAZAKH,
    base_of,
    extended,
    ids_of,
    is_cyrillic,
    round_trip,
    sample,
    tokens_of,
    without_transformers,  # noqa: F401
)

UNKNOWN = {"xlmr": "<unk>", "bert": "[UNK]"}
ENGLISH = lines_of(sample("eng_latn")) + lines_of(sample("eng_latn", "eval"))
# Without the punctuation that English shares, which stays unknown if the base lacks it.
BENGALI_WORDS = [re.sub("[^\u0964\u0980-\u09ff]", " ", line) for line in lines_of(BENGALI)]
layouts = pytest.mark.parametrize("layout", UNKNOWN)


def scores_of(tokenizer):
    return dict(json.loads(tokenizer.to_str())["model"]["vocab"])


@layouts
def test_unknowns_vanish_and_english_keeps_its_ids(layout):
    base = base_of(layout)
    result = extended(layout, corpus=(BENGALI, sample("eng_latn", "eval")), add=120, lang="ben")
    assert result.tokenizer.get_vocab_size() == base.get_vocab_size() + 120
    assert result.tokenizer.get_vocab().items() >= base.get_vocab().items()
    assert result.record.language == "ben_beng"
    for line in BENGALI_WORDS:
        assert UNKNOWN[layout] in tokens_of(base, line)
        assert UNKNOWN[layout] not in tokens_of(result.tokenizer, line)
    for line in lines_of(sample("eng_latn")):
        assert result.tokenizer.encode(line, line).ids == base.encode(line, line).ids
    assert round_trip(result.tokenizer, "আমার গ্রাম") == "আমার গ্রাম"


@layouts
def test_a_small_budget_goes_to_the_most_frequent_characters(layout):
    tokens = [token.text.strip() for token in extended(layout, corpus=BENGALI, add=5).record.tokens]
    assert [len(token) for token in tokens] == [1] * 5
    assert tokens[0] == Counter("".join(BENGALI.read_text("utf-8").split())).most_common(1)[0][0]


@layouts
def test_punctuation_is_added_only_if_it_belongs_to_the_script(layout, tmp_path):
    corpus = write_lines(tmp_path / "c.txt", ["“ ግዕዝ ”"] * 60 + ["— ፨ ☃ é"])
    own, every = (
        {t.text.strip() for t in extended(layout, corpus=corpus, only_script=only).record.tokens}
        for only in (True, False)
    )
    assert (own & set("“”—፨☃é"), every >= set("“”—፨☃é")) == ({"፨"}, True)


def test_wordpiece_gets_pieces_within_words_and_no_added_tokens():
    base, result = base_of("bert"), extended("bert", add=200)
    inner = [token for token in result.record.tokens if token.token.startswith("##")]
    assert any(len(token.text) > 1 for token in inner)
    assert {token.token for token in inner} <= result.tokenizer.get_vocab(False).keys()
    assert result.tokenizer.get_added_tokens_decoder() == base.get_added_tokens_decoder()
    known = [t for t in result.record.tokens if base.token_to_id("[UNK]") not in t.pieces]
    assert len(known) > 20
    for token in known:
        assert base.decode([base.token_to_id("a"), *token.pieces]) == f"a{token.text}"


def test_unigram_keeps_the_old_scores_and_the_lowest():
    old, new = scores_of(base_of("xlmr")), scores_of(extended("xlmr", add=200).tokenizer)
    assert {piece: new[piece] for piece in old} == pytest.approx(old, rel=1e-12)
    assert min(new.values()) == pytest.approx(min(old.values()), rel=1e-12)


def test_new_unigram_pieces_do_not_cut_apart_a_word_that_the_base_has(tmp_path):
    """In a multilingual base, the words of one language are rare, and have low scores."""
    prefixes = "በየለከወደገተ"
    pieces = [("<unk>", 0), ("▁", -4), ("▁ሰላም", -13), ("z", -20)]
    pieces += [(letter, -12) for letter in f"ሰላም{prefixes}"]
    base = Tokenizer(models.Unigram(pieces, unk_id=0))
    base.pre_tokenizer, base.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    corpus = write_lines(tmp_path / "c.txt", [f"{prefix}ሰላም" for prefix in prefixes])
    result = montok.extend(base, corpus, add=1, eval=KAZAKH).tokenizer
    assert tokens_of(result, "በሰላም") == ["▁", "በ", "ሰላም"]
    assert tokens_of(result, "ሰላም") == ["▁ሰላም"]


@layouts
def test_the_result_does_not_depend_on_the_threads(layout, tmp_path):
    files = [write_lines(tmp_path / f"{n}.txt", generated_lines(1000, seed=n)) for n in range(4)]
    one, four = (montok.extend(base_of(layout), files, add=500, threads=n) for n in (1, 4))
    assert one.summary["tokens_spliced"] == 500
    assert one.tokenizer_files == four.tokenizer_files


@layouts
def test_replace_drops_the_scripts_longer_tokens(layout):
    base, result = base_of(layout), extended(layout, "replace", lang="kazakh")
    removed = [base.id_to_token(id) for id, new in enumerate(result.record.id_map) if new is None]
    assert removed
    assert all(map(is_cyrillic, removed))
    for line in ENGLISH[:10]:
        assert tokens_of(result.tokenizer, line, "☃") == tokens_of(base, line, "☃")


@layouts
def test_expand_is_refused(layout):
    with pytest.raises(montok.InputError, match="Use --method add"):
        extended(layout, "expand")


@pytest.mark.parametrize("type", ["unigram", "spunigram"])
def test_a_unigram_of_our_own_can_be_extended(type, tmp_path):
    english = Corpus(sample("eng_latn"))
    (entry,) = train(Job(english, "eng_latn", [330], type=type), tmp_path).tokenizers
    result = montok.extend(entry.name, KAZAKH, add=80, repo=tmp_path)
    assert result.summary["fertility_after"] < result.summary["fertility_before"] / 2
    texts = {token.text for token in result.record.tokens}
    assert ("а" in texts, "\ufffd" in "".join(texts)) == (True, False)
    assert ids_of(result.tokenizer, ENGLISH[0]) == ids_of(
        montok.load(entry.name, repo=tmp_path), ENGLISH[0]
    )


@layouts
def test_the_doctors_command_removes_the_unknowns(layout, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    base_of(layout).save("base.json")
    corpus = write_lines(tmp_path / "c.txt", BENGALI_WORDS)
    advice = cli("doctor", "base.json", "--corpus", corpus).stdout.splitlines()[-1].split()
    assert (advice[:2], cli(*advice[1:]).exit_code) == (["montok", "extend"], 0)
    checks = [finding.check for finding in montok.diagnose("extended", corpus).findings]
    assert "unknown_characters" not in checks
