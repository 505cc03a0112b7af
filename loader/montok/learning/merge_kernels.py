"""The compiled steps of the merge engine. `merging.py` owns the memory and drives them."""

from typing import NamedTuple

from montok.learning.compiled import kernel, prefetch, step
from montok.learning.sequences import Int32s, Int64s, Sequences

# The columns of a pair table, which uses open addressing. A pair's KEY orders it as its two ids
# would, and is never 0, which marks an empty slot.
KEY, COUNT, START, LENGTH = range(4)
# What `Index.used` counts.
PAIRS, POSITIONS, QUEUED = range(3)
# The columns of `Limits.shapes`.
WORDS, FIRST, LAST = range(3)

_MIX = -0x61C8864680B583EB  # 2**64 / the golden ratio, as a signed integer
_LOOKAHEAD = 16
_NEIGHBOUR, _WEIGHT, _USES, _CURSOR = range(4)


class Cells(NamedTuple):
    """All sequences in one array, with a `boundary` cell before and after each.

    A token covers `spans[id]` cells. Its first cell holds its id, and the others are negative:
    the last holds `~id`, so that the token to the right can find its neighbour.
    """

    ids: Int32s
    spans: Int32s
    boundary: int
    # Sequences of one weight lie together, which spares a weight for every cell.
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
    """The pairs that occur at least `floor` times. A count only ever falls, so no other can win."""

    floor: int
    limits: Limits
    """Pairs beyond these are never tracked."""
    pairs: Int64s
    positions: Int32s
    """Each pair's first cells, ascending. Later merges leave stale ones, which are skipped."""
    queue: Int64s
    """A heap of (count, key). A count there may be stale, but never too low."""
    used: Int64s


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


@kernel
def compact(cells: Cells) -> int:
    """Move the tokens together, one to a cell. Returns the number of cells left."""
    kept = start = 0
    for run in range(len(cells.run_ends)):
        for at in range(start, cells.run_ends[run]):
            cells.ids[kept] = cells.ids[at]
            kept += cells.ids[kept] >= 0
        start, cells.run_ends[run] = cells.run_ends[run], kept
    return kept


@kernel
def sort_followers(cells: Cells, ends: Int64s, followers: Int64s) -> None:
    """List `run << 32 | next id` for compact cells, by their own id. `ends` starts as zeros."""
    for id in cells.ids[:-1]:
        ends[id + 1] += 1
    for id in range(1, len(ends)):
        ends[id] += ends[id - 1]
    run = 0
    for at in range(len(cells.ids) - 1):
        run, id = _run_of(cells, at, run), cells.ids[at]
        followers[ends[id]] = run << 32 | cells.ids[at + 1]
        ends[id] += 1


@kernel
def count_pairs(
    cells: Cells,
    ends: Int64s,
    followers: Int64s,
    totals: Int64s,
    floor: int,
    limits: Limits,
    rows: Int64s,
) -> int:
    """Write a row for each allowed pair that occurs `floor` times. Returns their number.

    One left id at a time, so `totals` stays in the cache, as a table of all pairs would not.
    """
    found = start = 0
    for left in range(cells.boundary):
        distinct = start
        for follower in followers[start : ends[left]]:
            right = follower & 0xFFFFFFFF
            followers[distinct] = right  # Those that were read make room to list the distinct.
            distinct += totals[right, LENGTH] == 0
            totals[right, COUNT] += cells.run_weights[follower >> 32]
            totals[right, LENGTH] += 1
        for right in followers[start:distinct]:
            key, count = _key(left, right), totals[right, COUNT]
            if count >= floor and right != cells.boundary and _is_allowed(limits, key):
                rows[found, KEY], rows[found, COUNT] = key, count
                rows[found, LENGTH] = totals[right, LENGTH]
                found += 1
            totals[right, COUNT] = totals[right, LENGTH] = 0
        start = ends[left]
    return found


@kernel
def fill_index(cells: Cells, rows: Int64s, index: Index) -> None:
    """Track the counted pairs in `rows`, and list where compact cells have them."""
    for row in range(len(rows)):
        slot = _track(index, rows[row, KEY], rows[row, COUNT], rows[row, LENGTH])
        index.pairs[slot, LENGTH] = 0
    for at in range(len(cells.ids) - 1):
        slot = _slot(index.pairs, _key(cells.ids[at], cells.ids[at + 1]))
        if index.pairs[slot, KEY]:
            index.positions[index.pairs[slot, START] + index.pairs[slot, LENGTH]] = at
            index.pairs[slot, LENGTH] += 1


@kernel
def merge(cells: Cells, index: Index, scratch: Scratch, merges: Int64s) -> int:
    """Fill rows of (left, right, new id), of which the last column is given.

    Returns how many it filled: fewer than all if the index ran out of pairs or of room.
    """
    for done in range(len(merges)):
        slot = _pop_best(index)
        if slot < 0 or not _has_room(index, index.pairs[slot, LENGTH], len(scratch.distinct)):
            return done
        left, right = _ids_of(index.pairs[slot, KEY])
        new = merges[done, 2]
        merges[done, 0], merges[done, 1] = left, right
        cells.spans[new] = cells.spans[left] + cells.spans[right]
        _note_shape(index.limits, left, right, new)
        start = index.pairs[slot, START]
        places = index.positions[start : start + index.pairs[slot, LENGTH]]
        merged, neighbours = _rewrite(cells, places, left, right, new, scratch)
        _track_new_pairs(cells, index, places[:merged], new, scratch, neighbours)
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
    cells: Cells, places: Int32s, left: int, right: int, new: int, scratch: Scratch
) -> tuple[int, int]:
    """Merge from left to right, keeping the places that were not stale at the front of `places`.

    Returns their number, and the number of distinct neighbours.
    """
    ids, left_span, span = cells.ids, cells.spans[left], cells.spans[new]
    merged = neighbours = run = 0
    for i in range(len(places)):
        prefetch(ids, places[min(i + _LOOKAHEAD, len(places) - 1)])
        at = places[i]
        if ids[at] != left or ids[at + left_span] != right:
            continue
        ids[at], ids[at + left_span], ids[at + span - 1] = new, ~new, ~new
        run = _run_of(cells, at, run)
        before, after = max(ids[at - 1], ~ids[at - 1]), ids[at + span]
        for side, neighbour in enumerate((2 * before, 2 * after + 1)):
            if not scratch.totals[neighbour, _USES]:
                scratch.distinct[neighbours] = neighbour
                neighbours += 1
            scratch.totals[neighbour, _USES] += 1
            scratch.totals[neighbour, _WEIGHT] += cells.run_weights[run]
            scratch.beside[2 * merged + side] = neighbour
        places[merged] = at
        merged += 1
    return merged, neighbours


@step
def _track_new_pairs(
    cells: Cells, index: Index, places: Int32s, new: int, scratch: Scratch, neighbours: int
) -> None:
    """Every new pair holds the new token, so the table is asked once a neighbour, not a place."""
    totals = scratch.totals
    for neighbour in scratch.distinct[:neighbours]:
        weight, uses = totals[neighbour, _WEIGHT], totals[neighbour, _USES]
        totals[neighbour, _CURSOR] = -1
        key, is_pair = _key_beside(neighbour, new, new), neighbour >> 1 != cells.boundary
        if weight >= index.floor and is_pair and _is_allowed(index.limits, key):
            slot = _track(index, key, weight, uses)
            totals[neighbour, _CURSOR] = index.pairs[slot, START]
    for i in range(2 * len(places)):
        neighbour = scratch.beside[i]
        if totals[neighbour, _CURSOR] >= 0:
            back = 0 if neighbour & 1 else cells.spans[neighbour >> 1]
            index.positions[totals[neighbour, _CURSOR]] = places[i >> 1] - back
            totals[neighbour, _CURSOR] += 1


@step
def _discount_old_pairs(
    index: Index, left: int, right: int, scratch: Scratch, neighbours: int
) -> None:
    """This comes last: in `abab`, the first merge makes a pair that the second takes away."""
    for neighbour in scratch.distinct[:neighbours]:
        slot = _slot(index.pairs, _key_beside(neighbour, left, right))
        if index.pairs[slot, KEY]:
            index.pairs[slot, COUNT] -= scratch.totals[neighbour, _WEIGHT]
        scratch.totals[neighbour, _WEIGHT] = scratch.totals[neighbour, _USES] = 0


@step
def _run_of(cells: Cells, at: int, run: int) -> int:
    """The run that holds cell `at`, by bisection from an earlier `run`."""
    last = len(cells.run_ends) - 1
    while cells.run_ends[run] <= at:
        middle = (run + last + 1) >> 1
        if cells.run_ends[middle - 1] <= at:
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
def _slot(pairs: Int64s, key: int) -> int:
    """The slot that holds `key`, or the empty one where it belongs."""
    slot = (key ^ key >> 29) * _MIX >> 32 & (len(pairs) - 1)
    while pairs[slot, KEY] != key and pairs[slot, KEY]:
        slot = (slot + 1) & (len(pairs) - 1)
    return slot


@step
def _track(index: Index, key: int, count: int, length: int) -> int:
    """Enter a new pair, with room for `length` positions. Returns its slot."""
    slot = _slot(index.pairs, key)
    index.pairs[slot, KEY], index.pairs[slot, COUNT] = key, count
    index.pairs[slot, START], index.pairs[slot, LENGTH] = index.used[POSITIONS], length
    index.used[PAIRS] += 1
    index.used[POSITIONS] += length
    index.used[QUEUED] += 1
    _sift_up(index.queue, index.used[QUEUED] - 1, count, key)
    return slot


@step
def _pop_best(index: Index) -> int:
    """The slot of the pair to merge next, or -1."""
    queue = index.queue
    while index.used[QUEUED]:
        queued, key = queue[0, 0], queue[0, 1]
        slot = _slot(index.pairs, key)
        count = index.pairs[slot, COUNT]
        if index.floor <= count < queued:
            _sift_down(queue, index.used[QUEUED], count, key)
            continue
        index.used[QUEUED] -= 1
        last = index.used[QUEUED]
        _sift_down(queue, last, queue[last, 0], queue[last, 1])
        if count == queued:
            return slot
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
