"""Count all that the metrics and the doctor need to know about a tokenizer on a corpus."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from montok.evaluation.codec import Codec
from montok.evaluation.counts.encoding import (
    TEXTS_PER_CALL,
    Encode,
    QuickRoundTrip,
    kernel_encode,
    library_encode,
)
from montok.evaluation.counts.text import DOCUMENT_START, Chunks, TextBatch, TextCounts
from montok.evaluation.counts.word_cache import PREFIX, chunk_rule_of
from montok.learning.counts.tally import Tally
from montok.learning.jit import kernel
from montok.learning.sequences import Bytes, Int64s, Sequences, concatenate, padded, texts_of
from montok.runtime.progress import READING, Progress, silent
from montok.runtime.workers import side_by_side
from montok.text.round_trip import Fidelity, fidelity

BUCKETS = 4096
"""The bootstrap resamples this many sums of documents, so that its memory does not grow."""

# Beyond either limit, the cache of chunks is emptied, so that memory does not grow with the corpus.
MAX_CHUNKS = 450_000
MAX_CHUNK_BYTES = 8 * 10**6
LARGE_CORPUS_BYTES = 10**6
"""After this much text, the kernels save more time than they take to index the vocabulary."""

# The origin of a chunk or a token is the number of its only document, or one of these.
_UNSEEN, _SEVERAL = -1, -2
_LAST_POINT = sys.maxunicode


@dataclass
class TokenCounts:
    uses: Counter[int] = field(default_factory=Counter)
    """How often each token id occurs."""
    in_documents: Counter[int] = field(default_factory=Counter)
    """For each token id, 1 if it occurs in one document, and more if in several."""
    split: Counter[str] = field(default_factory=Counter)
    """How often each character was spread over several tokens."""
    cuts: Counter[str] = field(default_factory=Counter)
    """How many token boundaries fell inside each character."""
    documents: Counter[Fidelity] = field(default_factory=Counter)
    changed: dict[Fidelity, str] = field(default_factory=dict)
    """The first document that a round trip altered, and the first that lost text."""
    buckets: Int64s = field(default_factory=lambda: np.zeros(BUCKETS, np.int64))
    """The tokens of document n are added to bucket n modulo `BUCKETS`."""

    @property
    def tokens(self) -> int:
        return int(self.buckets.sum())

    @property
    def lost(self) -> int:
        return self.documents[Fidelity.LOST]


class TokenCounter:
    """Encodes each distinct chunk once. Without a `ChunkRule`, a document is one chunk."""

    def __init__(self, codec: Codec) -> None:
        self.codec, self._counts = codec, TokenCounts()
        rule = chunk_rule_of(codec)
        self._prefix_ids = codec.encode([PREFIX])[0] if rule else []
        self._rule = rule if self._prefix_ids else None
        self._bytes = 0
        self._empty_cache()

    def _empty_cache(self) -> None:
        self._tally = Tally()
        # For each chunk in the tally: its number of tokens, its `Fidelity`, its origin and its ids.
        self._lengths = np.zeros(0, np.int32)
        self._fidelity = np.zeros(0, np.int8)
        self._origins = np.zeros(0, np.int64)
        self._encoded: list[Sequences] = []

    def chunks_of(self, batch: TextBatch) -> Chunks:
        """Cut a batch into chunks. The batch caches them, so another thread can do this first."""
        return batch.chunks(self._rule.may_end_with) if self._rule else batch.whole

    def add(self, batch: TextBatch) -> None:
        texts, firsts = self.chunks_of(batch)
        self._bytes += len(texts.items)
        numbers = self._tally.add(texts)
        text, bounds = self._tally.strings()
        if len(new := bounds[len(self._lengths) :]) > 1:
            self._add_chunks(text[new[0] :], new - new[0])
        self._add_documents(batch, numbers, firsts)
        if len(bounds) > MAX_CHUNKS or len(text) > MAX_CHUNK_BYTES:
            self._flush()

    def finish(self) -> TokenCounts:
        """Return the counts and reset them. The counter keeps its encoder for the next corpus."""
        self._flush()
        counts, self._counts = self._counts, TokenCounts()
        return counts

    @cached_property
    def _kernels(self) -> tuple[Encode | None, QuickRoundTrip]:
        return kernel_encode(self.codec), QuickRoundTrip(self.codec)

    def _add_chunks(self, text: Bytes, bounds: Int64s) -> None:
        """Encode chunks that are new to the cache, and grade the round trip of each."""
        opening = text[bounds[:-1]] == ord(DOCUMENT_START)
        text, bounds = np.delete(text, bounds[:-1][opening]), bounds - np.r_[0, opening.cumsum()]
        texts = Sequences(text, bounds, np.ones(len(opening), np.int64))
        encode, quick = self._kernels if self._bytes > LARGE_CORPUS_BYTES else (None, None)
        ids = self._own_ids(encode or partial(library_encode, self.codec), texts, ~opening)
        exact = quick.exact(ids, texts, opening) if quick else np.zeros_like(opening)
        grades, others = np.full(len(opening), Fidelity.EXACT, np.int8), np.flatnonzero(~exact)
        for first in range(0, len(others), TEXTS_PER_CALL):
            places = others[first : first + TEXTS_PER_CALL]
            grades[places] = self._decoded_grades(ids, texts, places, opening[places].tolist())
        self._fidelity = np.append(self._fidelity, grades)
        self._lengths = np.append(self._lengths, np.diff(ids.bounds).astype(np.int32))
        self._origins = np.append(self._origins, np.full(len(opening), _UNSEEN))
        self._encoded.append(ids)

    def _own_ids(self, encode: Encode, texts: Sequences, inner: NDArray[np.bool_]) -> Sequences:
        """Encode chunks. If the rule asks, encode `inner` ones after the prefix, then drop it."""
        if not (self._rule and self._rule.needs_prefix):
            return encode(texts)
        before, skip = np.r_[0, inner.cumsum()], len(self._prefix_ids)
        text = np.insert(texts.items, texts.bounds[:-1][inner], ord(PREFIX))
        ids, bounds, weights = encode(Sequences(text, texts.bounds + before, texts.weights))
        prefixes = bounds[:-1][inner, None] + np.arange(skip)
        return Sequences(np.delete(ids, prefixes), bounds - skip * before, weights)

    def _decoded_grades(
        self, ids: Sequences, texts: Sequences, places: Int64s, opening: list[bool]
    ) -> list[Fidelity]:
        """Grade round trips with the library. A chunk within a document follows the prefix."""
        edges = zip(ids.bounds[places].tolist(), ids.bounds[places + 1].tolist(), strict=True)
        own = (ids.items[start:end].tolist() for start, end in edges)
        full = [
            each if o else self._prefix_ids + each for o, each in zip(opening, own, strict=True)
        ]
        prefix, *decoded = self.codec.decode([self._prefix_ids, *full])
        written = zip(opening, map(bytes.decode, texts_of(texts, places)), strict=True)
        return list(map(fidelity, (text if o else prefix + text for o, text in written), decoded))

    def _add_documents(self, batch: TextBatch, chunks: NDArray[np.int32], firsts: Int64s) -> None:
        """Record each document's number of tokens and its `Fidelity`, from those of its chunks."""
        counts = self._counts
        numbers = counts.documents.total() + np.arange(len(firsts))
        _note_origins(self._origins, chunks, np.r_[firsts, len(chunks)], numbers)
        tokens = np.add.reduceat(self._lengths.take(chunks), firsts)
        np.add.at(counts.buckets, numbers % BUCKETS, tokens)
        grades = np.maximum.reduceat(self._fidelity.take(chunks), firsts)
        for grade in Fidelity:
            found = np.flatnonzero(grades == grade)
            counts.documents[grade] += len(found)
            if grade >= Fidelity.ALTERED and len(found) and grade not in counts.changed:
                counts.changed[grade] = batch.documents[found[0]].decode()

    def _flush(self) -> None:
        """Count each chunk's tokens as often as the chunk occurred."""
        if not self._encoded:
            return
        encoded = concatenate(self._encoded)
        counts, (ids, places) = self._counts, _numbered(encoded.items)
        weights = np.repeat(self._tally.counts().weights, self._lengths)
        uses = np.bincount(places, weights).astype(np.int64)
        counts.uses.update(dict(zip(ids, uses.tolist(), strict=True)))

        origins = np.full(len(ids), _UNSEEN)
        _note_origins(origins, places, encoded.bounds, self._origins)
        documents = np.where(origins == _SEVERAL, 2, 1)
        counts.in_documents.update(dict(zip(ids, documents.tolist(), strict=True)))

        split, cuts = np.zeros((2, _LAST_POINT + 1), np.int64)
        tokens = padded(list(map(self.codec.bytes_of, ids)))
        highest = _count_split_characters(tokens, places, weights, split, cuts)
        for point in np.flatnonzero(split[: highest + 1]).tolist():
            counts.split[chr(point)] += int(split[point])
            counts.cuts[chr(point)] += int(cuts[point])
        self._empty_cache()


def count_text(
    codecs: Sequence[Codec], batches: Iterable[list[bytes]], progress: Progress = silent
) -> tuple[TextCounts, list[TokenCounts]]:
    """Read a text once, and return its totals and each tokenizer's counts."""
    # A codec keeps its counter, so that the kernels index each vocabulary only once.
    totals, counters = TextCounts(), [codec.once(TokenCounter) for codec in codecs]

    def scan(documents: list[bytes]) -> TextBatch:
        totals.add(batch := TextBatch(documents))
        for counter in counters:
            counter.chunks_of(batch)
        return batch

    def count(batch: TextBatch) -> None:
        for counter in counters:
            counter.add(batch)

    progress(READING)
    # Reading, scanning and counting have a thread each, so the batches stay in order.
    for _ in side_by_side(count, side_by_side(scan, batches, workers=1), workers=1, queued=1):
        progress(READING, totals.bytes)
    return totals, [counter.finish() for counter in counters]


def _numbered(ids: Int64s) -> tuple[list[int], Int64s]:
    """The distinct ids, and the place of each id among them."""
    if ids.max(initial=0) > len(ids):  # Counting would then cost more than sorting.
        distinct, places = np.unique(ids, return_inverse=True)
        return distinct.tolist(), places
    used = np.bincount(ids) > 0
    return np.flatnonzero(used).tolist(), (np.cumsum(used) - 1)[ids]


@kernel
def _note_origins(origins: Int64s, items: NDArray[Any], bounds: Int64s, sources: Int64s) -> None:
    """Update the `origins` of items. Those from `bounds[i]` onwards come from `sources[i]`."""
    for i, source in enumerate(sources):
        for item in items[bounds[i] : bounds[i + 1]]:
            origins[item] = source if origins[item] in (_UNSEEN, source) else _SEVERAL


@kernel
def _count_split_characters(
    tokens: Sequences, places: Int64s, weights: Int64s, split: Int64s, cuts: Int64s
) -> int:
    """Decode the `tokens` at `places` in turn, and count the characters that span several.

    `split` and `cuts` are indexed by code point. Returns the highest one that was counted.
    """
    point = missing = first = highest = 0
    for last, place in enumerate(places):
        for byte in tokens.items[tokens.bounds[place] : tokens.bounds[place + 1]]:
            if byte >> 6 != 0b10:  # The first byte of a character says how many follow.
                missing = (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0)
                point, first = byte & (0x3F >> missing), last
            elif missing:
                point, missing = (point << 6) | (byte & 0x3F), missing - 1
                # A tokenizer that drops bytes can leave a sequence that is no code point.
                if not missing and first < last and point <= _LAST_POINT:
                    split[point] += weights[last]
                    cuts[point] += weights[last] * (last - first)
                    highest = max(highest, point)
    return highest
