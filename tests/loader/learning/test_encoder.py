from collections import Counter

import numpy as np
import pytest

from montok.learning.encoder import size_curve, tokens_by_merges

# With a=1, b=2, c=3: ab, abc, abab. Id 0 is a special token.
MERGES = [(1, 2, 4), (4, 3, 5), (4, 4, 6)]
IDS = [6, 5, 5, 4, 3, 0]  # abab abc abc ab c <special>
BY_MERGES = [14, 9, 7, 6]


@pytest.mark.parametrize("making_special", [[], [(3, 3, 0)]])
def test_the_size_curve_has_the_tokens_at_each_size(making_special):
    merges = np.array([*MERGES[:1], *making_special, *MERGES[1:]])
    assert size_curve(np.array(IDS, np.int32), merges, 7).tolist() == [14] * 4 + BY_MERGES


def test_the_curve_from_counts_takes_any_numbering():
    merges = [[60 - 10 * id for id in merge] for merge in MERGES]
    uses = Counter(60 - 10 * id for id in IDS)
    assert tokens_by_merges(uses, merges) == BY_MERGES
    assert uses.total() == 6


def test_without_merges_the_curve_is_flat():
    ids = np.array([1, 2], np.int32)
    assert size_curve(ids, np.empty((0, 3), np.int64), 3).tolist() == [2] * 4
    assert tokens_by_merges({1: 1, 2: 1}, []) == [2]
