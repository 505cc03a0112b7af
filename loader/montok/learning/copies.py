"""Find the documents that copy an earlier one, perhaps with another date or number.

Only letters are compared, and not digits, punctuation or white space. A date has letters too, in
any language and order, but they are always near its numbers. So each document has two hashes, and
is a copy if either was seen before:

- One leaves out the three words on each side of a number. It finds a page with another date.
- One leaves out only the words between two close numbers. It finds a page with a date added.
"""

import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from montok.learning.counts.pretokens import Documents
from montok.learning.counts.scanner import decode
from montok.learning.jit import MIX, kernel, step
from montok.learning.sequences import bounds_of
from montok.runtime.workers import side_by_side

D = TypeVar("D", bound=Documents)

MIN_LETTER_BYTES = 32
"""A document with fewer bytes of letters, such as a sum or a line of code, is never a copy."""

_TABLE_SIZE, _BUCKET = 1 << 23, 16
"""32 MB of hashes, of which a document has one or two. Later ones displace earlier ones."""
_AMPLE_BYTES = 128
"""A hash must cover half of a document's letters, or else this many bytes of them."""
_DATE_WORDS = 3
"""How far a date reaches from its numbers, as in `Monday the 4th of March`."""
_OTHER, _LETTER, _DIGIT = range(3)
_HYPHEN = ord("-")

_Hash = tuple[int, int]
"""A rolling hash of letters, and how many bytes they have."""


def marking_copies(batches: Iterable[D]) -> Iterator[tuple[D, list[bool]]]:
    """Flag the documents that copy an earlier one, on one thread, while this one reads on."""
    table = np.zeros(_TABLE_SIZE, np.uint32)

    def mark(batch: D) -> tuple[D, list[bool]]:
        text = np.frombuffer(b"".join(batch.documents), np.uint8)
        is_copy = np.zeros(len(batch.documents), np.bool_)
        _mark_copies(text, bounds_of(batch.documents)[1:], _classes(), table, is_copy)
        return batch, is_copy.tolist()

    return side_by_side(mark, batches, 1)


@cache
def _classes() -> NDArray[np.uint8]:
    """The class of each character of Unicode's Basic Multilingual Plane."""
    categories = np.array(list(map(unicodedata.category, map(chr, range(1 << 16)))))
    # An unassigned character counts as a letter, so that Python's version hardly matters.
    is_letter = np.isin(categories.astype("U1"), ["L", "M"]) | np.isin(categories, ["Cn", "Co"])
    return np.select([categories == "Nd", is_letter], [_DIGIT, _LETTER], _OTHER).astype(np.uint8)


@kernel
def _mark_copies(
    text: NDArray[np.uint8],
    ends: NDArray[np.int64],
    classes: NDArray[np.uint8],
    table: NDArray[np.uint32],
    is_copy: NDArray[np.bool_],
) -> None:
    start = 0
    for index in range(len(ends)):
        whole, most, far = _hashes(text[start : ends[index]], classes)
        # In a table most words are near numbers, and the few others do not identify it.
        enough = max(MIN_LETTER_BYTES, min(whole[1] // 2, _AMPLE_BYTES))
        most = most if most[1] >= enough else whole
        is_copy[index] = most[1] >= enough and _seen_before(table, most[0])
        if enough <= far[1] < most[1]:
            is_copy[index] |= _seen_before(table, far[0])
        start = ends[index]


@step
def _hashes(text: NDArray[np.uint8], classes: NDArray[np.uint8]) -> tuple[_Hash, _Hash, _Hash]:
    """Hash all the letters, those not between close numbers, and those far from any number.

    To leave out words that it has already covered, a hash is set back to an earlier value.
    """
    whole = most = most_at_number = far = (0, 0)
    far_before_words = (far, far, far)  # Before each of the last `_DATE_WORDS` words.
    at, in_word, words_since_number = 0, False, _DATE_WORDS + 1
    while at < len(text):
        start, letters, shift = at, 0, 1
        kind, character, length = _classify(text, at, classes)
        while kind == _LETTER:
            letters, shift, at = (letters + character) * MIX, shift * MIX, at + length
            kind, character, length = _classify(text, at, classes)
        if at > start:
            if not in_word:
                far_before_words = (far_before_words[1], far_before_words[2], far)
                words_since_number += 1
            run, in_word = (letters, at - start), True
            whole, most = _with(whole, run, shift), _with(most, run, shift)
            if words_since_number > _DATE_WORDS:
                far = _with(far, run, shift)
        if kind == _DIGIT:
            most = most_at_number = most_at_number if words_since_number <= _DATE_WORDS else most
            far = far_before_words[0]
            far_before_words, words_since_number = (far, far, far), 0
        # With its hyphen, `segunda-feira` is one word, as `sábado` is.
        in_word = in_word and character == _HYPHEN
        at += length
    return whole, most, far


@step
def _with(hash: _Hash, run: _Hash, shift: int) -> _Hash:
    """Append a run of letters to a hash. `shift` is `MIX` to the power of their number."""
    return hash[0] * shift + run[0], hash[1] + run[1]


@step
def _classify(text: NDArray[np.uint8], at: int, classes: NDArray[np.uint8]) -> tuple[int, int, int]:
    """The class, code point and length in bytes of the UTF-8 character at `at`."""
    if at >= len(text):
        return _OTHER, 0, 1
    point, after = decode(text, at)
    return classes[np.uint64(point)] if point < len(classes) else _LETTER, point, after - at


@step
def _seen_before(table: NDArray[np.uint32], hash: int) -> bool:
    """Look a hash up and add it. Its top 23 bits choose a bucket, which stores 32 other bits."""
    hash = (hash ^ hash >> 32) * MIX
    bucket = (hash >> 41) & (len(table) - _BUCKET)
    tag = (hash >> 8) & 0xFFFFFFFF or 1
    for slot in range(bucket, bucket + _BUCKET):
        if table[slot] == tag:
            return True
        if table[slot] == 0:
            table[slot] = tag
            return False
    table[bucket + tag % _BUCKET] = tag
    return False
