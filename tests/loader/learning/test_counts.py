import random
import sys
import unicodedata
from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import normalizers

from montok import InputError
from montok.formats.byte_level import BYTE_ALPHABET
from montok.learning.counts import pretokens
from montok.learning.counts.pretokens import MAX_PRETOKEN_BYTES, count_corpus
from montok.learning.counts.tally import Tally
from montok.learning.sequences import PADDING, Sequences, bounds_of, padded, texts_of
from montok.text.pipeline import Pipeline
from support import MARKS, batches_of, generated_lines, stock_pipeline

CODE_POINTS = [chr(c) for c in range(sys.maxunicode + 1) if not 0xD800 <= c < 0xE000]
TRICKY = (
    " \t\n\r\u00a0\u3000\x1c\x85'stmdrevlS1٣Ⅻ½.!=😀"
    "\u200c\u200d\u0301\u0323\u0338\u00e9\u09a1\u09dc\u09bc\u09cb\u09c7\u09be"
)


def as_counter(sequences):
    text = sequences.items.tobytes()
    pieces = [text[start:stop] for start, stop in pairwise(sequences.bounds.tolist())]
    assert len(set(pieces)) == len(pieces)
    return Counter(dict(zip(pieces, sequences.weights.tolist(), strict=True)))


def ours(documents, threads=1, size=50, **pipeline):
    counts = as_counter(
        count_corpus(batches_of(documents, size), Pipeline(**pipeline), threads).pretokens
    )
    return {piece.decode("latin-1").translate(BYTE_ALPHABET): n for piece, n in counts.items()}


def theirs(documents, **pipeline):
    stock = stock_pipeline(**pipeline)
    if stock.normalizer:
        documents = map(stock.normalizer.normalize_str, documents)
    return Counter(p for text in documents for p, _ in stock.pre_tokenizer.pre_tokenize_str(text))


def test_the_default_split_is_the_documented_one():
    assert Pipeline().pattern == MARKS


@pytest.mark.parametrize("pretokenizer", ["marks", "gpt2", r" ?\w+"])
@pytest.mark.parametrize("normalize", ["nfc", "none"])
@settings(max_examples=200)
@given(st.lists(st.text(TRICKY, max_size=30) | st.text(max_size=10), max_size=8))
def test_counts_equal_those_of_tokenizers(pretokenizer, normalize, documents):
    pipeline = {"pretokenizer": pretokenizer, "normalize": normalize}
    assert ours(documents, **pipeline) == theirs(documents, **pipeline)


@pytest.mark.parametrize(
    "text", ["a's't're've'm'll'd'S'r'l", " 's", "''s", "'", "'r", "1234567 89"]
)
def test_contractions_and_digits_split_as_in_gpt2(text):
    assert ours([text, "e"], pretokenizer="gpt2") == theirs([text, "e"], pretokenizer="gpt2")


def test_qwen35_cuts_as_its_expression_does():
    rng, parts = random.Random(0), [*TRICKY, *"'''  \n\rTMDſRELV\x13", "'ll", "'Re", "'vE"]
    documents = ["".join(rng.choices(parts, k=rng.randint(1, 12))) for _ in range(20_000)]
    pipeline = {"pretokenizer": "qwen35", "normalize": "none"}
    assert ours(documents, size=5000, **pipeline) == theirs(documents, **pipeline)


@pytest.mark.parametrize("pretokenizer", ["marks", "gpt2"])
def test_every_code_point_has_the_class_that_tokenizers_gives_it(pretokenizer):
    # A letter joins the first neighbour, a digit the second, a symbol the third, a space none.
    # What `marks` finds in no class is in none for `gpt2`, so the empty planes are tried once.
    points = [c for c in CODE_POINTS if pretokenizer == "marks" or ord(c) >> 16 in (0, 1, 2, 3, 14)]
    documents = [
        "".join(f"a{c}1{c}!" for c in points[start : start + 500])
        for start in range(0, len(points), 500)
    ]
    pipeline = {"pretokenizer": pretokenizer, "normalize": "none"}
    assert ours(documents, **pipeline) == theirs(documents, **pipeline)


def test_nothing_that_nfc_changes_slips_through():
    rng = random.Random(0)
    nfc, nfd = normalizers.NFC().normalize_str, normalizers.NFD().normalize_str
    composed = [c for c in CODE_POINTS if nfd(c) != c or unicodedata.normalize("NFD", c) != c]
    marks = [c for c in CODE_POINTS if unicodedata.combining(c)]
    decomposed = [unicodedata.normalize("NFD", c) for c in composed]
    documents = [
        *composed,
        *decomposed,
        *(nfc(d[:-1]) + d[-1] for d in decomposed),
        *(d[0] + rng.choice(marks) + d[1:] for d in decomposed),
        *(c + rng.choice(marks) for c in composed),
        *("x" + "".join(rng.choices(marks, k=2)) for _ in range(5000)),
    ]
    assert ours(documents, size=5000) == theirs(documents)


@pytest.mark.parametrize("threads", [2, 7])
def test_counts_depend_on_neither_threads_nor_when_chunks_are_split(threads, monkeypatch):
    monkeypatch.setattr(pretokens, "_MOST_CHUNK_BYTES", 3000 * threads**2)
    documents = generated_lines(3000)
    assert ours(documents, threads) == theirs(documents)


def test_the_tally_tells_apart_strings_of_every_length_while_it_grows():
    rng = random.Random(0)
    strings = [bytes(rng.choices(b"\0\0\0a\xff", k=rng.randint(1, 40))) for _ in range(30_000)]
    strings += [b"\0" * length for length in (*range(1, 40), 2_000_000)] * 2
    text = np.frombuffer(bytearray(b"".join(strings) + b"\xee" * PADDING), np.uint8)
    tally = Tally()
    numbers = tally.add(Sequences(text, bounds_of(strings), np.full(len(strings), 2**32)))
    assert texts_of(tally.counts(), numbers) == strings
    assert as_counter(tally.counts()) == {s: n * 2**32 for s, n in Counter(strings).items()}


@pytest.mark.parametrize("pretokenizer", ["marks", r"\S+"])
def test_a_pretoken_may_reach_the_limit_but_not_pass_it(pretokenizer):
    longest = "a" * MAX_PRETOKEN_BYTES
    assert ours([f"{longest} b"], pretokenizer=pretokenizer)[longest] == 1
    with pytest.raises(InputError, match=r"line 2 runs for 1,000,001 bytes.*limit"):
        ours(["fine", longest + "a", "fine"], pretokenizer=pretokenizer)


def test_a_custom_split_refuses_a_huge_document():
    with pytest.raises(InputError, match=r"line 2 is longer than 10 MB"):
        ours(["fine", "word " * 2_000_001], pretokenizer=r"\S+")


@given(st.text("ae \u0301\u0323\u212b\u0338<\u09c7\u09be\u1112\u1161\u11ab\uac00\u0f73\u0958"))
def test_normalising_in_parts_gives_the_same_text(text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pretokens, "_NFC_CHARACTERS", 1)
        (result,) = texts_of(pretokens.normalized(padded([text.encode()]), "nfc"))
    assert result.decode() == normalizers.NFC().normalize_str(text)


@pytest.mark.parametrize("gap", [" ", ","])
def test_tokenizers_never_normalises_a_long_line_whole(gap, monkeypatch):
    lengths, nfc = [], normalizers.NFC().normalize_str
    spy = SimpleNamespace(normalize_str=lambda text: lengths.append(len(text)) or nfc(text))
    monkeypatch.setattr(normalizers, "NFC", lambda: spy)
    counts = count_corpus(batches_of([f"{gap}cafe\u0301" * 100_000]), Pipeline(), 1).pretokens
    found = dict(zip(texts_of(counts), counts.weights.tolist(), strict=True))
    assert found[f"{gap.strip(',')}caf\xe9".encode()] == 100_000
    assert max(lengths) < 100_000
