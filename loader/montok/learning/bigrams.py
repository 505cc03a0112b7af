"""A bigram language model of token ids. It needs numpy alone, and is built in seconds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]

_DISCOUNT = 0.75


class Bigrams:
    """An interpolated Kneser-Ney model of the sequence `ids`, whose values are below `size`.

    The probability of b after a is a share of the pair's own count, plus `backoff[a] * unigram[b]`.
    Every id has a probability above zero.

    Pair counts are raised to the power `damping`. A value below 1 suits text of another kind than
    the corpus, which repeats the corpus's phrases less often. Each id in `favoured` counts as
    following one more token for each time that it is listed.
    """

    def __init__(
        self, ids: Ids, size: int, *, damping: float = 1.0, favoured: Sequence[int] = ()
    ) -> None:
        self.size, self.occurrences = size, np.bincount(ids, minlength=size)
        keys = ids[:-1].astype(np.int64) * size + ids[1:]
        self._keys, self.counts = np.unique(keys, return_counts=True)
        self.left, self.right = np.divmod(self._keys, size)
        """The two ids of each distinct pair, sorted. `counts` says how often the pair occurs."""

        damped = self.counts**damping
        totals = np.bincount(self.left, damped, size)
        self._followers = np.bincount(self.left, minlength=size)
        self._own = (damped - _DISCOUNT) / totals[self.left]
        self.backoff = np.where(totals > 0, _DISCOUNT * self._followers / totals.clip(min=1), 1)

        # Kneser-Ney's unigram counts the distinct tokens that an id follows, not its occurrences.
        contexts = np.bincount(np.append(self.right, np.array(favoured, int)), minlength=size)
        kept = (contexts - _DISCOUNT).clip(min=0) / max(contexts.sum(), 1)
        self.unigram: Floats = kept + (1 - kept.sum()) / size

    def probabilities(self, previous: Ids, following: Ids) -> Floats:
        """The probability of each id of `following`, after the id at its place in `previous`."""
        keys = previous.astype(np.int64) * self.size + following
        found = np.searchsorted(self._keys, keys)
        seen = np.searchsorted(self._keys, keys, side="right") > found
        probabilities: Floats = self.backoff[previous] * self.unigram[following]
        probabilities[seen] += self._own[found[seen]]
        return probabilities

    def followers(self, previous: Ids) -> tuple[Ids, Ids, Floats]:
        """Return a sparse matrix of what followed each id of `previous` in the corpus.

        An entry is an index into `previous`, the id that followed, and the pair's own probability.
        To get a whole distribution, add these to `backoff[id] * unigram`.
        """
        counts = self._followers[previous]
        rows = np.repeat(np.arange(len(previous)), counts)
        shifts = np.searchsorted(self.left, previous) - (counts.cumsum() - counts)
        pairs = np.arange(len(rows)) + shifts[rows]
        return rows, self.right[pairs], self._own[pairs]
