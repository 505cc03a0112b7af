"""The counting pass takes shortcuts, and counts as if it took none."""

import random
import tracemalloc
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Regex, pre_tokenizers

import montok
from montok.evaluation.codec import open_codec
from montok.evaluation.counts import tokens as counting
from montok.evaluation.counts.encoding import kernel_encode
from montok.evaluation.counts.text import TextBatch
from montok.evaluation.counts.word_cache import chunk_rule_of, cuts_before_words
from montok.learning.sequences import padded
from montok.text.round_trip import EDGE_CASE_STRINGS, fidelity
from support import BENGALI, generated_lines, lines_of, write_lines
from support.tokenizer_zoo import (
    CHUNKED,
    TRAINING,
    WHOLE,
    ids_of,
    sentencepiece_model,
    zoo,
)

ATOMS = [
    *" " * 8,
    *"ab.,'s1\n\t\r\xa0\u2009\u200b\u200d\u0301\u09bc´▁😀ড়汉\x00\x1c",
    "<m>",
    "<s>",
    "\u0338",
    "//",
]
EDGE_CASES = [text for text in EDGE_CASE_STRINGS if text.strip()]
COMPILED = {
    "gpt2",
    "marks",
    "superbpe",
    "superbpe from gpt2",
    "added spaces",
    "added phrase",
    "strips right",
}


PARTS = [" ", " ?", "a", "a*", ".", ".?", "[^a]+", "[^a]?", "(a|b)+"]
PARTS += [r"\w+", r"\s", r"\s*", r"\S+", r"(?!\S)", r"(?:a|\s)"]


def counts_of(codec, *batches):
    counter = counting.TokenCounter(codec)
    for texts in batches:
        counter.add(TextBatch([text.encode() for text in texts]))
    return counter.finish()


def kernel_ids(codec, texts):
    ids, bounds, _ = kernel_encode(codec)(padded([text.encode() for text in texts]))
    return [ids[start:end].tolist() for start, end in pairwise(bounds)]


def tricky_texts(seed):
    rng = random.Random(seed)
    tricky = ("".join(rng.choices(ATOMS, k=rng.randint(1, 9))) for _ in range(1500))
    return [*TRAINING, *EDGE_CASES, *filter(str.strip, tricky)]


def assert_counted(counts, texts, encoded, decoded):
    assert counts.buckets[: len(texts)].tolist() == list(map(len, encoded))
    assert counts.uses == Counter(id for ids in encoded for id in ids)
    assert counts.documents == Counter(map(fidelity, texts, decoded))


@pytest.mark.parametrize("name", CHUNKED | WHOLE)
def test_every_document_is_counted_and_graded_as_if_it_were_encoded_whole(name, monkeypatch):
    monkeypatch.setattr(counting, "LARGE_CORPUS_BYTES", 20_000)  # Between the two batches.
    tokenizer, texts = zoo(name), tricky_texts(name)
    codec = open_codec(tokenizer)
    assert bool(chunk_rule_of(codec)) == (name in CHUNKED)
    assert bool(kernel_encode(codec)) == (name in COMPILED)

    counts, encoded = counts_of(codec, texts[:700], texts[700:]), ids_of(tokenizer, texts)
    assert name not in COMPILED or kernel_ids(codec, texts) == encoded
    assert_counted(counts, texts, encoded, tokenizer.decode_batch(encoded, False))


AS_LLAMA = {"remove_extra_whitespaces": False, "allow_whitespace_only_pieces": True}


@pytest.mark.parametrize(
    ("options", "chunked"),
    [
        ({"byte_fallback": True, **AS_LLAMA}, True),
        ({"add_dummy_prefix": False, "user_defined_symbols": ["<m>", "▁▁"]}, True),
        ({"normalization_rule_name": "nmt_nfkc", **AS_LLAMA}, True),
        ({"normalization_rule_name": "nmt_nfkc", "add_dummy_prefix": False}, True),
        ({"split_by_whitespace": False}, False),
        ({"user_defined_symbols": ["a▁b"]}, False),
        ({"treat_whitespace_as_suffix": True}, False),
        ({"normalization_rule_tsv": "rules.tsv"}, False),
        ({"denormalization_rule_tsv": "rules.tsv"}, False),
        ({"model_type": "unigram"}, False),
        ({"model_type": "unigram", "byte_fallback": True, **AS_LLAMA}, False),
        ({"model_type": "unigram", "add_dummy_prefix": False, **AS_LLAMA}, False),
        ({"model_type": "word"}, False),
    ],
)
def test_a_model_counts_as_if_sentencepiece_encoded_it_whole(
    options, chunked, tmp_path, monkeypatch
):
    monkeypatch.setattr(counting, "LARGE_CORPUS_BYTES", 20_000)
    rules = write_lines(tmp_path / "rules.tsv", ["61 20 62\t31"])  # "a b" becomes "1".
    options = {key: rules if value == rules.name else value for key, value in options.items()}
    processor = sentencepiece_model([*TRAINING, *["a   b  c"] * 20], **options)
    codec, texts = open_codec(processor), tricky_texts(0)
    assert bool(chunk_rule_of(codec)) == chunked
    encoded = processor.encode(texts)
    assert_counted(
        counts_of(codec, texts[:700], texts[700:]), texts, encoded, processor.decode(encoded)
    )


@pytest.mark.parametrize(
    "pattern",
    [
        r" ?\w+",  # Unmatched text runs on.
        r" ?\p{L}+|\s+(?!\S)",  # So it does here, through a space before a digit.
        r"[^.]+|\s+",
        r"\w \w|\s+",
        r"\w+\s?|\s+",
        r"( ?\w)+|\s+",
        r"(?:\w|\s){2}|\s+",
        r".{2}|\s+",
        r"\w+$|\s+",
        r"^ \w+|\s+",
        r"(?<=a) b|\s+",
        r"a(?= )|\s+",
        r"a\x20b|\s+",
        r"[[:print:]]+|\s+",
        r"a\Kb|\s+",
    ],
)
def test_a_pattern_that_may_reach_across_a_space_is_not_trusted(pattern):
    assert not cuts_before_words(pattern)


@settings(max_examples=60)
@given(st.lists(st.lists(st.sampled_from(PARTS), min_size=1, max_size=3), min_size=1, max_size=3))
def test_a_trusted_pattern_cuts_a_text_as_it_cuts_its_chunks(alternatives):
    trusted = filter(lambda one: cuts_before_words(rf"{one}|\s+"), map("".join, alternatives))
    split = pre_tokenizers.Split(Regex("|".join([*trusted, r"\s+"])), "isolated")
    chunks = ["a", " a", " .", " ab  a", " b.\n b", " 1", " aa", " .a"]
    pieces = [piece for chunk in chunks for piece, _ in split.pre_tokenize_str(chunk)]
    assert [piece for piece, _ in split.pre_tokenize_str("".join(chunks))] == pieces


@pytest.mark.parametrize("name", ["gpt2", "no split", "fallback"])
def test_split_characters_are_those_that_several_tokens_point_at(name):
    texts = [*lines_of(BENGALI), "😀😀 汉字 ภาษา", "😀😀 汉字 ภาษา"]
    split, cuts = Counter(), Counter()
    for text in texts:
        offsets = zoo(name).encode(text).offsets
        for place, tokens in Counter(
            i for start, end in offsets for i in range(start, end)
        ).items():
            if tokens > 1:
                split[text[place]] += 1
                cuts[text[place]] += tokens - 1
    counts = counts_of(open_codec(zoo(name)), texts)
    assert (counts.split, counts.cuts) == (split, cuts)
    rate = montok.evaluate(zoo(name), documents=texts).split_character_rate
    assert rate == split.total() / len("".join(texts)) > 0


def test_memory_stays_bounded_and_forgetting_chunks_changes_no_count(monkeypatch):
    codec = open_codec(zoo("gpt2"))
    batches = [generated_lines(60, seed) for seed in range(20)]  # Each has words of its own.
    expected = counts_of(codec, *batches)
    monkeypatch.setattr(counting, "MAX_CHUNKS", 1000)

    def peak_and_counts(batches):
        tracemalloc.start()
        try:
            counts = counts_of(codec, *batches)
            return tracemalloc.get_traced_memory()[1], counts
        finally:
            tracemalloc.stop()

    (short, _), (long, counts) = peak_and_counts(batches[:4]), peak_and_counts(batches)
    assert long < 1.3 * short
    assert (counts.uses, counts.split) == (expected.uses, expected.split)
    assert counts.buckets.tolist() == expected.buckets.tolist()


def test_the_compiled_encoder_gives_gpt2s_ids_in_98_languages(real_data):
    texts = [line for path in real_data.glob("flores/dev/*.txt") for line in lines_of(path)[:4]]
    codec = open_codec("openai-community/gpt2")
    assert kernel_ids(codec, texts) == ids_of(codec.tokenizer, texts)
