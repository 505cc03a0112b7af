"""Find the lines of evaluation text in training documents, and remove them."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from montok.corpus.stream import Batch

MIN_LINE_BYTES = 40
"""A shorter line, such as "Thank you.", turns up inside other documents without being a copy."""

# Training text is hashed in windows of 24 bytes, one every 16 bytes. Wherever a line starts, one
# of those windows lies within its first 40 bytes, at one of 16 offsets.
_STEP, _WINDOW = 16, 24
_FILTER_BITS = 22
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class EvaluationLines:
    """An index of the lines of evaluation documents."""

    def __init__(self, documents: Iterable[str]) -> None:
        encoded = [document.encode() for document in documents]
        self._whole = {line.strip() for text in encoded for line in (text, *text.splitlines())}
        self._whole_sizes = set(map(len, self._whole))  # A size is quicker to look up than a text.
        self._sizes: dict[bytes, set[int]] = {}  # The sizes of the lines with each beginning.
        for line in self._whole:
            if len(line) >= MIN_LINE_BYTES and b"\n" not in line:
                self._sizes.setdefault(line[:MIN_LINE_BYTES], set()).add(len(line))
        beginnings = b"".join(self._sizes)
        hashes = [_hashes(beginnings, offset, MIN_LINE_BYTES) for offset in range(_STEP)]
        self._hashes = np.unique(np.concatenate(hashes))
        self._filter = np.zeros(1 << _FILTER_BITS, bool)  # Much quicker to consult than a search.
        self._filter[self._hashes >> (64 - _FILTER_BITS)] = True

    def remove_from(self, batch: Batch) -> Batch:
        """Drop documents that are evaluation text, and cut evaluation lines out of longer ones."""
        documents = list(batch.documents)
        starts = list(accumulate((len(document) + 1 for document in documents), initial=0))
        found = {(bisect_right(starts, at) - 1, line) for at, line in self._find(documents)}
        # The longest goes first, because one evaluation line may contain another.
        for index, line in sorted(found, key=lambda hit: (-len(hit[1]), hit)):
            if documents[index].strip() not in self._whole:
                documents[index] = documents[index].replace(line, b"")
        kept = [
            bool(text) and not (len(text) in self._whole_sizes and text in self._whole)
            for text in map(bytes.strip, documents)
        ]
        return batch._replace(documents=documents).where(kept)

    def _find(self, documents: list[bytes]) -> Iterator[tuple[int, bytes]]:
        """Each long evaluation line in the documents, with its offset in their joined text."""
        text = b"\n".join(documents)
        hashes = _hashes(text, 0, _STEP)
        windows = np.flatnonzero(self._filter.take((hashes >> (64 - _FILTER_BITS)).view(np.int64)))
        nearest = self._hashes.take(np.searchsorted(self._hashes, hashes[windows]), mode="clip")
        for window in (windows[nearest == hashes[windows]] * _STEP).tolist():
            for start in range(max(window - _STEP + 1, 0), window + 1):
                for size in self._sizes.get(text[start : start + MIN_LINE_BYTES], ()):
                    if (line := text[start : start + size]) in self._whole:
                        yield start, line


def _hashes(text: bytes, offset: int, step: int) -> NDArray[np.uint64]:
    """Hash the window of `text` at `offset`, and one more every `step` bytes."""
    count = max((len(text) - offset - _WINDOW) // step + 1, 0)
    hashes = np.zeros(count, np.uint64)
    for word in range(offset, offset + _WINDOW, 8) if count else ():
        hashes ^= np.ndarray(count, "<u8", text, word, (step,))
        hashes *= _MULTIPLIER
    return hashes
