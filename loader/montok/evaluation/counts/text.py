"""Count what does not depend on the tokenizer: documents, words, characters and chunks.

A chunk is the unit of the word cache: a word with the space before it. Where that space has more
whitespace beside it, the words on both sides stay in one chunk.
"""

import sys
from collections import Counter
from collections.abc import Callable
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from montok.corpus import TextDigest
from montok.learning.counts.scanner import blanks_in, decode
from montok.learning.jit import LANES, kernel, lowest_bit
from montok.learning.sequences import Bytes, Int64s, Sequences, padded
from montok_manifests.parallel import LengthProfile

DOCUMENT_START = b"\xff"  # UTF-8 never uses it.
SAMPLE_BYTES = 10**6
"""The most text that is kept for the doctor's slower tests."""

_GOLDEN_RATIO = (1 + 5**0.5) / 2
# The kinds of characters.
_WHITESPACE, _JOINS_SPACE = 1, 2
_SPACES = [point for point in range(0x3001) if chr(point).isspace()]
"""The code points at which `str.split` splits. The highest is U+3000."""


class Chunks(NamedTuple):
    texts: Sequences
    """A document's first chunk begins with `DOCUMENT_START`, and the others with their space."""
    firsts: Int64s
    """Where each document's chunks begin."""


class TextBatch:
    """A batch of documents, scanned once for all the tokenizers."""

    def __init__(self, documents: list[bytes]) -> None:
        self.documents = documents
        texts = padded([DOCUMENT_START + document for document in documents])
        self.whole = Chunks(texts, np.arange(len(documents)))
        """Each document as one chunk."""
        counts = np.zeros(sys.maxunicode + 1, np.int64)
        self.words, highest = _survey(texts, _kinds(()), counts)
        points = np.flatnonzero(counts[: highest + 1]).tolist()
        self.characters = dict(zip(map(chr, points), counts[points].tolist(), strict=True))
        self._chunks: dict[tuple[int, ...], Chunks] = {}

    def chunks(self, may_end_with: Callable[[str], bool]) -> Chunks:
        """Cut the documents into chunks. Tokenizers that need the same cuts share the result."""
        joining = tuple(map(ord, filterfalse(may_end_with, self.characters)))
        if joining not in self._chunks:
            whole, firsts = self.whole.texts, np.empty(len(self.documents), np.int64)
            bounds = np.empty(len(whole.items), np.int64)
            found = _cut_at_spaces(whole, _kinds(joining), bounds, firsts)
            texts = Sequences(whole.items, bounds[: found + 1], np.ones(found, np.int64))
            self._chunks[joining] = Chunks(texts, firsts)
        return self._chunks[joining]


class TextCounts:
    """Running sums over the batches of a corpus. The newline between documents is not text."""

    def __init__(self) -> None:
        self.documents = self.words = self.bytes = 0
        self.characters: Counter[str] = Counter()
        self.digest, self.profile = TextDigest(), LengthProfile()
        self.sample: dict[float, bytes] = {}
        """The documents with the lowest ranks that fit in `SAMPLE_BYTES`, in the corpus's order."""
        self._highest_rank = 1.0

    def add(self, batch: TextBatch) -> None:
        # Multiples of the golden ratio spread the sample evenly, without a period. Every n-th
        # document could miss one language of a text that alternates between two.
        ranks = (self.documents + np.arange(len(batch.documents))) * _GOLDEN_RATIO % 1
        for place in np.flatnonzero(ranks < self._highest_rank).tolist():
            self.sample[ranks[place]] = batch.documents[place][:SAMPLE_BYTES]
        while sum(map(len, self.sample.values())) > SAMPLE_BYTES:
            self._highest_rank /= 2
            self.sample = {r: text for r, text in self.sample.items() if r < self._highest_rank}
        self.documents += len(batch.documents)
        self.words += batch.words
        self.bytes += sum(map(len, batch.documents))
        self.characters.update(batch.characters)
        self.digest.add("", batch.documents)
        self.profile.add(map(len, batch.documents))


def _kinds(joining: tuple[int, ...]) -> Bytes:
    """A table of the kind of each code point. No chunk ends with one of the `joining` ones."""
    kinds = np.zeros(sys.maxunicode + 1, np.uint8)
    kinds[list(joining)], kinds[_SPACES] = _JOINS_SPACE, _WHITESPACE
    return kinds


@kernel
def _survey(documents: Sequences, kinds: Bytes, counts: Int64s) -> tuple[int, int]:
    """Count each code point. Returns the number of words, and the highest code point."""
    words = highest = 0
    for i in range(len(documents.weights)):
        at, stop, after_space = documents.bounds[i] + 1, documents.bounds[i + 1], True
        while at < stop:
            point, at = decode(documents.items, at)
            counts[np.uint64(point)] += 1
            is_space = kinds[np.uint64(point)] == _WHITESPACE
            words += after_space & (not is_space)
            after_space, highest = is_space, max(highest, point)
    return words, highest


@kernel
def _cut_at_spaces(documents: Sequences, kinds: Bytes, bounds: Int64s, firsts: Int64s) -> int:
    """Write the bounds of the chunks, and return their number."""
    text = documents.items
    found = bounds[0] = 0
    for i in range(len(firsts)):
        firsts[i], stop = found, documents.bounds[i + 1]
        # A space at either end of a document stays with its neighbour.
        for block in range(documents.bounds[i] + 2, stop - 1, LANES):
            blanks = blanks_in(text, block, stop - 1)
            while blanks:
                at = bounds[np.uint64(found + 1)] = block + lowest_bit(blanks)
                blanks &= blanks - 1
                last = at - 1
                while text[np.uint64(last)] & 0xC0 == 0x80:
                    last -= 1
                before, after = decode(text, last)[0], decode(text, at + 1)[0]
                found += not kinds[np.uint64(before)] | kinds[np.uint64(after)] & _WHITESPACE
        found += 1
        bounds[found] = stop
    return found
