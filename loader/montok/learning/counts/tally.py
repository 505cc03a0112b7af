"""A growing hash table that counts byte strings."""

from typing import NamedTuple

import numpy as np

from montok.learning.jit import MIX, kernel, load_eight_bytes, prefetch, step
from montok.learning.sequences import PADDING, Bytes, Int32s, Int64s, Sequences, grown

# The columns of a row. A string of up to 15 bytes fits HEAD and TAIL whole, length included, so
# most look-ups need not read its text. A longer string has a negative hash as its TAIL.
_HEAD, _TAIL, _COUNT = range(3)
_SHORT = 15
_BLOCK = 128
"""Strings are looked up in blocks, so that the processor waits for many cache misses at once."""
_NUMBER = 0xFFFFFFFF


class _Table(NamedTuple):
    """Strings are numbered as they appear, so the frequent ones lie together in the cache."""

    slots: Int64s
    """A hash table of `hash << 32 | number + 1`, with open addressing. At most half full."""
    rows: Int64s
    text: Bytes
    bounds: Int64s


class Tally:
    """Counts byte strings. It is not thread-safe, so each thread has its own."""

    def __init__(self) -> None:
        slots, bounds = np.zeros(1 << 14, np.int64), np.zeros(1, np.int64)
        self._table = _Table(slots, np.empty((0, 3), np.int64), np.zeros(PADDING, np.uint8), bounds)
        self._distinct = 0

    def add(self, strings: Sequences) -> Int32s:
        """Count non-empty strings, whose `items` must end with `PADDING`.

        Returns each string's number, which is its index in the result of `counts`.
        """
        done, keys = 0, np.empty((_BLOCK, 3), np.int64)
        numbers = np.empty(len(strings.weights), np.int32)
        while True:
            done, self._distinct = _add(self._table, self._distinct, strings, done, keys, numbers)
            if done == len(strings.weights):
                return numbers
            self._grow(int(strings.bounds[done + 1] - strings.bounds[done]))

    def clear(self) -> None:
        """Forget the strings, and reuse their memory. This overwrites the results of `counts`."""
        self._table.slots[:], self._distinct = 0, 0

    def __len__(self) -> int:
        return self._distinct

    @property
    def bytes(self) -> int:
        """The total length of the distinct strings."""
        return int(self._table.bounds[self._distinct])

    def strings(self) -> tuple[Bytes, Int64s]:
        """Return the distinct strings, padded and in order of appearance, and their bounds."""
        bounds = self._table.bounds[: self._distinct + 1]
        return self._table.text[: bounds[-1] + PADDING], bounds

    def counts(self) -> Sequences:
        """Return the distinct strings with their counts."""
        return Sequences(*self.strings(), self._table.rows[: self._distinct, _COUNT].copy())

    def _grow(self, next_length: int) -> None:
        (slots, rows, text, bounds), distinct = self._table, self._distinct
        if 2 * distinct == len(slots):
            # With `np.zeros`, a page that is read before it is written would fault twice.
            _rehash(self._table.slots, slots := np.full(2 * len(slots), 0, np.int64))
        text = grown(text, self.bytes + next_length + PADDING)
        self._table = _Table(slots, grown(rows, distinct + 1), text, grown(bounds, distinct + 2))


@kernel
def _add(
    table: _Table, distinct: int, strings: Sequences, first: int, keys: Int64s, numbers: Int32s
) -> tuple[int, int]:
    """Count strings from index `first` until the table is full.

    Returns the index of the first string that was not counted, and the number of distinct strings.
    """
    (text, bounds, weights), (slots, rows, _, _) = strings, table
    room = min(len(slots) // 2, len(rows), len(table.bounds) - 1)
    for block in range(first, len(weights), _BLOCK):
        size = min(_BLOCK, len(weights) - block)
        for j in range(size):
            start, end = bounds[np.uint64(block + j)], bounds[np.uint64(block + j + 1)]
            head, tail = _key(text, start, end - start)
            mixed = head * MIX + tail
            hash = (mixed ^ mixed >> 32) * MIX & ~_NUMBER
            keys[j, 0], keys[j, 1], keys[j, 2] = head, tail, hash
            prefetch(slots, _home(slots, hash))
        for j in range(size):
            prefetch(rows, 3 * (slots[_home(slots, keys[j, 2])] & _NUMBER) - 2)
        for j in range(size):
            i, head, tail, hash = np.uint64(block + j), keys[j, 0], keys[j, 1], keys[j, 2]
            slot = _home(slots, hash)
            number = np.uint32(slots[slot] - 1)
            while slots[slot] and not (
                slots[slot] & ~_NUMBER == hash
                and (rows[number, _HEAD] ^ head) | (rows[number, _TAIL] ^ tail) == 0
                and (tail >= 0 or _holds(table, number, text, bounds[i], bounds[1:][i] - bounds[i]))
            ):
                slot = np.uint64(np.int64(slot) + 1 & len(slots) - 1)
                number = np.uint32(slots[slot] - 1)
            if not slots[slot]:
                start, length, used = bounds[i], bounds[1:][i] - bounds[i], table.bounds[distinct]
                if distinct == room or used + length + PADDING > len(table.text):
                    return block + j, distinct
                for offset in range(length):
                    table.text[np.uint64(used + offset)] = text[np.uint64(start + offset)]
                number, distinct = np.uint32(distinct), distinct + 1
                rows[number, _HEAD], rows[number, _TAIL], rows[number, _COUNT] = head, tail, 0
                slots[slot], table.bounds[distinct] = hash | distinct, used + length
            rows[number, _COUNT] += weights[i]
            numbers[i] = number
    return len(weights), distinct


@step
def _key(text: Bytes, start: int, length: int) -> tuple[int, int]:
    """Return the HEAD and the TAIL of a string."""
    head = _up_to_eight(text, start, length)
    if length <= _SHORT:
        return head, _up_to_eight(text, start + 8, max(length - 8, 0)) | length << 56
    return head, hash_of(text, start + 8, length - 8) | -1 << 63


@step
def hash_of(text: Bytes, start: int, length: int) -> int:
    digest = length * MIX
    for offset in range(0, length, 8):
        digest = (digest ^ _up_to_eight(text, start + offset, length - offset)) * MIX
        digest ^= digest >> 29
    return digest


@step
def _up_to_eight(text: Bytes, start: int, length: int) -> int:
    bits = 4 * min(length, 8)  # Shifted twice, because one shift by 64 bits is undefined.
    return load_eight_bytes(text, start) & ~(-1 << bits << bits)


@step
def _holds(table: _Table, number: np.uint32, text: Bytes, start: int, length: int) -> bool:
    stored = table.bounds[number]
    if table.bounds[number + 1] - stored != length:
        return False
    differs = 0
    for offset in range(8, length, 8):
        ours = _up_to_eight(table.text, stored + offset, length - offset)
        differs |= ours ^ _up_to_eight(text, start + offset, length - offset)
    return differs == 0


@step
def _home(slots: Int64s, entry: int) -> np.uint64:
    return np.uint64(entry >> 32 & len(slots) - 1)


@kernel
def _rehash(old: Int64s, new: Int64s) -> None:
    for entry in old:
        slot = np.int64(_home(new, entry))
        while entry and new[slot]:
            slot = (slot + 1) & (len(new) - 1)
        new[slot] |= entry
