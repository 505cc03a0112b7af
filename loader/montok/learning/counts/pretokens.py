"""Documents to distinct pre-tokens with counts, as the saved tokenizer would cut them."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from queue import LifoQueue
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from tokenizers import Regex, normalizers, pre_tokenizers

from montok.learning.counts.scanner import (
    NUMBER,
    Rules,
    composition_flags,
    cut_pretokens,
    flag_unnormalized,
    rules_of,
)
from montok.learning.counts.tally import PADDING, Tally
from montok.learning.jit import kernel, step
from montok.learning.sequences import Bytes, Int64s, Sequences, bounds_of
from montok.pipeline import Pipeline
from montok.runtime.workers import available_cores
from montok.text.splits import SPLITS, Split
from montok_manifests.errors import InputError

MAX_PRETOKEN_BYTES = 10**6
"""Beyond this a "word" is not language, and BPE would learn megabyte-long tokens from it."""
MAX_REGEX_DOCUMENT_BYTES = 10**7
"""`tokenizers` needs about a hundred times a document's size to split it."""

_Normalize = Callable[[Sequence[bytes]], list[bytes]]

_BLANK = ord(" ")
# How wider whitespace begins. This takes in some punctuation, which only makes a chunk longer.
_TWO_BYTE_SPACE = 0xC2
_THREE_BYTE_SPACES = (0xE19A, 0xE280, 0xE281, 0xE380)
_PART_BYTES = 1 << 21


class Documents(Protocol):
    @property
    def documents(self) -> Sequence[bytes]:
        """Valid UTF-8."""

    def place(self, index: int) -> str:
        """Where a document came from, for an error message."""


def count_pretokens(
    batches: Iterable[Documents], pipeline: Pipeline, threads: int | None = None
) -> Sequences:
    """Count on `threads` threads (default: all cores) while this one reads.

    The order of the result depends on scheduling; its content does not.
    """
    return count_cuts(batches, _cutter(pipeline), threads)


def count_cuts(
    batches: Iterable[Documents], cut: Callable[[Documents], Sequences], threads: int | None = None
) -> Sequences:
    """Count the padded strings that `cut` makes of each batch."""
    threads = threads or available_cores()
    tallies = [Tally() for _ in range(threads)]
    # Last in, first out: when reading is the slower side, few tallies fill and few need joining.
    idle: LifoQueue[Tally] = LifoQueue()
    for tally in tallies:
        idle.put(tally)

    def count(batch: Documents) -> None:
        pretokens = cut(batch)
        tally = idle.get()
        try:
            tally.add(pretokens)
        finally:
            idle.put(tally)

    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[None]] = deque()
        for batch in batches:
            pending.append(pool.submit(count, batch))
            if len(pending) > 2 * threads:  # Reading must not run ahead and fill the memory.
                pending.popleft().result()
        for future in pending:
            future.result()

    for tally in tallies[:-1]:
        tallies[-1].add(tally.counts())
    text, bounds, weights = tallies[-1].counts()
    return Sequences(text[:-PADDING], bounds, weights)


def normalizer_of(pipeline: Pipeline) -> _Normalize:
    return partial(_nfc, composition_flags()) if pipeline.normalize == "nfc" else list


def _cutter(pipeline: Pipeline) -> Callable[[Documents], Sequences]:
    normalize = normalizer_of(pipeline)
    if split := SPLITS.get(pipeline.pretokenizer):
        return partial(_cut_compiled, rules_of(split), normalize)
    regex = pre_tokenizers.Split(Regex(pipeline.pattern), "isolated")
    return partial(_cut_by_regex, regex, normalize)


def _nfc(flags: NDArray[np.uint16], documents: Sequence[bytes]) -> list[bytes]:
    flagged = np.empty(len(documents), np.bool_)
    flag_unnormalized(joined(documents), bounds_of(documents), flags, flagged)
    normalized, nfc = list(documents), normalizers.NFC()
    for i in np.flatnonzero(flagged).tolist():
        normalized[i] = nfc.normalize_str(documents[i].decode()).encode()
    return normalized


def _cut_compiled(rules: Rules, normalize: _Normalize, batch: Documents) -> Sequences:
    documents = normalize(batch.documents)
    text, starts = joined(documents), bounds_of(documents)
    bounds = np.empty(len(text), np.int64)
    found = cut_pretokens(text, starts, rules, bounds)
    return strings_of(batch, text, starts, bounds[: found + 1])


def strings_of(batch: Documents, text: Bytes, starts: Int64s, bounds: Int64s) -> Sequences:
    """The strings between `bounds` in the documents that begin at `starts`, if none is too long."""
    if np.diff(starts).max(initial=0) > MAX_PRETOKEN_BYTES:
        lengths = np.diff(bounds)
        longest = lengths.argmax()
        document = int(np.searchsorted(starts, bounds[longest], "right")) - 1
        _check_length(lengths[longest], batch.place(document))
    return Sequences(text, bounds, np.ones(len(bounds) - 1, np.int64))


def _cut_by_regex(
    regex: pre_tokenizers.Split, normalize: _Normalize, batch: Documents
) -> Sequences:
    for index, document in enumerate(batch.documents):
        if len(document) > MAX_REGEX_DOCUMENT_BYTES:
            raise InputError(
                f"{batch.place(index)} is longer than {MAX_REGEX_DOCUMENT_BYTES // 10**6} MB, the "
                "limit for one document under a custom pre-tokenizer. Break it into lines."
            )
    documents = normalize(batch.documents)
    # Nothing smaller than a document is a safe chunk for an arbitrary expression.
    counts: Counter[str] = Counter()
    for document, repeats in Counter(documents).items():
        pieces = [piece for piece, _ in regex.pre_tokenize_str(document.decode())]
        if len(document) > MAX_PRETOKEN_BYTES:
            longest = max(len(piece.encode()) for piece in pieces)
            _check_length(longest, batch.place(documents.index(document)))
        counts.update(pieces * repeats)
    pretokens = [piece.encode() for piece in counts]
    weights = np.fromiter(counts.values(), np.int64)
    return Sequences(joined(pretokens), bounds_of(pretokens), weights)


def _check_length(length: int, place: str) -> None:
    if length > MAX_PRETOKEN_BYTES:
        raise InputError(
            f"{place} runs for {length:,} bytes without a place to split, and the limit for one "
            f"pre-token is {MAX_PRETOKEN_BYTES:,}. Remove that document or break it into lines."
        )


def joined(strings: Sequence[bytes]) -> Bytes:
    # Writable, like a tally's own text: numba would compile twice for a read-only twin.
    return np.frombuffer(bytearray().join([*strings, bytes(PADDING)]), np.uint8)


class Strings(NamedTuple):
    """Weighted strings of UTF-8, in the form that Python code takes."""

    texts: Sequence[bytes]
    weights: Sequence[int]


def count_chunks(
    batches: Iterable[Documents], leading_blank: bool = False, threads: int | None = None
) -> Sequences:
    """With `leading_blank`, each document begins with one, as some tokenizers make it."""
    return count_cuts(batches, partial(_cut, leading_blank), threads)


def _cut(leading_blank: bool, batch: Documents) -> Sequences:
    documents = batch.documents
    if leading_blank:
        documents = [b" " + document.removeprefix(b" ") for document in documents]
    text, starts = joined(documents), bounds_of(documents)
    bounds = np.empty(len(text), np.int64)
    return strings_of(batch, text, starts, bounds[: _cut_chunks(text, starts, bounds) + 1])


@kernel
def _cut_chunks(text: Bytes, documents: Int64s, bounds: Int64s) -> int:
    found = bounds[0] = 0
    for i in range(len(documents) - 1):
        for at in range(documents[i] + 1, documents[i + 1]):
            if text[np.uint64(at)] == _BLANK and not _may_follow_space(text, at):
                found += 1
                bounds[found] = at
        found += 1
        bounds[found] = documents[i + 1]
    return found


@step
def _may_follow_space(text: Bytes, at: int) -> bool:
    if text[at - 1] < 0x80:
        return bool(text[at - 1] <= _BLANK)
    return bool(
        text[at - 2] == _TWO_BYTE_SPACE or text[at - 3] << 8 | text[at - 2] in _THREE_BYTE_SPACES
    )


def parts_of(strings: Sequences) -> Iterator[Strings]:
    """A few megabytes at a time, as Python's strings take many times the memory."""
    items, bounds, weights = strings
    firsts = np.flatnonzero(np.diff(bounds[:-1] // _PART_BYTES, prepend=-1)).tolist()
    for first, last in pairwise([*firsts, len(weights)]):
        text = items[bounds[first] : bounds[last]].tobytes()
        places = pairwise((bounds[first : last + 1] - bounds[first]).tolist())
        yield Strings([text[start:end] for start, end in places], weights[first:last].tolist())


def count_strings(
    parts: Iterable[Strings], split: Split | None = None, lone_digits: bool = False
) -> Sequences:
    """The distinct pre-tokens under `split`, or without one the distinct strings.

    With `lone_digits`, each digit is set apart before the split runs.
    """
    tally = Tally()
    for texts, weights in parts:
        text, starts = joined(texts), bounds_of(texts)
        bounds = _cut_strings(text, starts, split, lone_digits) if split else np.unique(starts)
        owners = np.searchsorted(starts, bounds[:-1], "right") - 1
        tally.add(Sequences(text, bounds, np.array(weights, np.int64)[owners]))
    counts = tally.counts()
    return counts._replace(items=counts.items[:-PADDING])


def _cut_strings(text: Bytes, starts: Int64s, split: Split, lone_digits: bool) -> Int64s:
    rules = rules_of(split)
    if lone_digits:
        places = np.flatnonzero(text & 0xC0 != 0x80)
        digits = np.flatnonzero(rules.classes[code_points(text)] & NUMBER)
        starts = np.sort(np.r_[starts, places[digits], places[digits + 1]])
    bounds = np.empty(len(text), np.int64)
    return bounds[: cut_pretokens(text, starts, rules, bounds) + 1]


def code_points(text: Bytes) -> np.ndarray[tuple[int], np.dtype[np.uint32]]:
    return np.frombuffer(text.tobytes().decode().encode("utf-32-le"), np.dtype("<u4"))


def characters_of(strings: Sequences) -> Sequences:
    """Strings of UTF-8 as sequences of code points."""
    places = np.flatnonzero(strings.items & 0xC0 != 0x80)
    bounds = np.searchsorted(places, strings.bounds)
    return Sequences(code_points(strings.items).astype(np.int32), bounds, strings.weights)
