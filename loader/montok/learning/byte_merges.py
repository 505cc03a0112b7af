"""Make the first merges of a large text by scanning it, without an index.

The first few hundred merges remove most of the slots: five in six, for Thai. An index takes 18
bytes a slot and a scan takes two, so scanning first lowers the peak memory.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from montok.learning.characters import keeps_characters_whole, note_characters
from montok.learning.jit import LANES, kernel, lowest_bit, matches
from montok.learning.merge_kernels import Slots, compacted
from montok.learning.sequences import Int32s, Int64s
from montok.runtime.progress import Progress
from montok.runtime.workers import side_by_side

T = TypeVar("T")

BOUNDARY = 1023
"""During the scans, a byte is its own id and new tokens are numbered from 256 up to this id."""
FEWEST_SLOTS = 4_000_000
"""For a text with fewer slots, an index is small and quick enough."""

_BYTES = 256
_SLOTS_PER_PLACE = 1000
"""Scanning this many slots costs about as much as indexing and merging one occurrence."""
_RECENT = 32
_FORBIDDEN = -(2**62)
_LEFT, _RIGHT = range(2)


def merge_by_scans(
    parts: list[Slots],
    byte_ids: Int32s,
    merges: Int64s,
    minimum: int,
    characters: Int32s,
    progress: Progress,
) -> tuple[int, Int32s]:
    """Fill rows of `merges` while scans are quicker than an index, with one thread for each part.

    Returns the number of rows filled, and the real id of each id that `parts` now hold.
    """
    ids = np.zeros(BOUNDARY + 1, np.int32)
    ids[:_BYTES] = byte_ids
    counts = np.sum(_each(_count, parts), axis=0)
    _forbid(counts, characters, ids, np.arange(_BYTES), np.arange(_BYTES))
    recent: deque[int] = deque(maxlen=_RECENT)
    done = holes = 0
    for new in range(_BYTES, BOUNDARY)[: len(merges)]:
        slots = sum(len(part.ids) for part in parts)
        pays = len(recent) < _RECENT or sum(recent) * _SLOTS_PER_PLACE > _RECENT * slots
        known = counts[:new, :new]
        if slots < FEWEST_SLOTS or not pays or (best := known.max()) < minimum:
            break
        progress("Merging", done, len(merges))
        left, right = min(np.argwhere(known == best).tolist(), key=lambda pair: ids[pair].tolist())
        merges[done, :2], ids[new] = ids[[left, right]], merges[done, 2]
        recent.append(_merge(parts, counts, left, right, new))
        note_characters(characters, *merges[done])
        _forbid(counts, characters, ids, np.arange(new + 1), np.array([new]))
        _forbid(counts, characters, ids, np.array([new]), np.arange(new + 1))
        done, holes = done + 1, holes + recent[-1]
        if 4 * holes > slots:
            parts[:], holes = _each(compacted, parts), 0
    parts[:] = _each(compacted, parts)
    return done, ids


def apply_by_scans(part: Slots, byte_ids: Int32s, merges: Int64s) -> tuple[Slots, Int32s]:
    """Apply merges that are known. Returns compact slots, and the real id of each id in them."""
    ids, unused, holes = byte_ids.tolist(), np.zeros((2, BOUNDARY + 1), np.int64), 0
    for left, right, new in merges.tolist():
        holes += _rewrite(part, ids.index(left), ids.index(right), len(ids), unused)
        ids.append(new)
        if 4 * holes > len(part.ids):
            part, holes = compacted(part), 0
    return compacted(part), np.array(ids, np.int32)


def _forbid(counts: Int64s, characters: Int32s, ids: Int32s, lefts: Int64s, rights: Int64s) -> None:
    """Among the pairs of `lefts` and `rights`, rule out those that would break a character."""
    if len(characters):
        pairs = np.ix_(lefts, rights)
        is_allowed = keeps_characters_whole(characters, ids[pairs[0]], ids[pairs[1]])
        counts[pairs] = np.where(is_allowed, counts[pairs], _FORBIDDEN)


def _each(work: Callable[[Slots], T], parts: Sequence[Slots]) -> list[T]:
    return list(side_by_side(work, parts, len(parts)))


def _count(part: Slots) -> Int64s:
    counts = np.zeros((BOUNDARY + 1, BOUNDARY + 1), np.int64)
    _count_pairs(part, counts)
    return counts


def _merge(parts: Sequence[Slots], counts: Int64s, left: int, right: int, new: int) -> int:
    """Merge a pair in all parts and update `counts`. Return the number of occurrences."""

    def rewrite(part: Slots) -> tuple[int, Int64s]:
        beside = np.zeros((2, BOUNDARY + 1), np.int64)
        return _rewrite(part, left, right, new, beside), beside

    places, besides = zip(*_each(rewrite, parts), strict=True)
    before, after = np.sum(besides, axis=0)
    counts[:, new] += before
    counts[:, left] -= before
    counts[new] += after
    counts[right] -= after
    counts[left, right] = 0
    return int(sum(places))


@kernel
def _count_pairs(slots: Slots, counts: Int64s) -> None:
    start, ids = 1, slots.ids
    for run in range(len(slots.run_ends)):
        weight = slots.run_weights[run]
        for at in range(start, slots.run_ends[run]):
            counts[np.uint16(ids[np.uint64(at - 1)]), np.uint16(ids[np.uint64(at)])] += weight
        start = slots.run_ends[run]


@kernel
def _rewrite(slots: Slots, left: int, right: int, new: int, beside: Int64s) -> int:
    """Merge a pair from left to right, and sum the weights of its neighbours on each side.

    The scan may read `LANES` slots past the end, for which `merging.py` leaves room.
    """
    ids, left_span = slots.ids, slots.spans[left]
    span = slots.spans[new] = left_span + slots.spans[right]
    merged = run = 0
    for block in range(0, len(ids) - span, LANES):
        found = matches(ids, block, left) & matches(ids, block + left_span, right)
        while found:
            at = block + lowest_bit(found)
            found &= found - 1
            if at + span >= len(ids) or ids[np.uint64(at)] != left:  # As in `aaa`: overlap.
                continue
            ids[np.uint64(at)] = new
            ids[np.uint64(at + left_span)] = ids[np.uint64(at + span - 1)] = ~new
            while slots.run_ends[np.uint64(run)] <= at:
                run += 1
            before, after = ids[np.uint64(at - 1)], ids[np.uint64(at + span)]
            beside[_LEFT, np.uint16(max(before, ~before))] += slots.run_weights[np.uint64(run)]
            beside[_RIGHT, np.uint16(after)] += slots.run_weights[np.uint64(run)]
            merged += 1
    return merged
