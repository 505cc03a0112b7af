"""Make the first merges of a large text by scanning it, without an index.

The first few hundred merges remove most of the slots: five in six, for Thai. An index takes 18
bytes a slot and a scan takes two, so scanning first lowers the peak memory.
"""

from collections import deque
from collections.abc import Sequence
from functools import partial

import numpy as np

from montok.learning.characters import character_table, keeps_characters_whole, note_characters
from montok.learning.encoder import Encoder, encode
from montok.learning.jit import LANES, kernel, lowest_bit, matches
from montok.learning.merge_kernels import Slots, compacted
from montok.learning.merging import NO_LIMITS, by_weight, lay_out, merge_by_index, unfilled_merges
from montok.learning.sequences import SEVERAL, Int32s, Int64s, Sequences, bounds_of
from montok.runtime.progress import Progress, silent
from montok.runtime.workers import side_by_side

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
_ORIGIN_BINS = 1 << 20


def learn_byte_merges(
    strings: Sequences,
    byte_ids: Int32s,
    new_ids: Sequence[int],
    min_frequency: int,
    progress: Progress = silent,
    threads: int = 1,
    *,
    whole_characters: bool = False,
    origins: Int64s | None = None,
) -> Int64s:
    """Like `learn_merges` on the ids of the strings' bytes, but in a quarter of the memory."""
    merges, order = unfilled_merges(new_ids), by_weight(strings)
    boundary = int(max(byte_ids.max(), merges[:, 2].max(initial=0))) + 1
    limits = NO_LIMITS
    if whole_characters:
        tokens = {id: bytes([byte]) for byte, id in enumerate(byte_ids.tolist())}
        limits = limits._replace(characters=character_table(tokens, boundary + 1))
    if len(strings.items) < FEWEST_SLOTS:
        sequences = strings._replace(items=byte_ids[strings.items])
        done, slots = 0, lay_out(sequences, origins, order, boundary, np.int32)
    else:
        # Scans do not see origins, so they stop at counts that one document could reach.
        minimum = max(min_frequency, _most_from_one_origin(strings, origins) + 1)
        ends = np.diff(strings.bounds)[order].cumsum()
        cuts = ends.searchsorted(ends.max(initial=0) * np.arange(1, threads) // threads)
        lay_out_part = partial(lay_out, strings, origins, boundary=BOUNDARY, dtype=np.int16)
        parts = list(side_by_side(lay_out_part, np.split(order, cuts), threads))
        done, ids = _merge_by_scans(parts, byte_ids, merges, minimum, limits.characters, progress)
        ids[-1] = boundary
        slots = _joined(parts, ids)
        del parts, order, ends
    return merge_by_index(slots, merges, done, min_frequency, progress, limits)


def encode_by_scans(strings: Sequences, encoder: Encoder) -> Sequences:
    """Like `encode`, for a BPE that montok trained, but about twice as fast on long words."""
    if not len(strings.weights):
        return encode(strings, encoder)
    unweighted = strings._replace(weights=np.ones_like(strings.weights))
    slots = lay_out(unweighted, None, np.arange(len(strings.weights)), BOUNDARY, np.int16)
    ids, unused, holes = encoder.byte_ids.tolist(), np.zeros((2, BOUNDARY + 1), np.int64), 0
    for left, right, new in encoder.merges[: BOUNDARY - _BYTES].tolist():
        holes += _rewrite(slots, ids.index(left), ids.index(right), len(ids), unused)
        ids.append(new)
        if 4 * holes > len(slots.ids):
            slots, holes = compacted(slots), 0
    slots = compacted(slots)
    bounds = np.flatnonzero(slots.ids == BOUNDARY) - np.arange(len(strings.bounds))
    rest = Sequences(slots.ids[slots.ids != BOUNDARY], bounds, strings.weights)
    return encode(rest, encoder._replace(byte_ids=np.array(ids, np.int32)))


def _merge_by_scans(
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
    counts = np.sum(list(side_by_side(_count, parts, len(parts))), axis=0)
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
            parts[:], holes = side_by_side(compacted, parts, len(parts)), 0
    parts[:] = side_by_side(compacted, parts, len(parts))
    return done, ids


def _most_from_one_origin(strings: Sequences, origins: Int64s | None) -> int:
    """Return a bound on the count of any pair that occurs in only one document."""
    if origins is None:
        return 0
    sizes = np.diff(strings.bounds) * strings.weights * (origins != SEVERAL)
    # Origins that share a bin only raise the bound.
    return int(np.bincount(origins & _ORIGIN_BINS - 1, sizes, minlength=1).max())


def _joined(parts: Sequence[Slots], ids: Int32s) -> Slots:
    """Concatenate compact parts, and replace each id `i` with `ids[i]`."""
    starts, boundary = bounds_of([part.ids for part in parts]), int(ids[-1])
    joined, tables = ids[np.concatenate([part.ids for part in parts])], []
    for part, start in zip(parts, starts, strict=False):
        runs = part.run_ends + start, part.run_weights
        tables.append((*runs, part.group_ends + start, part.group_origins))
    spans = np.ones(boundary + 1, np.int32)
    return Slots(joined, spans, boundary, *map(np.concatenate, zip(*tables, strict=True)))


def _forbid(counts: Int64s, characters: Int32s, ids: Int32s, lefts: Int64s, rights: Int64s) -> None:
    """Among the pairs of `lefts` and `rights`, rule out those that would break a character."""
    if len(characters):
        pairs = np.ix_(lefts, rights)
        is_allowed = keeps_characters_whole(characters, ids[pairs[0]], ids[pairs[1]])
        counts[pairs] = np.where(is_allowed, counts[pairs], _FORBIDDEN)


def _count(part: Slots) -> Int64s:
    counts = np.zeros((BOUNDARY + 1, BOUNDARY + 1), np.int64)
    _count_pairs(part, counts)
    return counts


def _merge(parts: Sequence[Slots], counts: Int64s, left: int, right: int, new: int) -> int:
    """Merge a pair in all parts and update `counts`. Return the number of occurrences."""

    def rewrite(part: Slots) -> tuple[int, Int64s]:
        beside = np.zeros((2, BOUNDARY + 1), np.int64)
        return _rewrite(part, left, right, new, beside), beside

    places, besides = zip(*side_by_side(rewrite, parts, len(parts)), strict=True)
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

    The scan may read `LANES` slots past the end, for which `lay_out` leaves room.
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
