"""What a corpus holds whatever the tokenizer: its documents, words, characters and chunks.

A chunk is the unit of the word cache: a word with the space before it. Where that space has more
whitespace beside it, the words on both sides stay in one chunk.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from itertools import filterfalse
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from montok.learning.counts.pretokens import joined
from montok.learning.counts.tally import PADDING
from montok.learning.sequences import Bytes, Int64s, Sequences

DOCUMENT_START = b"\xff"  # UTF-8 never uses it.


class Chunks(NamedTuple):
    texts: Sequences
    """A document's first chunk begins with `DOCUMENT_START`, and the others with their space."""
    firsts: Int64s
    """Where each document's chunks begin."""


class TextBatch:
    """A batch of documents, scanned once for all the tokenizers."""

    def __init__(self, documents: Sequence[bytes]) -> None:
        self.documents = documents
        # With a newline at both ends, every character has two neighbours.
        text = b"\n".join([b"", *documents, b""])
        self.points = np.frombuffer(text.decode().encode("utf-32-le"), "<u4")
        self._chunks: dict[tuple[int, ...], Chunks] = {}

    @cached_property
    def _blank(self) -> NDArray[np.bool_]:
        return _whitespace().take(self.points)

    @cached_property
    def characters(self) -> dict[str, int]:
        counts = np.bincount(self.points)
        counts[ord("\n")] -= len(self.documents) + 1
        return {chr(point): int(counts[point]) for point in np.flatnonzero(counts)}

    def words(self) -> int:
        return int(np.count_nonzero(self._blank[:-1] & ~self._blank[1:]))

    @cached_property
    def whole(self) -> Chunks:
        """Each document as one chunk."""
        text = joined([DOCUMENT_START + document for document in self.documents])
        return _cut(text, text == ord(DOCUMENT_START))

    def chunks(self, may_end_with: Callable[[str], bool]) -> Chunks:
        joining = tuple(map(ord, filterfalse(may_end_with, self.characters)))
        if joining not in self._chunks:
            self._chunks[joining] = self._cut_at_spaces(joining)
        return self._chunks[joining]

    def _cut_at_spaces(self, joining: tuple[int, ...]) -> Chunks:
        text, spaces = self.whole.texts.items, np.flatnonzero(self.points == ord(" "))
        alone = ~(self._blank[spaces - 1] | self._blank[spaces + 1])
        if joining:
            alone &= ~np.isin(self.points[spaces - 1], joining)
        begins = text == ord(DOCUMENT_START)
        # The nth space among the bytes is the nth among the characters.
        begins[np.flatnonzero(text == ord(" "))[alone]] = True
        return _cut(text, begins)


def _cut(text: Bytes, begins: NDArray[np.bool_]) -> Chunks:
    starts = np.flatnonzero(begins)
    texts = Sequences(text, np.append(starts, len(text) - PADDING), np.ones(len(starts), np.int64))
    return Chunks(texts, np.flatnonzero(text[starts] == ord(DOCUMENT_START)))


class TextCounts:
    """Running sums over the batches of a corpus. The newline between documents is not text."""

    def __init__(self) -> None:
        self.documents = self.words = self.bytes = 0
        self.characters: Counter[str] = Counter()

    def add(self, batch: TextBatch) -> None:
        self.documents += len(batch.documents)
        self.words += batch.words()
        self.bytes += sum(map(len, batch.documents))
        self.characters.update(batch.characters)


@cache
def _whitespace() -> NDArray[np.bool_]:
    """By code point, what `str.split` splits at. The last of them is U+3000."""
    table = np.zeros(0x110000, np.bool_)
    table[[point for point in range(0x3001) if chr(point).isspace()]] = True
    return table
