"""The one pass: all that the metrics and the findings need to know of a tokenizer on a corpus."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, pairwise

import numpy as np

from montok.evaluation.codec import Codec
from montok.evaluation.counting.census import BUCKETS, OPENS, Page
from montok.evaluation.counting.chunking import respects_chunks
from montok.evaluation.counting.compiled_bpe import Encode, quickest_encode
from montok.evaluation.fidelity import Fidelity, fidelity
from montok.learning.sequences import Int64s
from montok.learning.tally import Tally

# Beyond either, the chunks are forgotten, so that memory does not grow with the corpus.
MAX_CHUNKS = 450_000
MAX_CHUNK_BYTES = 8 * 10**6
LARGE_CORPUS_BYTES = 10**6
"""From here on, the compiled encoder repays the time that it takes to load."""

_CHUNKS_PER_CALL = 4096  # An encoding takes many times the memory of its text.
_EXAMPLES = 3


@dataclass
class Usage:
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


class UsageCounter:
    """Encodes each distinct chunk once. To a tokenizer that needs it, a document is one chunk."""

    def __init__(self, codec: Codec) -> None:
        self.codec, self._usage = codec, Usage()
        # Decoders treat the start of a text specially, so later chunks are decoded after this.
        self._anchor = codec.encode(["a"])[0] if respects_chunks(codec) else []
        self._bytes = 0
        self._forget()

    def _forget(self) -> None:
        self._tally = Tally()
        # All in the order in which the chunks first appeared.
        self._lengths = self._fidelity = np.zeros(0, np.int64)
        self._ids: list[Int64s] = []

    def add(self, page: Page) -> None:
        texts, firsts = page.chunks if self._anchor else page.whole
        self._bytes += len(texts.items)
        numbers = np.empty(len(texts.weights), np.int32)
        self._tally.add(texts, numbers)
        distinct, bounds, _ = self._tally.counts()
        text = distinct.tobytes()
        for first in range(len(self._lengths), len(bounds) - 1, _CHUNKS_PER_CALL):
            edges = bounds[first : first + _CHUNKS_PER_CALL + 1].tolist()
            self._learn([text[start:end] for start, end in pairwise(edges)])
        tokens = np.add.reduceat(self._lengths[numbers], firsts)
        self._add_documents(page, tokens, np.maximum.reduceat(self._fidelity[numbers], firsts))
        if not self._anchor or len(bounds) > MAX_CHUNKS or len(text) > MAX_CHUNK_BYTES:
            self._settle()

    def finish(self) -> Usage:
        """The counter can then take another corpus, and keeps its compiled encoder."""
        self._settle()
        usage, self._usage = self._usage, Usage()
        return usage

    @cached_property
    def _quick(self) -> Encode:
        return quickest_encode(self.codec)

    def _learn(self, chunks: list[bytes]) -> None:
        opening = [chunk.startswith(OPENS) for chunk in chunks]
        texts = [chunk.removeprefix(OPENS).decode() for chunk in chunks]
        encoded = (self._quick if self._bytes > LARGE_CORPUS_BYTES else self.codec.encode)(texts)
        anchored = [
            ids if o else self._anchor + ids for o, ids in zip(opening, encoded, strict=True)
        ]
        lead, *decoded = self.codec.decode([self._anchor, *anchored])
        expected = (text if o else lead + text for o, text in zip(opening, texts, strict=True))
        grades = np.fromiter(map(fidelity, expected, decoded), np.int64)
        self._fidelity = np.append(self._fidelity, grades)
        self._lengths = np.append(self._lengths, np.fromiter(map(len, encoded), np.int64))
        self._ids.append(np.fromiter(chain.from_iterable(encoded), np.int64))

    def _add_documents(self, page: Page, tokens: Int64s, grades: Int64s) -> None:
        usage = self._usage
        np.add.at(
            usage.buckets, (usage.documents.total() + np.arange(len(tokens))) % BUCKETS, tokens
        )
        for grade in Fidelity:
            found = np.flatnonzero(grades == grade)
            usage.documents[grade] += len(found)
            if grade >= Fidelity.ALTERED:
                examples = usage.changed.setdefault(grade, [])
                examples += (page.documents[i].decode() for i in found[: _EXAMPLES - len(examples)])

    def _settle(self) -> None:
        """Count each chunk's tokens as often as the chunk occurred."""
        done, ends, repeats = 0, np.cumsum(self._lengths), self._tally.counts().weights
        for ids in self._ids:
            # The chunk that each of these tokens belongs to.
            owners = np.searchsorted(ends, np.arange(done, done + len(ids)), "right")
            self._add_tokens(ids, repeats[owners])
            done += len(ids)
        self._forget()

    def _add_tokens(self, ids: Int64s, weights: Int64s) -> None:
        distinct, places = np.unique(ids, return_inverse=True)
        uses = np.bincount(places, weights).astype(np.int64)
        self._usage.uses.update(dict(zip(distinct.tolist(), uses.tolist(), strict=True)))
        spellings = list(map(self.codec.spell, distinct.tolist()))
        ragged = np.fromiter(map(is_ragged, spellings), np.bool_)[places]
        if ragged.any():
            tokens = [spellings[place] for place in places[ragged].tolist()]
            _add_split_characters(self._usage, tokens, weights[ragged])


def is_ragged(token: bytes) -> bool:
    """Whether it begins or ends inside a character."""
    return token.decode(errors="ignore").encode() != token


def _add_split_characters(usage: Usage, tokens: list[bytes], weights: Int64s) -> None:
    """Whole tokens lie between characters, so the ragged ones in a row spell all that is split."""
    # A space in front, in case a tokenizer without some byte has dropped the first one.
    text = np.frombuffer(b"".join([b" ", *tokens, bytes(4)]), np.uint8)
    lengths = np.fromiter(map(len, tokens), np.int64)
    starts = 1 + np.cumsum(lengths) - lengths
    continues = text >> 6 == 0b10
    inside = continues[starts]
    leads = np.flatnonzero(~continues)
    numbers = np.searchsorted(leads, starts[inside]) - 1
    # A character's bytes, and nothing after them, make a key that arrays can count.
    offsets, sizes = np.arange(4), leads[numbers + 1] - leads[numbers]
    windows = np.where(offsets < sizes[:, None], text[leads[numbers, None] + offsets], np.uint8(0))
    keys, places = np.unique(windows.view("<u4").ravel(), return_inverse=True)
    is_first_cut = np.diff(numbers, prepend=-1) > 0
    cuts = np.bincount(places, weights[inside])
    split = np.bincount(places, weights[inside] * is_first_cut)
    for key, its_cuts, times in zip(keys.tolist(), cuts, split, strict=True):
        character = key.to_bytes(4, "little").decode(errors="replace")[0]
        if not character.isascii():  # Or else these bytes have lost the first of their character.
            usage.cuts[character] += int(its_cuts)
            usage.split[character] += int(times)
