"""How often a corpus repeats itself, as its counts show, and the counts without that.

Most distinct words of any text occur once. Where most occur twice, the text is there twice, and a
word that occurs twice says no more about text to come than one that occurs once.
"""

import numpy as np

from montok.learning.sequences import Int64s

_LEAST_SHARE = 0.1
"""Of the distinct words. A count that fewer of them have may be that of one frequent word."""


def repeats_in(counts: Int64s) -> int:
    """The count that accounts for the most text. It is 1 unless about a quarter is repeated."""
    values, words = np.unique(counts, return_counts=True)
    text = values * words * (words >= _LEAST_SHARE * len(counts))
    return int(values[text.argmax()]) if text.any() else 1


def without_repeats(counts: Int64s) -> Int64s | None:
    """None if there are none."""
    if (repeats := repeats_in(counts)) == 1:
        return None
    return np.maximum((counts + repeats // 2) // repeats, 1)
