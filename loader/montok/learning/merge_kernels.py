"""The arrays and kernels of the merge engine. `merging.py` allocates the arrays and runs them."""

from typing import NamedTuple

import numpy as np

from montok.learning.characters import ANY_MERGE, keeps_characters_whole, note_characters
from montok.learning.jit import kernel, prefetch, step
from montok.learning.pairs import KEY, find_row, home_row, ids_of, pair_key, sift_down, sift_up
from montok.learning.sequences import SEVERAL, Int32s, Int64s, Sequences

# The columns of `Index.pairs` after KEY. START and LENGTH locate the pair's `positions`.
COUNT, START, LENGTH = range(1, 4)
# The items of `Index.used`: how much of each array is in use.
PAIRS, POSITIONS, QUEUED = range(3)
# The columns of `Limits.shapes`.
WORDS, FIRST, LAST = range(3)
NOWHERE = 0
"""An unused item of `Index.positions`. Untracked pairs write there, which saves a branch."""

_LOOKAHEAD = 16
_WEIGHT, _USES, _CURSOR = range(3)
_PLACE, _RIGHT = range(2)


class Slots(NamedTuple):
    """All sequences in one array, with a `boundary` slot before and after each sequence.

    A token covers `spans[id]` slots. The first of them holds its id, and the others are negative.
    The last holds `~id`, so that the token to the right can find its left neighbour.
    """

    ids: Int32s
    spans: Int32s
    boundary: int
    # Sequences of equal weight lie together in one run, so a slot needs no weight of its own.
    run_ends: Int64s
    run_weights: Int64s
    # Each run is divided further, into groups of sequences with the same origin.
    group_ends: Int64s
    group_origins: Int64s


class Limits(NamedTuple):
    """Which tokens may be made. If `shapes` is empty, a token may have any number of words."""

    shapes: Int32s
    """For each id: the token's number of WORDS, and the kind of its FIRST and its LAST byte."""
    joins: Int32s
    """What a merge adds to its two tokens' words, by the kinds of the two bytes that meet."""
    max_words: int
    characters: Int32s = ANY_MERGE
    """The table of `characters.py`, if characters are to stay whole."""


class Index(NamedTuple):
    """The pairs that occur at least `minimum` times. Counts only fall, so no other pair can win."""

    minimum: int
    limits: Limits
    """Pairs that break these limits are never tracked."""
    pairs: Int64s
    positions: Int32s
    """The slots where each pair starts, ascending. Later merges leave stale items behind."""
    queue: Int64s
    """A heap of (count, key). A count in the heap may be too high, but is never too low."""
    used: Int64s


class Followers(NamedTuple):
    """A row of (slot, id in the next slot) for every slot, sorted by the slot's own id."""

    rows: Int32s
    ends: Int64s


class Scratch(NamedTuple):
    """Work space for one merge. A neighbour is `2 * id` on the left, `2 * id + 1` on the right."""

    beside: Int32s
    """The left and the right neighbour of each occurrence that was merged."""
    distinct: Int32s
    totals: Int64s
    """A row of sums for each neighbour. All rows are zero between merges."""


@kernel
def lay_out(sequences: Sequences, order: Int64s, ids: Int32s, boundary: int) -> None:
    """Copy the sequences into `ids` in the given `order`, with a boundary around each."""
    ids[0] = boundary
    at = 1
    for i in order:
        for item in sequences.items[sequences.bounds[i] : sequences.bounds[i + 1]]:
            ids[np.uint64(at)] = item
            at += 1
        ids[at] = boundary
        at += 1


def compacted(slots: Slots) -> Slots:
    """Return the same tokens with one slot for each. This overwrites the arrays of `slots`."""
    last_groups = slots.group_ends.searchsorted(slots.run_ends)
    kept = _compact(slots)
    slots.run_ends[:] = slots.group_ends[last_groups]
    slots.spans[:] = 1
    return slots._replace(ids=slots.ids[:kept])


@kernel
def _compact(slots: Slots) -> int:
    """Move the tokens together, one to a slot. Returns the number of slots left."""
    kept = start = 0
    for group in range(len(slots.group_ends)):
        for at in range(start, slots.group_ends[group]):
            slots.ids[kept] = slots.ids[at]
            kept += slots.ids[kept] >= 0
        start, slots.group_ends[group] = slots.group_ends[group], kept
    return kept


@kernel
def count_ids(ids: Int32s, counts: Int64s) -> None:
    for id in ids:
        counts[np.uint32(id)] += 1


@kernel
def sort_followers(slots: Slots, followers: Followers) -> None:
    """Fill the rows by counting sort. `ends` starts as the offset of each id's group."""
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
    """Write a row for each allowed pair that occurs `minimum` times. Return the number of rows.

    Pairs are counted for one left id at a time, so that `totals` stays in the processor's cache.
    """
    totals, last = scratch.totals, len(slots.ids) - 2  # The last slot has no follower.
    found = start = 0
    for left in range(slots.boundary):
        distinct = run = 0
        for row in range(np.uint64(start), np.uint64(followers.ends[left])):
            ahead = np.uint64(min(np.int64(row) + 2 * _LOOKAHEAD, np.int64(last)))
            prefetch(totals, 4 * followers.rows[ahead, _RIGHT])
            right = np.uint32(followers.rows[row, _RIGHT])
            run = _run_of(slots.run_ends, followers.rows[row, _PLACE], run)
            scratch.distinct[np.uint64(distinct)] = right
            distinct += totals[right, _USES] == 0
            totals[right, _WEIGHT] += slots.run_weights[run]
            totals[right, _USES] += 1
        for right in scratch.distinct[:distinct]:
            key, count = pair_key(left, right), totals[right, _WEIGHT]
            if count >= minimum and right != slots.boundary and _is_allowed(limits, key):
                rows[found, KEY], rows[found, COUNT] = key, count
                rows[found, LENGTH] = totals[right, _USES]
                found += 1
            totals[right, _WEIGHT] = totals[right, _USES] = 0
        start = followers.ends[left]
    return found


@kernel
def fill_index(followers: Followers, rows: Int64s, cursors: Int64s, index: Index) -> None:
    """Add the pairs in `rows` to the index, with their positions. `cursors` starts as zeros."""
    first = start = 0
    for left in range(len(followers.ends)):
        row = first
        while row < len(rows) and ids_of(rows[row, KEY])[0] == left:
            entry = _track(index, rows[row, KEY], rows[row, COUNT], rows[row, LENGTH])
            cursors[ids_of(rows[row, KEY])[1]] = index.pairs[entry, START]
            row += 1
        for follower in range(start, followers.ends[left] if row > first else start):
            right = np.uint32(followers.rows[follower, _RIGHT])
            index.positions[np.uint64(cursors[right])] = followers.rows[follower, _PLACE]
            cursors[right] += cursors[right] != NOWHERE
        for key in rows[first:row, KEY]:
            cursors[ids_of(key)[1]] = NOWHERE
        first, start = row, followers.ends[left]


@kernel
def merge(slots: Slots, index: Index, scratch: Scratch, merges: Int64s) -> tuple[int, bool]:
    """Fill in the left and right ids of `merges`, whose rows are (left, right, new id).

    Stops early if the index runs out of pairs or of room. Returns the number of rows filled, and
    whether the pairs ran out.
    """
    for done in range(len(merges)):
        entry = _pop_best(index)
        while entry >= 0 and _is_in_one_document(slots, index, entry):
            entry = _pop_best(index)
        if entry < 0 or not _has_room(index, index.pairs[entry, LENGTH], len(scratch.distinct)):
            return done, entry < 0
        left, right = ids_of(index.pairs[entry, KEY])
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
    return len(merges), False


@step
def _is_in_one_document(slots: Slots, index: Index, entry: int) -> bool:
    """Whether all occurrences of a pair have one origin. A pair only loses occurrences."""
    left, right = ids_of(index.pairs[entry, KEY])
    start, first, group = index.pairs[entry, START], SEVERAL, 0
    for at in index.positions[start : start + index.pairs[entry, LENGTH]]:
        if slots.ids[at] == left and slots.ids[at + slots.spans[left]] == right:
            group = _run_of(slots.group_ends, at, group)
            origin = slots.group_origins[group]
            if origin == SEVERAL or first not in (SEVERAL, origin):
                return False
            first = origin
    return True


@step
def _is_allowed(limits: Limits, key: int) -> bool:
    left, right = ids_of(key)
    if len(limits.characters) and not keeps_characters_whole(limits.characters, left, right):
        return False
    return not len(limits.shapes) or _words_of(limits, left, right) <= limits.max_words


@step
def _words_of(limits: Limits, left: int, right: int) -> int:
    shapes = limits.shapes
    join: int = limits.joins[shapes[left, LAST], shapes[right, FIRST]]
    return join + int(shapes[left, WORDS] + shapes[right, WORDS])


@step
def _note_shape(limits: Limits, left: int, right: int, new: int) -> None:
    note_characters(limits.characters, left, right, new)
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
    """Merge a pair from left to right, and return the number of occurrences merged.

    The slots of those occurrences move to the front of `places`.
    """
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
    """Sum the weights of each neighbour. Return the number of distinct neighbours."""
    neighbours = run = 0
    for i in range(len(places)):
        run = _run_of(slots.run_ends, places[i], run)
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
    """Index the pairs that the new token forms, with one look-up for each distinct neighbour."""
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
    """Lower the counts of the pairs that the merge broke up.

    This step must come last: in `abab`, the first occurrence makes a pair that the second removes.
    """
    for neighbour in scratch.distinct[:neighbours]:
        prefetch(index.pairs, 4 * home_row(index.pairs, _key_beside(neighbour, left, right)))
    for neighbour in scratch.distinct[:neighbours]:
        entry = find_row(index.pairs, _key_beside(neighbour, left, right))
        if index.pairs[entry, KEY]:
            index.pairs[entry, COUNT] -= scratch.totals[neighbour, _WEIGHT]
        scratch.totals[neighbour, _WEIGHT] = scratch.totals[neighbour, _USES] = 0


@step
def _run_of(ends: Int64s, at: int, run: int) -> int:
    """Return the run or group that holds slot `at`, by bisection from an earlier `run`."""
    last = len(ends) - 1
    while ends[run] <= at:
        middle = (run + last + 1) >> 1
        if ends[middle - 1] <= at:
            run = middle
        else:
            last = middle - 1
    return run


@step
def _key_beside(neighbour: int, left: int, right: int) -> int:
    """Return the key of the pair that a neighbour forms with the nearer of `left` and `right`."""
    return pair_key(right, neighbour >> 1) if neighbour & 1 else pair_key(neighbour >> 1, left)


@step
def _track(index: Index, key: int, count: int, length: int) -> int:
    """Add a pair to the index, with room for `length` positions. Return its row."""
    entry = find_row(index.pairs, key)
    index.pairs[entry, KEY], index.pairs[entry, COUNT] = key, count
    index.pairs[entry, START], index.pairs[entry, LENGTH] = index.used[POSITIONS], length
    index.used[PAIRS] += 1
    index.used[POSITIONS] += length
    index.used[QUEUED] += 1
    sift_up(index.queue, index.used[QUEUED] - 1, count, key)
    return entry


@step
def _pop_best(index: Index) -> int:
    """Take the best pair off the heap and return its row, or -1 if no pair is left."""
    queue = index.queue
    while index.used[QUEUED]:
        queued, key = queue[0, 0], queue[0, 1]
        entry = find_row(index.pairs, key)
        count = index.pairs[entry, COUNT]
        if index.minimum <= count < queued:
            sift_down(queue, index.used[QUEUED], count, key)
            continue
        index.used[QUEUED] -= 1
        last = index.used[QUEUED]
        sift_down(queue, last, queue[last, 0], queue[last, 1])
        if count == queued:
            return entry
    return -1
