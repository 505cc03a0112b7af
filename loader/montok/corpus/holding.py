"""Keep a share of the documents from training, to score on."""

from collections.abc import Iterable, Iterator

from montok.corpus.reading import Batch

_FIRST_STRIDE = 100


class HoldOut:
    """Keeps every 100th document; every 200th, 400th, ... if that exceeds `most` bytes.

    So the sample spans the whole corpus, and depends on nothing but the order of its documents.
    None may take more than a quarter of it.
    """

    def __init__(self, most: int) -> None:
        self._held: dict[int, Batch] = {}  # By their place in the corpus.
        self._most, self._stride, self._bytes = most, _FIRST_STRIDE, 0

    def withhold(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Pass on the rest. A document that is given back comes late, which counting ignores."""
        seen = 0
        for batch in batches:
            count = len(batch.documents)
            first_due = self._stride - 1 - seen % self._stride
            for i in reversed(range(first_due, count, self._stride)):
                if len(batch.documents[i]) <= self._most // 4:
                    self._bytes += len(batch.documents[i])
                    taken = Batch(batch.source, [batch.numbers.pop(i)], [batch.documents.pop(i)])
                    self._held[seen + i + 1] = taken
            seen += count
            yield batch
            while self._bytes > self._most:
                self._stride *= 2
                for place in [place for place in self._held if place % self._stride]:
                    self._bytes -= len(self._held[place].documents[0])
                    yield self._held.pop(place)

    def held(self) -> list[Batch]:
        """Batches of one document, in the order of the corpus."""
        return [self._held[place] for place in sorted(self._held)]
