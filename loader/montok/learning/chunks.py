"""Count text before its split is known, and cut the distinct chunks into pre-tokens later.

A chunk ends before a blank that follows anything but whitespace. Every usual split cuts there too,
and decides the rest within the chunk, so a slow split need see each distinct chunk only once.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from montok.learning.compiled import kernel, step
from montok.learning.counting import Documents, count_cuts, joined, strings_of
from montok.learning.scanning import cut_pretokens, rules_of
from montok.learning.sequences import Bytes, Int64s, Sequences, bounds_of
from montok.learning.tally import PADDING, Tally
from montok.learning.unicode_tables import NUMBER
from montok.pipeline import Split

_BLANK = ord(" ")
# How wider whitespace begins. This takes in some punctuation, which only makes a chunk longer.
_TWO_BYTE_SPACE = 0xC2
_THREE_BYTE_SPACES = (0xE19A, 0xE280, 0xE281, 0xE380)
_PART_BYTES = 1 << 21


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
