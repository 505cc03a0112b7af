"""Count pre-tokens by document, and find the pre-tokens that only one document has.

In a short document, a pre-token counts once. A long document, such as a book or a source file,
counts as several: a pre-token counts again whenever a pre-token that is new to the document has
come in between. Text that a document merely repeats has nothing new, and so adds nothing.

An origin is a number that identifies a document, or one part of a very long document.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from montok.learning.counts.tally import hash_of
from montok.learning.jit import MIX, kernel, step
from montok.learning.sequences import SEVERAL, Bytes, Int32s, Int64s, Sequences, grown

MOST_DISTINCT_IN_SHORT = 256
"""A document with more distinct pre-tokens is long."""
BYTES_PER_ORIGIN = 16_000
"""A document has a further origin for each such amount of text, not counting its repeats."""
FEWEST_ORIGINS = 100
"""A smaller corpus cannot show which strings are common, and is counted by occurrences."""
REPEATED_WORDS = 8
"""For SuperBPE, this many words in a row are a repeat if their document had them before."""

_STAMP, _COUNT, _ORIGIN = range(3)


def origins_of(text: Bytes, bounds: Int64s) -> Int64s:
    """Identify each document in a padded text by its hash, so that copies have the same origin."""
    hashes = np.empty(len(bounds) - 1, np.int64)
    _hash_each(text, bounds, hashes)
    return SEVERAL + 1 + (hashes & 2**62 - 1)


@step
def origin_at(first: Any, offset: Any) -> Any:
    """Return the origin `offset` bytes into a document whose first origin is `first`."""
    return first + offset // BYTES_PER_ORIGIN


def repeated_words(words: Int32s, documents: Int64s) -> NDArray[np.bool_]:
    """Flag each word that is part of a repeat. `documents` gives each word's document."""
    starts = max(len(words) - REPEATED_WORDS + 1, 0)
    hashes = np.zeros(starts, np.int64)
    for offset in range(REPEATED_WORDS):
        for part in (documents, words):
            hashes = (hashes ^ hashes >> 29 ^ part[offset : offset + starts]) * MIX
    is_repeat = np.ones(starts, np.bool_)
    is_repeat[np.unique(hashes, return_index=True)[1]] = False
    flags = np.zeros(len(words), np.bool_)
    for offset in range(REPEATED_WORDS):
        flags[offset : offset + starts] |= is_repeat
    return flags


class DocumentCounts:
    """The count and the origin of each pre-token in a `Tally`, by the pre-token's number."""

    def __init__(self) -> None:
        self._rows = np.zeros((0, 3), np.int64)
        self._stamp = 0
        self._first_documents: dict[int, int] = {}
        """How many origins each document has. Documents are added only until there are enough."""

    @property
    def has_enough_text(self) -> bool:
        return sum(self._first_documents.values()) >= FEWEST_ORIGINS

    def add(self, documents: Sequences, bounds: Int64s) -> None:
        """Count documents of pre-token numbers, whose `weights` are their origins.

        `bounds` are those of the tally's distinct pre-tokens, and give their lengths.
        """
        self._rows = grown(self._rows, len(bounds) - 1)
        sizes = np.empty_like(documents.weights)
        self._stamp = _count(documents, bounds, self._rows, self._stamp, sizes)
        if not self.has_enough_text:
            origins = (1 + sizes // BYTES_PER_ORIGIN).tolist()
            self._first_documents |= zip(documents.weights.tolist(), origins, strict=True)

    def join(self, other: "DocumentCounts", numbers: Int32s, distinct: int) -> None:
        """Add another thread's counts. `numbers` has this thread's number for each of its rows."""
        self._rows = grown(self._rows, distinct)
        _join(other._rows, numbers, self._rows)
        self._first_documents |= other._first_documents

    def result(self, distinct: int) -> tuple[Int64s, Int64s]:
        """Return the count and the origin of each pre-token."""
        return self._rows[:distinct, _COUNT].copy(), self._rows[:distinct, _ORIGIN].copy()


@kernel
def _hash_each(text: Bytes, bounds: Int64s, hashes: Int64s) -> None:
    for i in range(len(hashes)):
        hashes[i] = hash_of(text, bounds[i], bounds[i + 1] - bounds[i])


@kernel
def _count(documents: Sequences, bounds: Int64s, rows: Int64s, stamp: int, sizes: Int64s) -> int:
    """Count the documents, and write the bytes of each one's distinct pre-tokens to `sizes`.

    A pre-token counts once for each stamp. Stamps rise from `stamp`, and the last is returned.
    """
    for i in range(len(sizes)):
        numbers = documents.items[documents.bounds[i] : documents.bounds[i + 1]]
        stamp = uncounted = stamp + 1
        distinct, end = _stamp_all(numbers, rows, uncounted)
        size = origin = 0
        for number in numbers[:end]:
            row = np.uint32(number)
            if rows[row, _STAMP] == uncounted:
                stamp += stamp == uncounted or distinct > MOST_DISTINCT_IN_SHORT
                origin = origin_at(documents.weights[i], size)
                size += bounds[row + 1] - bounds[row]
            if rows[row, _STAMP] != stamp:
                rows[row, _STAMP] = stamp
                _add(rows, row, 1, origin)
        sizes[i] = size
    return stamp


@step
def _stamp_all(numbers: Int32s, rows: Int64s, stamp: int) -> tuple[int, int]:
    """Return the number of distinct pre-tokens, and the index after the last one that is new."""
    distinct = end = 0
    for at in range(len(numbers)):
        row = np.uint32(numbers[at])
        is_new = rows[row, _STAMP] != stamp
        rows[row, _STAMP] = stamp
        distinct, end = distinct + is_new, at + 1 if is_new else end
    return distinct, end


@kernel
def _join(others: Int64s, numbers: Int32s, rows: Int64s) -> None:
    for i in range(len(numbers)):
        _add(rows, np.uint32(numbers[i]), others[i, _COUNT], others[i, _ORIGIN])


@step
def _add(rows: Int64s, row: np.uint32, count: int, origin: int) -> None:
    is_elsewhere = (rows[row, _COUNT] > 0) & (rows[row, _ORIGIN] != origin)
    rows[row, _ORIGIN] = SEVERAL if is_elsewhere else origin
    rows[row, _COUNT] += count
