"""The bigram model, against Kneser-Ney smoothing written out with dictionaries."""

import math
import random
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pytest

from montok.learning.bigrams import Bigrams

SIZE = 16


def naive_table(ids, damping, favoured):
    followers = defaultdict(Counter)
    for left, right in pairwise(ids):
        followers[left][right] += 1
    contexts = Counter(right for own in followers.values() for right in own) + Counter(favoured)
    spread = 0.75 * len(contexts) / SIZE
    unigram = [(max(contexts[i] - 0.75, 0) + spread) / contexts.total() for i in range(SIZE)]
    table = []
    for left in range(SIZE):
        total = sum(count**damping for count in followers[left].values())
        own = {right: (count**damping - 0.75) / total for right, count in followers[left].items()}
        table.append([own.get(i, 0) + (1 - sum(own.values())) * unigram[i] for i in range(SIZE)])
    return np.array(table)


def bits_of(model, text):
    return -np.log2(model.probabilities(np.array(text[:-1]), np.array(text[1:]))).sum()


@pytest.mark.parametrize(("damping", "favoured"), [(1, []), (0.7, [10, 11, 14] * 3)])
@pytest.mark.parametrize("seed", range(3))
def test_probabilities_are_those_of_a_naive_model(seed, damping, favoured):
    ids = random.Random(seed).choices(range(12), range(1, 13), k=200)
    expected = naive_table(ids, damping, favoured)
    model = Bigrams(np.array(ids, np.int32), SIZE, damping=damping, favoured=favoured)

    found = model.probabilities(*np.divmod(np.arange(SIZE**2), SIZE)).reshape(SIZE, SIZE)
    assert found == pytest.approx(expected)
    assert found.sum(1) == pytest.approx(1)
    assert found.min() > 0

    text = [3, 15, 15, 11, 3, 0]
    bits = -sum(math.log2(expected[pair]) for pair in pairwise(text))
    assert bits_of(model, text) == pytest.approx(bits)

    rows, followers, own = model.followers(np.array(text))
    dense = np.outer(model.backoff[text], model.unigram)
    dense[rows, followers] += own
    assert dense == pytest.approx(expected[text])


def test_large_ids_do_not_overflow():
    ids = np.array([249_998, 249_999] * 50, np.int32)
    assert Bigrams(ids, 250_000).probabilities(ids[:1], ids[1:2]) > 0.98


def test_a_corpus_without_pairs_gives_the_uniform_distribution():
    assert bits_of(Bigrams(np.array([1]), SIZE), [1, 2, 3]) == pytest.approx(8)
