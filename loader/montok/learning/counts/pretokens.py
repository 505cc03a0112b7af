"""Count the pre-tokens of documents, cut exactly as the saved tokenizer will cut them.

Documents are first cut into chunks. A chunk ends before a space that does not follow whitespace.
Neither NFC nor a built-in split looks across such a place, so they run only once for each distinct
chunk, and not on every occurrence.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from tokenizers import Regex, normalizers, pre_tokenizers

from montok.learning.counts import scanner
from montok.learning.counts.documents import DocumentCounts, origins_of
from montok.learning.counts.tally import Tally
from montok.learning.encoder import substitute
from montok.learning.sequences import (
    PADDING,
    SEVERAL,
    Bytes,
    Int64s,
    Sequences,
    bounds_of,
    padded,
    spliced,
    texts_of,
)
from montok.runtime.workers import available_cores, side_by_side
from montok.text.backtracking import explaining_panics
from montok.text.pipeline import Pipeline
from montok.text.splits import Split
from montok_manifests.errors import InputError

MAX_PRETOKEN_BYTES = 10**6
"""A longer "word" is not language, and BPE would learn megabyte-long tokens from it."""
MAX_REGEX_DOCUMENT_BYTES = 10**7
"""`tokenizers` needs about a hundred times a document's size to split it."""

_PART_BYTES = 1 << 21
_NFC_CHARACTERS = 1 << 16

_MOST_CHUNK_BYTES = 1 << 22
"""A thread splits its distinct chunks once they reach this size, so no text is held twice."""
_MOST_WAITING_CHUNKS = 1 << 21
"""Counting by document stores every chunk's number until the split, so this also triggers one."""
_QUEUED_BATCHES = 12
"""While one thread splits its chunks, the others get through about this many batches."""
_MOST_GROWTH = 3
"""NFC makes a text at most this many times longer in bytes."""

_Cut = Callable[[Sequences], Sequences]
"""A function that cuts padded strings into parts."""
Watch = Callable[[int], None]
"""Called after each batch with the bytes of distinct text so far. It may raise to stop reading."""


class Documents(Protocol):
    @property
    def documents(self) -> Sequence[bytes]:
        """The documents, in valid UTF-8."""

    def place(self, index: int) -> str:
        """Say where a document came from, for an error message."""


class Strings(NamedTuple):
    """Weighted UTF-8 strings as Python lists, for code that is not compiled."""

    texts: Sequence[bytes]
    weights: Sequence[int]


class Counted(NamedTuple):
    """Weighted pre-tokens to train on."""

    pretokens: Sequences
    origins: Int64s | None = None
    """The origin of each pre-token, if the corpus was counted by document."""


def count_corpus(
    batches: Iterable[Documents],
    pipeline: Pipeline,
    threads: int | None = None,
    watch: Watch = lambda held: None,
    by_document: bool = False,
) -> Counted:
    """Count pre-tokens on `threads` threads (default: all cores) while the calling thread reads.

    `by_document` counts as `documents.py` describes, unless the corpus is too small for that.
    The order of the pre-tokens depends on how the threads are scheduled. Their counts do not.
    """
    if not pipeline.split:
        regex = pre_tokenizers.Split(Regex(pipeline.pattern), "isolated")
        cut = partial(_cut_by_regex, regex, pipeline)
        return _count(batches, cut, _unsplit, threads, watch, by_document)
    rules = scanner.rules_of(pipeline.split)

    def split(strings: Sequences) -> Sequences:
        return pretokens_in(normalized(strings, pipeline.normalize), rules)

    return _count(batches, partial(_chunks, split), split, threads, watch, by_document)


def count_chunks(
    batches: Iterable[Documents], leading_blank: bool = False, threads: int | None = None
) -> Counted:
    """Count chunks by document, unless the corpus is too small for that.

    `leading_blank` puts a space before each document, as some tokenizers do.
    """
    cut = partial(_chunks, _unsplit, leading_blank=leading_blank)
    return _count(batches, cut, _unsplit, threads, lambda held: None, True)


def count_parts(
    chunks: Counted, parts: Iterable[Strings], split: Split | None = None, lone_digits: bool = False
) -> Counted:
    """Count the pre-tokens of `parts` under `split`, or their whole strings if there is no split.

    The weight of a string in `parts` is the index of the chunk that it was cut from, which gives it
    a count and an origin. With `lone_digits`, each digit is cut out before the split runs.
    """
    rules, tally = scanner.rules_of(split) if split else None, Tally()
    numbers, sources = [np.empty(0, np.int32)], [np.empty(0, np.int64)]
    for part in parts:
        strings = padded(*part)
        if rules and lone_digits:
            strings = _cut_at(strings, _around_digits(strings.items, strings.bounds, rules))
        cut = pretokens_in(strings, rules) if rules else _cut_at(strings, np.unique(strings.bounds))
        numbers.append(tally.add(cut._replace(weights=chunks.pretokens.weights[cut.weights])))
        sources.append(cut.weights.copy())  # A view would keep a much larger array.
    if chunks.origins is None:
        return Counted(_unpadded(tally))
    number, origin = np.concatenate(numbers), chunks.origins[np.concatenate(sources)]
    origins = np.empty(len(tally), np.int64)
    origins[number] = origin  # Any one of a pre-token's origins, to compare the others with.
    origins[number[origins[number] != origin]] = SEVERAL
    return Counted(_unpadded(tally), origins)


def pretokens_in(strings: Sequences, rules: scanner.Rules) -> Sequences:
    """Cut strings into pre-tokens, in order. Each pre-token gets the weight of its string."""
    bounds, weights = np.empty((2, len(strings.items)), np.int64)
    found = scanner.cut_pretokens(strings, rules, bounds, weights)
    return Sequences(strings.items, bounds[: found + 1], weights[:found])


def normalized(strings: Sequences, normalize: str) -> Sequences:
    if normalize != "nfc":
        return strings
    flagged = np.empty(len(strings.weights), np.bool_)
    scanner.flag_unnormalized(strings.items, strings.bounds, scanner.composition_flags(), flagged)
    places, nfc = np.flatnonzero(flagged), normalizers.NFC().normalize_str
    texts = (
        b"".join(nfc(part).encode() for part in _parts_for_nfc(text.decode()))
        for text in texts_of(strings, places)
    )
    return spliced(strings, places, [np.frombuffer(text, np.uint8) for text in texts])


def _parts_for_nfc(text: str) -> Iterator[str]:
    """Cut a long text before characters that NFC neither changes nor joins to earlier ones.

    `tokenizers` needs dozens of times a text's size to normalise it.
    """
    flags, start = scanner.composition_flags(), 0
    while len(text) - start > _NFC_CHARACTERS:
        # A run of marks that is longer than this is refused as a pre-token anyway.
        limit = min(start + _NFC_CHARACTERS + MAX_PRETOKEN_BYTES, len(text))
        places = range(start + _NFC_CHARACTERS, limit)
        end = next((at for at in places if flags[ord(text[at])] in (0, scanner.JOINS_ON)), limit)
        yield text[start:end]
        start = end
    yield text[start:]


def parts_of(strings: Sequences) -> Iterator[Strings]:
    """Yield a few megabytes at a time, because Python's strings take many times the memory."""
    firsts = np.flatnonzero(np.diff(strings.bounds[:-1] // _PART_BYTES, prepend=-1)).tolist()
    for part in map(slice, firsts, [*firsts[1:], None]):
        yield Strings(texts_of(strings, part), strings.weights[part].tolist())


def characters_of(strings: Sequences) -> Sequences:
    """Decode UTF-8 strings into sequences of code points."""
    places, code_points = _characters(strings.items)
    bounds = np.searchsorted(places, strings.bounds)
    return Sequences(code_points.astype(np.int32), bounds, strings.weights)


class _Counts:
    """The counts of one thread. Chunks wait in a tally of their own until they are split."""

    def __init__(self, split: _Cut, by_document: bool) -> None:
        self._split, self._waiting, self.tally = split, Tally(), Tally()
        self._by_document = DocumentCounts() if by_document else None
        self._documents: list[Sequences] = []
        """The documents of the waiting chunks, as chunk numbers. The weights are their origins."""
        self._waiting_chunks = 0

    def add(self, chunks: Sequences, firsts: Int64s) -> None:
        """`firsts` has the index of each document's first chunk, and then the number of chunks."""
        numbers = self._waiting.add(chunks)
        if self._by_document:
            origins = origins_of(chunks.items, chunks.bounds[firsts])
            self._documents.append(Sequences(numbers, firsts, origins))
            self._waiting_chunks += len(numbers)
        if self._waiting.bytes > _MOST_CHUNK_BYTES or self._waiting_chunks > _MOST_WAITING_CHUNKS:
            self.split_waiting()

    def split_waiting(self) -> Self:
        chunks = self._waiting.counts()
        # Each pre-token inherits its chunk's weight, which here is the chunk's number.
        numbered = chunks._replace(weights=np.arange(len(chunks.weights)))
        text, bounds, chunk_of = self._split(numbered)
        numbers = self.tally.add(Sequences(text, bounds, chunks.weights[chunk_of]))
        if self._by_document:
            firsts = np.bincount(chunk_of + 1, minlength=len(chunks.bounds)).cumsum()
            by_chunk = Sequences(numbers, firsts, chunks.weights)
            for documents in self._documents:
                self._by_document.add(substitute(documents, by_chunk), self.tally.strings()[1])
        self._waiting.clear()
        self._documents, self._waiting_chunks = [], 0
        return self

    def join(self, other: "_Counts") -> None:
        numbers = self.tally.add(other.tally.counts())
        if self._by_document and other._by_document:
            self._by_document.join(other._by_document, numbers, len(self.tally))

    def result(self) -> Counted:
        pretokens = _unpadded(self.tally)
        if not (self._by_document and self._by_document.has_enough_text):
            return Counted(pretokens)
        counts, origins = self._by_document.result(len(self.tally))
        return Counted(pretokens._replace(weights=counts), origins)


def _count(
    batches: Iterable[Documents],
    cut: Callable[[Documents], tuple[Sequences, Int64s]],
    split: _Cut,
    threads: int | None,
    watch: Watch,
    by_document: bool,
) -> Counted:
    """Count what `split` makes of the chunks that `cut` makes of each batch."""
    threads = threads or available_cores()
    counts = [_Counts(split, by_document) for _ in range(threads)]
    # A stack, so that when reading is the bottleneck only a few tallies fill and need joining.
    idle = counts.copy()

    def count(batch: Documents) -> int:
        (chunks, firsts), own = cut(batch), idle.pop()
        try:
            before = own.tally.bytes
            own.add(chunks, firsts)
            return own.tally.bytes - before
        finally:
            idle.append(own)

    for held in accumulate(side_by_side(count, batches, threads, queued=_QUEUED_BATCHES)):
        watch(held)
    *others, last = side_by_side(_Counts.split_waiting, counts, threads)
    for other in others:
        last.join(other)
    return last.result()


def _unsplit(chunks: Sequences) -> Sequences:
    return chunks


def _unpadded(tally: Tally) -> Sequences:
    counts = tally.counts()
    return counts._replace(items=counts.items[:-PADDING])


def _cut_at(strings: Sequences, bounds: Int64s) -> Sequences:
    """Cut strings at `bounds`, which must include the strings' own bounds."""
    parts = np.diff(np.searchsorted(bounds, strings.bounds))
    return Sequences(strings.items, bounds, np.repeat(strings.weights, parts))


def _chunks(split: _Cut, batch: Documents, leading_blank: bool = False) -> tuple[Sequences, Int64s]:
    """Cut a batch into chunks. Overlong pre-tokens are refused here, while their place is known."""
    documents = batch.documents
    if leading_blank:
        documents = [b" " + document.removeprefix(b" ") for document in documents]
    strings = padded(documents)
    bounds = np.empty(len(strings.items) + len(strings.bounds), np.int64)
    found = scanner.cut_chunks(strings.items, strings.bounds, bounds)
    chunks = Sequences(strings.items, bounds[: found + 1], np.ones(found, np.int64))
    firsts = chunks.bounds.searchsorted(strings.bounds)
    if max(map(len, documents), default=0) * _MOST_GROWTH <= MAX_PRETOKEN_BYTES:
        return chunks, firsts
    long = np.flatnonzero(np.diff(chunks.bounds) * _MOST_GROWTH > MAX_PRETOKEN_BYTES)
    owners = firsts.searchsorted(long, "right") - 1
    for text, document in zip(texts_of(chunks, long), owners.tolist(), strict=True):
        _check_length(np.diff(split(padded([text])).bounds).max(), batch.place(document))
    return chunks, firsts


def _cut_by_regex(
    regex: pre_tokenizers.Split, pipeline: Pipeline, batch: Documents
) -> tuple[Sequences, Int64s]:
    """An arbitrary expression may look across any space, so its pre-tokens are the chunks."""
    for index, document in enumerate(batch.documents):
        if len(document) > MAX_REGEX_DOCUMENT_BYTES:
            raise InputError(
                f"{batch.place(index)} is longer than {MAX_REGEX_DOCUMENT_BYTES // 10**6} MB, the "
                "limit for one document with a custom pre-tokenizer. Break the document into lines."
            )
    documents = []
    for index, text in enumerate(texts_of(normalized(padded(batch.documents), pipeline.normalize))):
        with explaining_panics(where=partial(batch.place, index)):
            documents.append([piece.encode() for piece, _ in regex.pre_tokenize_str(text.decode())])
        if len(text) > MAX_PRETOKEN_BYTES:
            _check_length(max(map(len, documents[-1])), batch.place(index))
    return padded(list(chain.from_iterable(documents))), bounds_of(documents)


def _check_length(length: int, place: str) -> None:
    if length > MAX_PRETOKEN_BYTES:
        raise InputError(
            f"{place} runs for {length:,} bytes without a place to split, and the limit for one "
            f"pre-token is {MAX_PRETOKEN_BYTES:,}. Remove that document or break it into lines."
        )


def _around_digits(text: Bytes, starts: Int64s, rules: scanner.Rules) -> Int64s:
    """Return `starts` and both ends of every digit. The text must be padded."""
    places, code_points = _characters(text)
    digits = np.flatnonzero(rules.classes[code_points] & scanner.NUMBER)
    return np.unique(np.r_[starts, places[digits], places[digits + 1]])


def _characters(text: Bytes) -> tuple[NDArray[np.intp], NDArray[np.uint32]]:
    """Return the offset and the code point of each character."""
    code_points = np.frombuffer(text.tobytes().decode().encode("utf-32-le"), np.dtype("<u4"))
    return np.flatnonzero(text & 0xC0 != 0x80), code_points
