import random
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers.models import BPE

from montok import InputError
from montok.learning import byte_merges, merging
from montok.learning.byte_merges import encode_by_scans, learn_byte_merges
from montok.learning.encoder import encoder_of
from montok.learning.merging import learn_merges
from montok.learning.sequences import pack, padded
from support import naive_merges

ids = st.sampled_from([0, 1, 2, 7, 70_000])
weights = st.sampled_from([0, 1, 1, 2, 3, 2**31, 2**40 + 1])


@settings(max_examples=500)
@given(st.lists(st.tuples(st.lists(ids, max_size=25), weights), max_size=8), st.integers(0, 4))
def test_the_engine_equals_naive_bpe_on_any_weighted_sequences(weighted, min_frequency):
    sequences, counts = [s for s, _ in weighted], [w for _, w in weighted]
    new_ids = [100, 3, *range(101, 140)]
    merges = learn_merges(pack(sequences, counts), new_ids, min_frequency)
    assert merges.tolist() == naive_merges(sequences, counts, new_ids, min_frequency)


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.lists(st.sampled_from([0, 0, 1, 255]), max_size=150), weights), max_size=8
    ),
    st.integers(0, 4),
    st.integers(1, 3),
    st.sampled_from([0, 20]),
)
def test_scans_and_then_the_index_equal_naive_bpe(weighted, min_frequency, threads, fewest):
    strings = pack([s for s, _ in weighted], counts := [w for _, w in weighted])
    strings = strings._replace(items=strings.items.astype(np.uint8))
    byte_ids, new_ids = np.arange(260, 4, -1, dtype=np.int32), [300, 3, *range(301, 340)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(byte_merges, "FEWEST_SLOTS", fewest)
        merges = learn_byte_merges(strings, byte_ids, new_ids, min_frequency, threads=threads)
    sequences = [byte_ids[s].tolist() for s, _ in weighted]
    assert merges.tolist() == naive_merges(sequences, counts, new_ids, min_frequency)


@settings(max_examples=100)
@given(st.lists(st.text("abc", min_size=1, max_size=150), max_size=8), st.integers(0, 40))
def test_encoding_by_scans_gives_the_ids_of_tokenizers(words, size):
    texts, tokens = [word.encode() for word in words], list(map(chr, range(256)))
    merges = learn_merges(pack(texts, [1] * len(texts)), range(256, 256 + size), 1)
    for left, right, _ in merges:
        tokens.append(tokens[left] + tokens[right])
    pairs = [(tokens[left], tokens[right]) for left, right, _ in merges]
    model = BPE({token: id for id, token in enumerate(tokens)}, pairs)
    encoder = encoder_of(np.arange(256, dtype=np.int32), merges)
    ids, bounds, _ = encode_by_scans(padded(texts), encoder)
    assert [ids[start:end].tolist() for start, end in pairwise(bounds)] == [
        [token.id for token in model.tokenize(word)] for word in words
    ]


@pytest.mark.parametrize("length", range(2, 20))
def test_runs_merge_from_the_left(length):
    sequences = [[5] * length, [5, 6] * length]
    merges = learn_merges(pack(sequences, [1, 1]), range(10, 40), 1)
    assert merges.tolist() == naive_merges(sequences, [1, 1], range(10, 40), 1)


def test_counts_beyond_32_bits_are_told_apart():
    sequences = pack([[1, 2], [3, 4], [5, 6], [5, 6]], [2**32 + 1, 2**32 + 2, 2**31, 2**31 + 3])
    assert learn_merges(sequences, [7, 8, 9]).tolist() == [[5, 6, 7], [3, 4, 8], [1, 2, 9]]


def test_a_wrong_guess_at_the_cut_off_changes_nothing(monkeypatch):
    monkeypatch.setattr(merging, "_likely_cut_off", lambda counts, _: int(counts.max(initial=0)))
    rng = random.Random(0)
    sequences = [rng.choices(range(6), k=rng.randint(1, 30)) for _ in range(150)]
    counts = [rng.randint(1, 50) for _ in sequences]
    merges = learn_merges(pack(sequences, counts), range(6, 200))
    assert merges.tolist() == naive_merges(sequences, counts, range(6, 200), 2)


def test_many_distinct_pairs_outgrow_the_first_table():
    rng = random.Random(1)
    sequences = [rng.choices(range(150), k=100) for _ in range(200)]
    merges = learn_merges(pack(sequences, [1] * 200), range(150, 180))
    assert merges.tolist() == naive_merges(sequences, [1] * 200, range(150, 180), 2)


def test_no_new_ids_means_no_merges():
    assert learn_merges(pack([[1, 1, 1]], [5]), []).tolist() == []


def test_more_symbols_than_positions_can_hold_are_refused(monkeypatch):
    monkeypatch.setattr(merging, "MAX_SLOTS", 10)
    with pytest.raises(InputError, match="limit is 10"):
        learn_merges(pack([[1] * 20], [1]), [2])
