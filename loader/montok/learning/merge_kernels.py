"""The merge engine's arrays and compiled steps. `merging.py` allocates and drives them."""

from typing import NamedTuple

import numpy as np

from montok.learning.jit import MIX, kernel, prefetch, step
from montok.learning.sequences import Int32s, Int64s, Sequences

# The columns of a pair table, which uses open addressing. A pair's KEY orders it as its two ids
# would, and is never 0, which marks an empty entry.
KEY, COUNT, START, LENGTH = range(4)
# What `Index.used` counts.
PAIRS, POSITIONS, QUEUED = range(3)
# The columns of `Limits.shapes`.
WORDS, FIRST, LAST = range(3)
NOWHERE = 0
"""The position that takes the places of untracked pairs. That spares a branch."""

_LOOKAHEAD = 16
_WEIGHT, _USES, _CURSOR = range(3)
_PLACE, _RIGHT = range(2)


class Slots(NamedTuple):
    """All sequences in one array, with a `boundary` slot before and after each.

    A token covers `spans[id]` slots. Its first slot holds its id, and the others are negative:
    the last holds `~id`, so that the token to the right can find its neighbour.
    """

    ids: Int32s
    spans: Int32s
    boundary: int
    # Sequences of one weight lie together, which spares a weight for every slot.
    run_ends: Int64s
    run_weights: Int64s


class Limits(NamedTuple):
    """Which tokens may be made. With no `shapes`, any may."""

    shapes: Int32s
    """By id: the token's WORDS, and the kind of its FIRST and of its LAST byte."""
    joins: Int32s
    """By the kinds of two bytes that a merge joins: what that adds to the sum of the words."""
    max_words: int


class Index(NamedTuple):
    """The pairs that occur `minimum` times or more. Counts only ever fall, so no other can win."""

    minimum: int
    limits: Limits
    """Pairs beyond these are never tracked."""
    pairs: Int64s
    positions: Int32s
    """Each pair's first slots, ascending. Later merges leave stale ones, which are skipped."""
    queue: Int64s
    """A heap of (count, key). A count there may be stale, but never too low."""
    used: Int64s


class Followers(NamedTuple):
    """A row of (place, id of the next slot) for each slot, grouped by its own id, ascending."""

    rows: Int32s
    ends: Int64s


class Scratch(NamedTuple):
    """What one merge finds beside it. A neighbour is `2 * id` to the left, `2 * id + 1` right."""

    beside: Int32s
    """The two neighbours of each place that was merged."""
    distinct: Int32s
    totals: Int64s
    """By neighbour; all zero between merges."""


@kernel
def lay_out(sequences: Sequences, order: Int64s, ids: Int32s, boundary: int) -> None:
    ids[0] = boundary
    at = 1
    for i in order:
        for item in range(sequences.bounds[i], sequences.bounds[i + 1]):
            ids[at] = sequences.items[item]
            at += 1
        ids[at] = boundary
        at += 1


def compacted(slots: Slots) -> Slots:
    """With one token to a slot. It reuses the arrays of `slots`."""
    kept = _compact(slots)
    slots.spans[:] = 1
    return slots._replace(ids=slots.ids[:kept])


@kernel
def _compact(slots: Slots) -> int:
    """Move the tokens together, one to a slot. Returns the number of slots left."""
    kept = start = 0
    for run in range(len(slots.run_ends)):
        for at in range(start, slots.run_ends[run]):
            slots.ids[kept] = slots.ids[at]
            kept += slots.ids[kept] >= 0
        start, slots.run_ends[run] = slots.run_ends[run], kept
    return kept


@kernel
def translate(items: Int32s, table: Int32s, translated: Int32s) -> None:
    """NumPy would first widen all the items to 64 bits."""
    for at in range(len(items)):
        translated[at] = table[np.uint32(items[at])]


@kernel
def count_ids(slots: Slots, counts: Int64s) -> None:
    for id in slots.ids[:-1]:
        counts[np.uint32(id)] += 1


@kernel
def sort_followers(slots: Slots, followers: Followers) -> None:
    """Fill the rows for compact slots. This moves each of `ends` there from its group's start."""
    ids, (rows, ends) = slots.ids, followers
    for at in range(len(ids) - 1):
        prefetch(rows, 2 * ends[np.uint32(ids[min(at + 2 * _LOOKAHEAD, len(ids) - 1)])])
        id = np.uint32(ids[at])
        row = np.uint64(ends[id])
        rows[row, _PLACE], rows[row, _RIGHT] = at, ids[at + 1]
        ends[id] += 1


@kernel
def count_pairs(
    slots: Slots, followers: Followers, scratch: Scratch, minimum: int, limits: Limits, rows: Int64s
) -> int:
    """Write a row for each allowed pair that occurs `minimum` times. Returns their number.

    One left id at a time, so `totals` stays in the cache, as a table of all pairs would not.
    """
    totals = scratch.totals
    found = start = 0
    for left in range(slots.boundary):
        distinct = run = 0
        for row in range(start, followers.ends[left]):
            right = np.uint32(followers.rows[row, _RIGHT])
            run = _run_of(slots, followers.rows[row, _PLACE], run)
            scratch.distinct[distinct] = right
            distinct += totals[right, _USES] == 0
            totals[right, _WEIGHT] += slots.run_weights[run]
            totals[right, _USES] += 1
        for right in scratch.distinct[:distinct]:
            key, count = _key(left, right), totals[right, _WEIGHT]
            if count >= minimum and right != slots.boundary and _is_allowed(limits, key):
                rows[found, KEY], rows[found, COUNT] = key, count
                rows[found, LENGTH] = totals[right, _USES]
                found += 1
            totals[right, _WEIGHT] = totals[right, _USES] = 0
        start = followers.ends[left]
    return found


@kernel
def fill_index(followers: Followers, rows: Int64s, cursors: Int64s, index: Index) -> None:
    """Track the counted pairs in `rows`, and list their places. `cursors` starts as zeros."""
    first = start = 0
    for left in range(len(followers.ends)):
        row = first
        while row < len(rows) and _ids_of(rows[row, KEY])[0] == left:
            entry = _track(index, rows[row, KEY], rows[row, COUNT], rows[row, LENGTH])
            cursors[_ids_of(rows[row, KEY])[1]] = index.pairs[entry, START]
            row += 1
        for follower in range(start, followers.ends[left] if row > first else start):
            right = np.uint32(followers.rows[follower, _RIGHT])
            index.positions[np.uint64(cursors[right])] = followers.rows[follower, _PLACE]
            cursors[right] += cursors[right] != NOWHERE
        for key in rows[first:row, KEY]:
            cursors[_ids_of(key)[1]] = NOWHERE
        first, start = row, followers.ends[left]


@kernel
def merge(slots: Slots, index: Index, scratch: Scratch, merges: Int64s) -> int:
    """Fill rows of (left, right, new id), of which the last column is given.

    Returns how many it filled: fewer than all if the index ran out of pairs or of room.
    """
    for done in range(len(merges)):
        entry = _pop_best(index)
        if entry < 0 or not _has_room(index, index.pairs[entry, LENGTH], len(scratch.distinct)):
            return done
        left, right = _ids_of(index.pairs[entry, KEY])
        new = merges[done, 2]
        merges[done, 0], merges[done, 1] = left, right
        slots.spans[new] = slots.spans[left] + slots.spans[right]
        _note_shape(index.limits, left, right, new)
        start = index.pairs[entry, START]
        places = index.positions[start : start + index.pairs[entry, LENGTH]]
        places = places[: _rewrite(slots, places, left, right, new, scratch)]
        neighbours = _count_neighbours(slots, places, scratch)
        _track_new_pairs(slots, index, places, new, scratch, neighbours)
        _discount_old_pairs(index, left, right, scratch, neighbours)
    return len(merges)


@step
def _is_allowed(limits: Limits, key: int) -> bool:
    left, right = _ids_of(key)
    return not len(limits.shapes) or _words_of(limits, left, right) <= limits.max_words


@step
def _words_of(limits: Limits, left: int, right: int) -> int:
    shapes = limits.shapes
    join: int = limits.joins[shapes[left, LAST], shapes[right, FIRST]]
    return join + int(shapes[left, WORDS] + shapes[right, WORDS])


@step
def _note_shape(limits: Limits, left: int, right: int, new: int) -> None:
    shapes = limits.shapes
    if len(shapes):
        shapes[new, WORDS] = _words_of(limits, left, right)
        shapes[new, FIRST], shapes[new, LAST] = shapes[left, FIRST], shapes[right, LAST]


@step
def _has_room(index: Index, places: int, neighbours: int) -> bool:
    pairs = index.used[PAIRS] + min(2 * places, neighbours)
    positions = index.used[POSITIONS] + 2 * places
    return bool(pairs <= len(index.queue) and positions <= len(index.positions))


@step
def _rewrite(
    slots: Slots, places: Int32s, left: int, right: int, new: int, scratch: Scratch
) -> int:
    """Merge from left to right. Moves the places that were not stale forward, and counts them."""
    ids, left_span, span = slots.ids, slots.spans[left], slots.spans[new]
    for at in places[:_LOOKAHEAD]:
        prefetch(ids, at)
    merged = 0
    for i in range(len(places)):
        prefetch(ids, places[min(i + _LOOKAHEAD, len(places) - 1)])
        at = places[i]
        if ids[np.uint64(at)] != left or ids[np.uint64(at + left_span)] != right:
            continue
        ids[np.uint64(at)] = new
        ids[np.uint64(at + left_span)] = ids[np.uint64(at + span - 1)] = ~new
        before, after = ids[np.uint64(at - 1)], ids[np.uint64(at + span)]
        for side, neighbour in enumerate((2 * max(before, ~before), 2 * after + 1)):
            prefetch(scratch.totals, 4 * neighbour)
            scratch.beside[np.uint64(2 * merged + side)] = neighbour
        places[np.uint64(merged)] = at
        merged += 1
    return merged


@step
def _count_neighbours(slots: Slots, places: Int32s, scratch: Scratch) -> int:
    """Returns the number of distinct ones."""
    neighbours = run = 0
    for i in range(len(places)):
        run = _run_of(slots, places[i], run)
        for side in range(2):
            neighbour = np.uint32(scratch.beside[np.uint64(2 * i + side)])
            scratch.distinct[np.uint64(neighbours)] = neighbour
            neighbours += scratch.totals[neighbour, _USES] == 0
            scratch.totals[neighbour, _USES] += 1
            scratch.totals[neighbour, _WEIGHT] += slots.run_weights[run]
    return neighbours


@step
def _track_new_pairs(
    slots: Slots, index: Index, places: Int32s, new: int, scratch: Scratch, neighbours: int
) -> None:
    """Every new pair holds the new token, so the table is asked once a neighbour, not a place."""
    totals = scratch.totals
    for neighbour in scratch.distinct[:neighbours]:
        weight, uses = totals[neighbour, _WEIGHT], totals[neighbour, _USES]
        totals[neighbour, _CURSOR] = NOWHERE
        key, is_pair = _key_beside(neighbour, new, new), neighbour >> 1 != slots.boundary
        if weight >= index.minimum and is_pair and _is_allowed(index.limits, key):
            entry = _track(index, key, weight, uses)
            totals[neighbour, _CURSOR] = index.pairs[entry, START]
    for i in range(2 * len(places)):
        neighbour = np.uint32(scratch.beside[i])
        cursor = totals[neighbour, _CURSOR]
        back = 0 if i & 1 else slots.spans[neighbour >> 1]
        index.positions[np.uint64(cursor)] = places[i >> 1] - back
        totals[neighbour, _CURSOR] += cursor != NOWHERE


@step
def _discount_old_pairs(
    index: Index, left: int, right: int, scratch: Scratch, neighbours: int
) -> None:
    """This comes last: in `abab`, the first merge makes a pair that the second takes away."""
    for neighbour in scratch.distinct[:neighbours]:
        prefetch(index.pairs, 4 * _home(index.pairs, _key_beside(neighbour, left, right)))
    for neighbour in scratch.distinct[:neighbours]:
        entry = _entry(index.pairs, _key_beside(neighbour, left, right))
        if index.pairs[entry, KEY]:
            index.pairs[entry, COUNT] -= scratch.totals[neighbour, _WEIGHT]
        scratch.totals[neighbour, _WEIGHT] = scratch.totals[neighbour, _USES] = 0


@step
def _run_of(slots: Slots, at: int, run: int) -> int:
    """The run that holds slot `at`, by bisection from an earlier `run`."""
    last = len(slots.run_ends) - 1
    while slots.run_ends[run] <= at:
        middle = (run + last + 1) >> 1
        if slots.run_ends[middle - 1] <= at:
            run = middle
        else:
            last = middle - 1
    return run


@step
def _key(left: int, right: int) -> int:
    return (left + 1) << 32 | right


@step
def _ids_of(key: int) -> tuple[int, int]:
    return (key >> 32) - 1, key & 0xFFFFFFFF


@step
def _key_beside(neighbour: int, left: int, right: int) -> int:
    """The pair that a neighbour forms with the nearer end of `left right`."""
    return _key(right, neighbour >> 1) if neighbour & 1 else _key(neighbour >> 1, left)


@step
def _home(pairs: Int64s, key: int) -> int:
    return (key ^ key >> 29) * MIX >> 32 & (len(pairs) - 1)


@step
def _entry(pairs: Int64s, key: int) -> int:
    """The entry that holds `key`, or the empty one where it belongs."""
    entry = _home(pairs, key)
    while pairs[entry, KEY] != key and pairs[entry, KEY]:
        entry = (entry + 1) & (len(pairs) - 1)
    return entry


@step
def _track(index: Index, key: int, count: int, length: int) -> int:
    """Enter a new pair, with room for `length` positions. Returns its entry."""
    entry = _entry(index.pairs, key)
    index.pairs[entry, KEY], index.pairs[entry, COUNT] = key, count
    index.pairs[entry, START], index.pairs[entry, LENGTH] = index.used[POSITIONS], length
    index.used[PAIRS] += 1
    index.used[POSITIONS] += length
    index.used[QUEUED] += 1
    _sift_up(index.queue, index.used[QUEUED] - 1, count, key)
    return entry


@step
def _pop_best(index: Index) -> int:
    """The entry of the pair to merge next, or -1."""
    queue = index.queue
    while index.used[QUEUED]:
        queued, key = queue[0, 0], queue[0, 1]
        entry = _entry(index.pairs, key)
        count = index.pairs[entry, COUNT]
        if index.minimum <= count < queued:
            _sift_down(queue, index.used[QUEUED], count, key)
            continue
        index.used[QUEUED] -= 1
        last = index.used[QUEUED]
        _sift_down(queue, last, queue[last, 0], queue[last, 1])
        if count == queued:
            return entry
    return -1


@step
def _wins(count: int, key: int, other_count: int, other_key: int) -> bool:
    """The tie-break of `tokenizers`: the higher count, then the lower left id, then right id."""
    return (count > other_count) | ((count == other_count) & (key < other_key))


@step
def _sift_up(queue: Int64s, at: int, count: int, key: int) -> None:
    while at and _wins(count, key, queue[(at - 1) >> 1, 0], queue[(at - 1) >> 1, 1]):
        queue[at, 0], queue[at, 1] = queue[(at - 1) >> 1, 0], queue[(at - 1) >> 1, 1]
        at = (at - 1) >> 1
    queue[at, 0], queue[at, 1] = count, key


@step
def _sift_down(queue: Int64s, size: int, count: int, key: int) -> None:
    """Replace the top of the heap."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        sibling = min(child + 1, size - 1)
        child += _wins(queue[sibling, 0], queue[sibling, 1], queue[child, 0], queue[child, 1])
        if _wins(count, key, queue[child, 0], queue[child, 1]):
            break
        queue[at, 0], queue[at, 1] = queue[child, 0], queue[child, 1]
        at = child
    queue[at, 0], queue[at, 1] = count, key
