"""Documents to distinct pre-tokens with counts, as the saved tokenizer would cut them.

Where the split is slow or not yet known, chunks are counted first. A chunk ends before a blank that
follows anything but whitespace. Every usual split cuts there too, and decides the rest within the
chunk, so it need see each distinct chunk only once.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from queue import LifoQueue
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from tokenizers import Regex, normalizers, pre_tokenizers

from montok.learning.counts import scanner
from montok.learning.counts.tally import PADDING, Tally
from montok.learning.sequences import Bytes, Int64s, Sequences, bounds_of
from montok.pipeline import Pipeline
from montok.runtime.workers import available_cores, side_by_side
from montok.text.backtracking import explaining_panics
from montok.text.splits import Split
from montok_manifests.errors import InputError

MAX_PRETOKEN_BYTES = 10**6
"""Beyond this a "word" is not language, and BPE would learn megabyte-long tokens from it."""
MAX_REGEX_DOCUMENT_BYTES = 10**7
"""`tokenizers` needs about a hundred times a document's size to split it."""

_PART_BYTES = 1 << 21

_Prepare = Callable[[Sequence[bytes]], list[bytes]]
"""Gives documents as the split meets them."""


class Documents(Protocol):
    @property
    def documents(self) -> Sequence[bytes]:
        """Valid UTF-8."""

    def place(self, index: int) -> str:
        """Where a document came from, for an error message."""


class Strings(NamedTuple):
    """Weighted strings of UTF-8, in the form that Python code takes."""

    texts: Sequence[bytes]
    weights: Sequence[int]


def count_pretokens(
    batches: Iterable[Documents], pipeline: Pipeline, threads: int | None = None
) -> Sequences:
    """Count on `threads` threads (default: all cores) while this one reads.

    The order of the result depends on scheduling; its content does not.
    """
    normalize = normalizer_of(pipeline)
    if split := pipeline.split:
        return _count(batches, partial(_cut_by_kernel, scanner.rules_of(split), normalize), threads)
    regex = pre_tokenizers.Split(Regex(pipeline.pattern), "isolated")
    return _count(batches, partial(_cut_by_regex, regex, normalize), threads)


def count_chunks(
    batches: Iterable[Documents], leading_blank: bool = False, threads: int | None = None
) -> Sequences:
    """With `leading_blank`, each document begins with one, as some tokenizers make it."""
    prepare: _Prepare = _with_leading_blanks if leading_blank else list
    return _count(batches, partial(_cut_by_kernel, None, prepare), threads)


def count_strings(
    parts: Iterable[Strings], split: Split | None = None, lone_digits: bool = False
) -> Sequences:
    """The distinct pre-tokens under `split`, or without one the distinct strings.

    With `lone_digits`, each digit is set apart before the split runs.
    """
    rules, tally = scanner.rules_of(split) if split else None, Tally()
    for texts, weights in parts:
        text, starts = joined(texts), bounds_of(texts)
        if rules:
            cuts = _around_digits(text, starts, rules) if lone_digits else starts
            bounds = _scan(text, cuts, rules)
        else:
            bounds = np.unique(starts)
        owners = np.searchsorted(starts, bounds[:-1], "right") - 1
        tally.add(Sequences(text, bounds, np.array(weights, np.int64)[owners]))
    return _unpadded(tally)


def parts_of(strings: Sequences) -> Iterator[Strings]:
    """A few megabytes at a time, as Python's strings take many times the memory."""
    items, bounds, weights = strings
    firsts = np.flatnonzero(np.diff(bounds[:-1] // _PART_BYTES, prepend=-1)).tolist()
    for first, last in pairwise([*firsts, len(weights)]):
        text = items[bounds[first] : bounds[last]].tobytes()
        places = pairwise((bounds[first : last + 1] - bounds[first]).tolist())
        yield Strings([text[start:end] for start, end in places], weights[first:last].tolist())


def characters_of(strings: Sequences) -> Sequences:
    """Strings of UTF-8 as sequences of code points."""
    places, code_points = _characters(strings.items)
    bounds = np.searchsorted(places, strings.bounds)
    return Sequences(code_points.astype(np.int32), bounds, strings.weights)


def joined(strings: Sequence[bytes]) -> Bytes:
    """End to end, with the padding that a `Tally` needs."""
    # Writable, like a tally's own text: numba would compile twice for a read-only twin.
    return np.frombuffer(bytearray().join([*strings, bytes(PADDING)]), np.uint8)


def normalizer_of(pipeline: Pipeline) -> _Prepare:
    return partial(_nfc, scanner.composition_flags()) if pipeline.normalize == "nfc" else list


def _nfc(flags: NDArray[np.uint16], documents: Sequence[bytes]) -> list[bytes]:
    flagged = np.empty(len(documents), np.bool_)
    scanner.flag_unnormalized(joined(documents), bounds_of(documents), flags, flagged)
    normalized, nfc = list(documents), normalizers.NFC()
    for i in np.flatnonzero(flagged).tolist():
        normalized[i] = nfc.normalize_str(documents[i].decode()).encode()
    return normalized


def _with_leading_blanks(documents: Sequence[bytes]) -> list[bytes]:
    return [b" " + document.removeprefix(b" ") for document in documents]


def _count(
    batches: Iterable[Documents], cut: Callable[[Documents], Sequences], threads: int | None
) -> Sequences:
    """Count the padded strings that `cut` makes of each batch."""
    threads = threads or available_cores()
    tallies = [Tally() for _ in range(threads)]
    # Last in, first out: when reading is the slower side, few tallies fill and few need joining.
    idle: LifoQueue[Tally] = LifoQueue()
    for tally in tallies:
        idle.put(tally)

    def count(batch: Documents) -> None:
        strings = cut(batch)
        tally = idle.get()
        try:
            tally.add(strings)
        finally:
            idle.put(tally)

    for _ in side_by_side(count, batches, threads, queued=threads):
        pass
    for tally in tallies[:-1]:
        tallies[-1].add(tally.counts())
    return _unpadded(tallies[-1])


def _unpadded(tally: Tally) -> Sequences:
    counts = tally.counts()
    return counts._replace(items=counts.items[:-PADDING])


def _cut_by_kernel(rules: scanner.Rules | None, prepare: _Prepare, batch: Documents) -> Sequences:
    documents = prepare(batch.documents)
    text, starts = joined(documents), bounds_of(documents)
    bounds = _scan(text, starts, rules)
    if np.diff(starts).max(initial=0) > MAX_PRETOKEN_BYTES:
        lengths = np.diff(bounds)
        longest = lengths.argmax()
        document = int(np.searchsorted(starts, bounds[longest], "right")) - 1
        _check_length(lengths[longest], batch.place(document))
    return Sequences(text, bounds, np.ones(len(bounds) - 1, np.int64))


def _scan(text: Bytes, starts: Int64s, rules: scanner.Rules | None) -> Int64s:
    """The bounds of the pre-tokens, or without `rules` those of the chunks."""
    bounds = np.empty(len(text), np.int64)
    if rules:
        return bounds[: scanner.cut_pretokens(text, starts, rules, bounds) + 1]
    return bounds[: scanner.cut_chunks(text, starts, bounds) + 1]


def _cut_by_regex(regex: pre_tokenizers.Split, normalize: _Prepare, batch: Documents) -> Sequences:
    for index, document in enumerate(batch.documents):
        if len(document) > MAX_REGEX_DOCUMENT_BYTES:
            raise InputError(
                f"{batch.place(index)} is longer than {MAX_REGEX_DOCUMENT_BYTES // 10**6} MB, the "
                "limit for one document under a custom pre-tokenizer. Break it into lines."
            )
    documents = normalize(batch.documents)

    def place_of(document: bytes) -> str:
        return batch.place(documents.index(document))

    # Nothing smaller than a document is a safe chunk for an arbitrary expression.
    counts: Counter[str] = Counter()
    for document, repeats in Counter(documents).items():
        with explaining_panics(where=partial(place_of, document)):
            pieces = [piece for piece, _ in regex.pre_tokenize_str(document.decode())]
        if len(document) > MAX_PRETOKEN_BYTES:
            longest = max(len(piece.encode()) for piece in pieces)
            _check_length(longest, place_of(document))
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


def _around_digits(text: Bytes, starts: Int64s, rules: scanner.Rules) -> Int64s:
    """`starts`, and both ends of each digit. The padding gives the last one an end."""
    places, code_points = _characters(text)
    digits = np.flatnonzero(rules.classes[code_points] & scanner.NUMBER)
    return np.sort(np.r_[starts, places[digits], places[digits + 1]])


def _characters(text: Bytes) -> tuple[NDArray[np.intp], NDArray[np.uint32]]:
    """Where each character starts, and its code point."""
    code_points = np.frombuffer(text.tobytes().decode().encode("utf-32-le"), np.dtype("<u4"))
    return np.flatnonzero(text & 0xC0 != 0x80), code_points
