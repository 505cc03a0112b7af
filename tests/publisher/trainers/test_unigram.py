import json
import math
import random
from fractions import Fraction
from statistics import mean

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from montok.corpus import Corpus, Reading
from montok.exporting.byte_split import with_bytes_first
from montok.formats.tokenizer_json import TokenizerFile
from montok.learning import sequences
from montok.learning.sequences import Sequences, bounds_of
from montok.learning.unigram import prune as pruning
from montok.learning.unigram.lattice import build_lattices
from montok.learning.unigram.prune import Model, learn_unigrams, reestimate
from montok.runtime.workers import Resources
from montok.text.pipeline import Pipeline
from montok.text.round_trip import EDGE_CASE_STRINGS
from montok_manifests.names import parse_name
from montok_publisher.trainers import unigram
from montok_publisher.trainers.shared import Needs, SharedText, Trained
from montok_publisher.validation.tokenizer import check_tokenizer
from support import (
    ENGLISH,
    SAMPLE,
    SPECIAL,
    batches_of,
    generated_lines,
    lines_of,
    stock_bpe,
    stock_pipeline,
)
from support.training import shared_text, train_sizes

BYTES = [bytes([byte]) for byte in range(256)]
PIPELINE = Pipeline()

# Tokens over FLORES dev and devtest: the size, then sentencepiece's and those of tokenizers.
# `benchmarks/unigram.py quality` runs the peers again.
PEER_TOKENS = {
    "vie_latn": (32768, 66_998, 89_430),
    "eng_latn": (32768, 61_524, 71_604),
    "ben_beng": (16384, 66_305, 69_699),
    "kaz_cyrl": (16384, 61_581, 66_081),
}


def strings_of(weighted):
    strings = [string for string, _ in weighted]
    items = np.frombuffer(bytearray().join(strings), np.uint8)
    return Sequences(items, bounds_of(strings), np.array([w for _, w in weighted], np.int64))


def results_of(text, sizes):
    return [
        (
            size,
            json.loads(made.file.content)
            if isinstance(made, Trained)
            else getattr(made, "reason", made),
        )
        for size, made in train_sizes(text, "unigram", sizes)
    ]


def trained(lines, sizes, pipeline=PIPELINE, **options):
    return dict(results_of(shared_text(lines, Needs(), pipeline, **options), sizes))


def tokenizer_of(document):
    return Tokenizer.from_str(json.dumps(document))


def tokens_in(lines, tokenizer):
    return sum(map(len, tokenizer.encode_batch_fast(lines)))


def pretokens_of(text, tokenizer):
    normalized = tokenizer.normalizer.normalize_str(text) if tokenizer.normalizer else text
    return [pretoken for pretoken, _ in tokenizer.pre_tokenizer.pre_tokenize_str(normalized)]


def faults_of(document, size, lines=()):
    name = parse_name(f"unigram_mul_zyyy_{size}_1kb_unscaled")
    return check_tokenizer(json.dumps(document).encode(), name, "nfc", lines).faults


def expected_uses(weighted, uses, pruned=()):
    """One round of EM from the `uses` of some pieces. The other bytes have none."""
    seed = BYTES + sorted({*uses, *pruned} - {*BYTES}, key=lambda piece: (len(piece), piece))
    kept = np.array([len(piece) == 1 or piece in uses for piece in seed])
    model = Model(kept, np.array([uses.get(piece, 0) for piece in seed], float))
    result = reestimate(build_lattices(strings_of(weighted), seed), model)
    return dict(zip(seed, result.uses.tolist(), strict=True))


def naive_uses(weighted, uses):
    """The E step by its definition: list every segmentation, and weigh it in exact fractions."""
    counts = {piece: uses.get(piece, 0) + 1 for piece in [*BYTES, *uses]}
    total, expected = sum(counts.values()), dict.fromkeys(counts, 0)
    for string, weight in weighted:
        ways = list(segmentations(string, counts))
        chances = [math.prod(Fraction(counts[piece], total) for piece in way) for way in ways]
        evidence = sum(chances)
        for way, chance in zip(ways, chances, strict=True):
            for piece in way:
                expected[piece] += float(weight * chance / evidence)
    return expected


def segmentations(string, pieces):
    if not string:
        yield []
    for end in range(1, len(string) + 1):
        if string[:end] in pieces:
            yield from ([string[:end], *rest] for rest in segmentations(string[end:], pieces))


def strings(shortest, longest):
    return st.lists(st.sampled_from(b"\x00a\xff"), min_size=shortest, max_size=longest).map(bytes)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(strings(0, 10), st.sampled_from([0, 1, 3, 1000])), max_size=5),
    st.dictionaries(strings(1, 4), st.sampled_from([0, 1, 500, 10**6, 10**15]), max_size=12),
    st.sets(strings(2, 5), max_size=12),
)
def test_the_em_step_equals_a_sum_over_all_segmentations(weighted, uses, pruned):
    expected = dict.fromkeys(pruned, 0) | naive_uses(weighted, uses)
    assert expected_uses(weighted, uses, pruned) == pytest.approx(expected, rel=1e-4, abs=1e-4)


@given(st.lists(strings(0, 30), max_size=5), st.sets(strings(2, 7), max_size=40))
def test_a_lattice_holds_the_longest_piece_at_each_place(texts, pieces):
    seed = BYTES + sorted(pieces, key=lambda piece: (len(piece), piece))
    lattice = build_lattices(strings_of([(text, 1) for text in texts]), seed).corpus
    rests = [text[at:] for text in texts for at in range(len(text))]
    expected = [max(filter(rest.startswith, seed), key=len) for rest in rests]
    assert [seed[piece] for piece in lattice.items] == expected


@pytest.mark.parametrize("shift", range(8))
def test_em_is_exact_where_two_paths_differ_by_more_than_a_float_can_hold(shift):
    # Encoded as bytes, `word` has a probability of 1e-900. `shift` moves where the sums rescale.
    word = bytes(range(65, 125))
    uses = {b"\n": 10**15, word: 10**9, word[1:]: 10**9, b"xA": 2, word[:-1]: 0}
    weighted = [(b"x" + word + b"y" * shift + word[:-2] + word, 1)]
    assert expected_uses(weighted, uses) == pytest.approx(naive_uses(weighted, uses), abs=1e-5)


def test_a_pretoken_of_a_megabyte_does_not_underflow():
    # No piece crosses a "-", so each block counts as it would alone.
    block, uses, repeats = b"abab-", {b"a": 90, b"b": 70, b"ab": 20, b"bab": 5}, 200_000
    expected = naive_uses([(block, repeats)], uses)
    assert expected_uses([(block * repeats, 1)], uses) == pytest.approx(expected, rel=1e-5)


def test_weights_beyond_32_bits_do_not_overflow():
    weighted, uses = [(b"aaab", 2**45), (b"ab", 2**44 + 1)], {b"a": 300, b"ab": 9, b"aa": 200}
    assert expected_uses(weighted, uses) == pytest.approx(naive_uses(weighted, uses), rel=1e-5)


def test_pruning_keeps_the_piece_that_saves_the_most_tokens():
    # "xy" is the more frequent, but saves 50 tokens where "abcde" saves 80.
    pretokens = strings_of([(b"abcde", 20), (b"xy", 50)])
    (checkpoint,) = learn_unigrams(pretokens, [*BYTES, b"xy", b"abcde"], [257])
    assert checkpoint.pieces[256:].tolist() == [257]


def test_a_piece_that_the_corpus_never_needs_still_beats_its_parts():
    pretokens, seed = strings_of([(b"a", 10**6), (b"b", 10**6)]), [*BYTES, b"ab", b"aba"]
    (checkpoint,) = learn_unigrams(pretokens, seed, [258])
    score = dict(zip(seed, checkpoint.scores, strict=True))
    assert score[b"ab"] > score[b"a"] + score[b"b"]
    assert score[b"aba"] > score[b"ab"] + score[b"a"]


def test_a_pruned_piece_hands_its_uses_to_its_parts(monkeypatch):
    monkeypatch.setattr(pruning, "_CUT", 0.999)  # One piece at a time.
    # "abcdef" goes first. Only with its uses does "abc" save more than "xyz".
    pretokens = strings_of([(b"abcdef", 30), (b"abc", 20), (b"def", 90), (b"xyz", 40)])
    seed = [*BYTES, b"abc", b"def", b"xyz", b"abcdef"]
    (checkpoint,) = learn_unigrams(pretokens, seed, [258])
    assert [seed[piece] for piece in checkpoint.pieces[256:]] == [b"abc", b"def"]


@pytest.mark.parametrize("path", sorted((SAMPLE / "train").glob("*.txt")), ids=lambda p: p.stem)
def test_thirty_lines_give_valid_tokenizers(path):
    held_out = lines_of(SAMPLE / "eval" / path.name)
    for size, document in trained(lines_of(path), [258, 259, 300, 350]).items():
        assert faults_of(document, size, held_out) == []
        assert [token for token, _ in document["model"]["vocab"][:2]] == list(SPECIAL)


@pytest.mark.parametrize("options", [("marks", "nfc"), ("gpt2", "none")], ids="-".join)
def test_the_file_for_tokenizers_1_splits_as_the_pipeline_does(options):
    file = with_bytes_first(TokenizerFile(trained([], [258], Pipeline(*options))[258]))
    document = json.loads(file.content)
    assert "ByteLevel" not in json.dumps(document["pre_tokenizer"])  # tokenizers 1.0 refuses it.
    ours, stock = tokenizer_of(document), stock_pipeline(*options)
    rng = random.Random(0)
    codes = [
        *range(0x2100),
        *rng.sample(range(0x2100, 0xD800), 2000),
        *range(0xE000, 0x110000, 311),
    ]
    every_class = "".join(f"a{chr(code)}1{chr(code)}!{chr(code)}" for code in codes)
    mixed = "".join(rng.choices([*"  \n\u3000a's1٣!é\u0301\u200d😀", "'ll"], k=5000))
    for text in (*EDGE_CASE_STRINGS, every_class, mixed):
        assert pretokens_of(text, ours) == pretokens_of(text, stock)


def test_the_file_encodes_a_pretoken_of_a_megabyte():
    tokenizer, run = tokenizer_of(trained([], [258])[258]), "\U0001e900" * 250_000  # Adlam
    assert tokens_in([run], tokenizer) == 10**6


def test_scores_are_log_probabilities_with_exact_sums():
    scores = [score for _, score in trained(generated_lines(500), [900])[900]["model"]["vocab"]]
    assert sum(map(math.exp, scores)) == pytest.approx(1, abs=0.02)
    assert all((score * 64).is_integer() for score in scores)


def test_each_size_comes_once_and_largest_first_with_a_reason_if_it_cannot_be_made():
    lines = lines_of(ENGLISH)
    most = stock_bpe(lines, 10_000).get_vocab_size()
    sizes = [300, 257, most + 1, 4_000_000, 300, most]
    results = results_of(shared_text(lines, Needs()), sizes)
    reason = f"the corpus has text for only {most} entries at minimum frequency 2"
    assert [size for size, _ in results] == [4_000_000, most + 1, most, 300, 257]
    assert [result for _, result in results[:2]] == [reason, reason]
    assert faults_of(results[2][1], most) == []
    assert "need 258 entries" in results[-1][1]


def test_a_lower_minimum_frequency_allows_larger_sizes():
    assert "minimum frequency 2" in trained(["seen once"], [262])[262]
    assert faults_of(trained(["seen once"], [262], min_frequency=1)[262], 262) == []


def test_an_empty_corpus_gives_the_bytes():
    results = trained([], [258, 259])
    assert faults_of(results[258], 258) == []
    assert "only 258 entries" in results[259]


@pytest.mark.parametrize("first_merges", [2**18, 64])
def test_a_size_is_the_same_whichever_others_are_asked_for(monkeypatch, first_merges):
    monkeypatch.setattr(unigram, "FIRST_MERGES", first_merges)  # 64 needs several seeds.
    lines, sizes = generated_lines(1000), [9000, 2000, 1100, 856, 855, 600, 344, 343, 300, 258]
    together = trained(lines, sizes)
    assert list(together) == sizes
    assert together == {size: trained(lines, [size])[size] for size in sizes}


def test_threads_and_the_order_of_pretokens_change_nothing(monkeypatch):
    monkeypatch.setattr(sequences, "_MIN_ITEMS_PER_THREAD", 1)
    rng = random.Random(0)
    words = sorted({word.encode() for line in generated_lines(1000) for word in line.split()})
    weighted, files = [(word, rng.randint(1, 99)) for word in words], set()
    for threads in (1, 2, 7):
        rng.shuffle(weighted)
        text = shared_text([], Needs(), threads=threads)
        text.pretokens = strings_of(weighted)
        results = results_of(text, [400, 1500])
        files.add(json.dumps([document["model"] for _, document in results]))
    assert len(files) == 1


def test_a_special_token_in_the_corpus_is_not_learned_again():
    pipeline = Pipeline(r"\S+|\s+", special_tokens=("<s>", "ab"))
    lines = ["<s> x<s>y abab cabs", *lines_of(ENGLISH)] * 3
    document = trained(lines, [400], pipeline)[400]
    assert faults_of(document, 400) == []
    assert [t for t, _ in document["model"]["vocab"] if "<s>" in t or "ab" in t] == ["<s>", "ab"]
    as_plain_text = tokenizer_of(document)
    as_plain_text.encode_special_tokens = True
    assert min(as_plain_text.encode("<s> ab").ids) >= 2


@pytest.mark.parametrize("unit", ["a", "ก", " ", "ab"])
def test_a_run_of_a_megabyte_gives_pieces_of_bounded_length(unit):
    run = unit * (10**6 // len(unit.encode()))
    document = trained([run, *lines_of(ENGLISH)], [300])[300]
    assert faults_of(document, 300) == []
    assert 32 < max(len(token) for token, _ in document["model"]["vocab"]) <= 64
    assert tokens_in([run[:6400]], tokenizer_of(document)) <= len(run[:6400].encode()) / 32


def test_a_repeated_line_without_spaces_is_learned_in_bounded_pieces():
    line = "".join(random.Random(0).choices("กขคงจฉชซญดตถทนบปผพฟมยรลวสหอ", k=2000))
    document = trained([line] * 1000, [600])[600]
    assert faults_of(document, 600, [line]) == []
    assert tokens_in([line], tokenizer_of(document)) < len(line) / 3


@pytest.mark.parametrize("times", [2, 3, 50])
def test_a_corpus_given_several_times_gives_the_same_file(times):
    lines = lines_of(ENGLISH)
    assert trained(lines * times, [280, 330]) == trained(lines, [280, 330])


@pytest.mark.parametrize(("lang", "count"), [("afr_latn", None), ("kaz_cyrl", 8000)])
def test_real_text_that_repeats_in_part_costs_under_two_percent(real_data, lang, count):
    lines = lines_of(real_data / f"{lang}.txt")[:count]
    flores = lines_of(real_data / f"flores/dev/{lang}.txt")

    def tokens(corpus):
        return tokens_in(flores, tokenizer_of(trained(corpus, [8192])[8192]))

    once = tokens(lines)
    for corpus in (lines * 2, lines + lines[::2], (lines * 7)[::2] + lines):
        assert tokens(corpus) < 1.02 * once


@pytest.mark.parametrize(("merges", "most"), [("bytes", 1.01), ("characters", 1.06)])
def test_few_entries_compress_chinese_about_as_well_as_bpe(real_data, merges, most):
    """With whole characters, a rare character takes three tokens, where a BPE needs two."""
    dev, devtest = (lines_of(real_data / f"flores/{p}/zho_hans.txt") for p in ("dev", "devtest"))
    text = SharedText(batches_of(dev), [Needs()], PIPELINE, 2, Resources(), merges=merges)
    ((_, document),) = results_of(text, [1000])
    assert faults_of(document, 1000, devtest) == []
    bpe = stock_bpe(dev, 1000)
    assert tokens_in(devtest, tokenizer_of(document)) < most * tokens_in(devtest, bpe)


def test_real_corpora_need_fewer_tokens_than_with_either_peer(real_data):
    ratios = []
    for lang, (size, *peers) in PEER_TOKENS.items():
        batches = Reading(Corpus(real_data / f"{lang}.txt"))
        text = SharedText(batches, [Needs()], PIPELINE, 2, Resources())
        ((_, document),) = results_of(text, [size])
        paths = [real_data / "flores" / part / f"{lang}.txt" for part in ("dev", "devtest")]
        ours = sum(tokens_in(lines_of(path), tokenizer_of(document)) for path in paths)
        ratios.append([ours / theirs for theirs in peers])
    for against_one_peer in zip(*ratios, strict=True):
        assert mean(against_one_peer) <= 0.98
        assert max(against_one_peer) <= 1.005
