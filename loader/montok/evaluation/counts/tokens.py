"""The one pass: all that the metrics and the findings need to know of a tokenizer on a corpus."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain, pairwise

import numpy as np

from montok.evaluation.codec import Codec
from montok.evaluation.counts.fast_encoder import Encode, quickest_encode
from montok.evaluation.counts.text import DOCUMENT_START, TextBatch
from montok.evaluation.counts.word_cache import PREFIX, chunk_rule_of
from montok.learning.counts.tally import Tally
from montok.learning.sequences import Bytes, Int64s, bounds_of
from montok.text.round_trip import Fidelity, fidelity

BUCKETS = 4096
"""Documents are dealt into this many sums, so the bootstrap's memory stays the same."""

# Beyond either, the chunks are forgotten, so that memory does not grow with the corpus.
MAX_CHUNKS = 450_000
MAX_CHUNK_BYTES = 8 * 10**6
LARGE_CORPUS_BYTES = 10**6
"""From here on, the compiled encoder repays the time that it takes to load."""

_CHUNKS_PER_CALL = 4096  # An encoding takes many times the memory of its text.
_EXAMPLES = 3

_Encoded = list[list[int]]

_FIRST_BYTES = np.array([0, 0xFF, 0xFFFF, 0xFFFFFF, 0xFFFFFFFF], np.uint32)


@dataclass
class TokenCounts:
    uses: Counter[int] = field(default_factory=Counter)
    """By token id."""
    split: Counter[str] = field(default_factory=Counter)
    """How often each character was spread over several tokens."""
    cuts: Counter[str] = field(default_factory=Counter)
    """How many token boundaries fell inside each character."""
    documents: Counter[Fidelity] = field(default_factory=Counter)
    changed: dict[Fidelity, list[str]] = field(default_factory=dict)
    """The first few documents that came back altered, and lost."""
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
        self._forget()

    def _forget(self) -> None:
        self._tally = Tally()
        # All in the order in which the chunks first appeared.
        self._lengths = self._fidelity = np.zeros(0, np.int64)
        self._encoded: list[tuple[Int64s, Int64s]] = []
        """For each call of the encoder: all its ids, and how many each chunk has."""

    def add(self, batch: TextBatch) -> None:
        texts, firsts = batch.chunks(self._rule.may_end_with) if self._rule else batch.whole
        self._bytes += len(texts.items)
        numbers = np.empty(len(texts.weights), np.int32)
        self._tally.add(texts, numbers)
        distinct, bounds = self._tally.strings()
        text = distinct.tobytes()
        for first in range(len(self._lengths), len(bounds) - 1, _CHUNKS_PER_CALL):
            edges = bounds[first : first + _CHUNKS_PER_CALL + 1].tolist()
            self._add_chunks([text[start:end] for start, end in pairwise(edges)])
        tokens = np.add.reduceat(self._lengths[numbers], firsts)
        self._add_documents(batch, tokens, np.maximum.reduceat(self._fidelity[numbers], firsts))
        if not self._rule or len(bounds) > MAX_CHUNKS or len(text) > MAX_CHUNK_BYTES:
            self._flush()

    def finish(self) -> TokenCounts:
        """The counter can then take another corpus, and keeps its compiled encoder."""
        self._flush()
        counts, self._counts = self._counts, TokenCounts()
        return counts

    @cached_property
    def _quick(self) -> Encode:
        return quickest_encode(self.codec)

    def _add_chunks(self, chunks: list[bytes]) -> None:
        opening = [chunk.startswith(DOCUMENT_START) for chunk in chunks]
        texts = [chunk.removeprefix(DOCUMENT_START).decode() for chunk in chunks]
        encoded, prefixed = self._encode(texts, opening)
        prefix, *decoded = self.codec.decode([self._prefix_ids, *prefixed])
        expected = (text if o else prefix + text for o, text in zip(opening, texts, strict=True))
        grades = np.fromiter(map(fidelity, expected, decoded), np.int64)
        self._fidelity = np.append(self._fidelity, grades)
        lengths = np.fromiter(map(len, encoded), np.int64)
        self._lengths = np.append(self._lengths, lengths)
        ids = np.fromiter(chain.from_iterable(encoded), np.int64, int(lengths.sum()))
        self._encoded.append((ids, lengths))

    def _encode(self, texts: list[str], opening: list[bool]) -> tuple[_Encoded, _Encoded]:
        """Each chunk's own ids, and the same after the prefix's, unless it opens its document."""
        encode = self._quick if self._bytes > LARGE_CORPUS_BYTES else self.codec.encode
        prefix, skip = self._prefix_ids, len(self._prefix_ids)
        if self._rule and self._rule.needs_prefix:
            full = encode([t if o else PREFIX + t for o, t in zip(opening, texts, strict=True)])
            return [ids if o else ids[skip:] for o, ids in zip(opening, full, strict=True)], full
        own = encode(texts)
        return own, [ids if o else prefix + ids for o, ids in zip(opening, own, strict=True)]

    def _add_documents(self, batch: TextBatch, tokens: Int64s, grades: Int64s) -> None:
        counts = self._counts
        numbers = counts.documents.total() + np.arange(len(tokens))
        np.add.at(counts.buckets, numbers % BUCKETS, tokens)
        for grade in Fidelity:
            found = np.flatnonzero(grades == grade)
            counts.documents[grade] += len(found)
            if grade >= Fidelity.ALTERED:
                examples = counts.changed.setdefault(grade, [])
                wanted = found[: _EXAMPLES - len(examples)]
                examples += (batch.documents[i].decode() for i in wanted)

    def _flush(self) -> None:
        """Count each chunk's tokens as often as the chunk occurred."""
        first, repeats = 0, self._tally.counts().weights
        for ids, lengths in self._encoded:
            self._add_tokens(ids, np.repeat(repeats[first : first + len(lengths)], lengths))
            first += len(lengths)
        self._forget()

    def _add_tokens(self, ids: Int64s, weights: Int64s) -> None:
        counts, (distinct, places) = self._counts, _numbered(ids)
        uses = np.bincount(places, weights).astype(np.int64)
        counts.uses.update(dict(zip(distinct, uses.tolist(), strict=True)))
        token_bytes = list(map(self.codec.bytes_of, distinct))
        for character, cuts, times in split_characters(token_bytes, places, weights):
            counts.cuts[character] += cuts
            counts.split[character] += times


def _numbered(ids: Int64s) -> tuple[list[int], Int64s]:
    """The distinct ids, and the place of each id among them."""
    if ids.max(initial=0) > len(ids):  # Counting would then cost more than sorting.
        distinct, places = np.unique(ids, return_inverse=True)
        return distinct.tolist(), places
    used = np.bincount(ids) > 0
    return np.flatnonzero(used).tolist(), (np.cumsum(used) - 1)[ids]


@lru_cache(1 << 16)  # Each batch asks about much the same tokens.
def has_partial_character(token: bytes) -> bool:
    return token.decode(errors="ignore").encode() != token


def split_characters(
    token_bytes: Sequence[bytes], tokens: Int64s, weights: Int64s
) -> Iterator[tuple[str, int, int]]:
    """Each character, the token boundaries that fell inside it, and how often it had any.

    `tokens` are places in `token_bytes`, in the order of the text.
    """
    partial = np.fromiter(map(has_partial_character, token_bytes), np.bool_)[tokens]
    if not partial.any():
        return
    # Whole tokens lie between characters, so the others in a row contain all that is split.
    text, starts = _joined_bytes(token_bytes, tokens[partial])
    continues = text >> 6 == 0b10
    inside = continues[starts]
    leads, weights = np.flatnonzero(~continues), weights[partial][inside]
    numbers = np.cumsum(~continues)[starts[inside]] - 1
    # A character's bytes, and nothing after them, make a key that arrays can count.
    windows = np.ndarray(len(text) - 3, "<u4", text, strides=(1,))
    sizes = np.minimum(leads[numbers + 1] - leads[numbers], 4)
    keys = windows[leads[numbers]] & _FIRST_BYTES[sizes]
    distinct = np.unique(keys)
    places, is_first_cut = np.searchsorted(distinct, keys), np.diff(numbers, prepend=-1) > 0
    cuts, split = np.bincount(places, weights), np.bincount(places, weights * is_first_cut)
    for key, its_cuts, times in zip(distinct.tolist(), cuts, split, strict=True):
        character = key.to_bytes(4, "little").decode(errors="replace")[0]
        if not character.isascii():  # Or else these bytes have lost the first of their character.
            yield character, int(its_cuts), int(times)


def _joined_bytes(token_bytes: Sequence[bytes], tokens: Int64s) -> tuple[Bytes, Int64s]:
    """The tokens' bytes, padded at both ends, and where each token starts among them."""
    bounds = bounds_of(token_bytes)
    lengths = np.diff(bounds)[tokens]
    starts = np.cumsum(lengths) - lengths
    sources = np.repeat(bounds[tokens] - starts, lengths) + np.arange(lengths.sum())
    # The byte in front leads the first character, if a tokenizer has dropped its own.
    return np.pad(np.frombuffer(b"".join(token_bytes), np.uint8)[sources], (1, 4)), starts + 1
