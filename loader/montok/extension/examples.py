"""Take a small, evenly spread sample of a corpus while it is being read."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from montok.corpus import Batch

_WINDOW_BYTES, _MAX_WINDOWS = 2000, 100


class Examples:
    """Keeps the text in evenly spaced windows, and doubles their distance as the corpus grows.

    A long document is cut into parts of a window's size, and a part is kept if it begins in a
    window. So every byte is equally likely to be kept, however the corpus is cut into batches.
    """

    def __init__(self) -> None:
        self._parts: dict[int, bytes] = {}  # By their offset in the corpus.
        self._read, self._distance = 0, _WINDOW_BYTES

    def noting(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            starts = list(accumulate(map(len, batch.documents), initial=self._read))
            self._read = starts[-1]
            while self._read > _MAX_WINDOWS * self._distance:
                self._thin_out()
            for window in range(starts[0] - starts[0] % self._distance, self._read, self._distance):
                self._note(window, batch.documents, starts)
            yield batch

    def texts(self) -> list[str]:
        # A part may begin or end within a character.
        return [part.decode(errors="ignore") for part in self._parts.values()]

    def _thin_out(self) -> None:
        self._distance *= 2
        parts = self._parts.items()
        self._parts = {at: part for at, part in parts if at % self._distance < _WINDOW_BYTES}

    def _note(self, window: int, documents: Sequence[bytes], starts: Sequence[int]) -> None:
        first = max(bisect_right(starts, window) - 1, 0)
        stop = min(bisect_right(starts, window + _WINDOW_BYTES - 1), len(documents))
        for document, start in zip(documents[first:stop], starts[first:stop], strict=True):
            at = window + (start - window) % _WINDOW_BYTES
            if part := document[at - start : at - start + _WINDOW_BYTES]:
                self._parts[at] = part
