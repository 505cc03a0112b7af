"""What the merge engine keeps in memory, and what always holds of it."""

from typing import NamedTuple

from montok.learning.sequences import Int32s, Int64s

# The columns of a pair table, which uses open addressing. A pair's KEY orders it as its two ids
# would, and is never 0, which marks an empty slot.
KEY, COUNT, START, LENGTH = range(4)
# What `Index.used` counts.
PAIRS, POSITIONS, QUEUED = range(3)
# The columns of `Limits.shapes`.
WORDS, FIRST, LAST = range(3)
NOWHERE = 0
"""The position that takes the places of untracked pairs. That spares a branch."""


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


class Followers(NamedTuple):
    """A row of (place, id of the next cell) for each cell, grouped by its own id, ascending."""

    rows: Int32s
    ends: Int64s


class Scratch(NamedTuple):
    """What one merge finds beside it. A neighbour is `2 * id` to the left, `2 * id + 1` right."""

    beside: Int32s
    """The two neighbours of each place that was merged."""
    distinct: Int32s
    totals: Int64s
    """By neighbour; all zero between merges."""
