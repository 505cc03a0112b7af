"""The kernels that walk Unigram lattices. `prune.py` allocates their arrays and runs them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from montok.learning.jit import kernel, prefetch, step
from montok.learning.sequences import Int32s, Int64s, Sequences
from montok.learning.unigram.lattice import NO_PIECE, Lattices

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

EDGE = np.dtype([("piece", "i4"), ("length", "i4"), ("shorter", "i4"), ("probability", "f4")])
Edges = NDArray[Any]
"""An `EDGE` for each piece of the seed. A pruned piece has the edge of its longest kept prefix."""

# The probability of a long string is below any float, so it is kept as `mass / _SCALE**level`.
_SCALE = 2.0**256
_NEGLIGIBLE = 2.0**-32
_ENDLESS = 2**62
_LOOKAHEAD = 24


class PathSums(NamedTuple):
    """Work space for forward-backward, with an item for each byte of a string and for its end."""

    masses: Floats
    """With `levels`, the probability of the rest of the string. No mass is below `1 / _SCALE`."""
    levels: Int32s
    visits: Floats
    """The probability that a piece starts here. All zero between strings."""


class Splits(NamedTuple):
    """How each piece would be encoded if it were not in the vocabulary."""

    parts: Int32s
    """Indexed like the bytes of the pieces. The byte at which a part starts holds the part's id."""
    counts: Int64s


@kernel
def link_edges(lattices: Lattices, kept: Flags, probabilities: Floats, edges: Edges) -> None:
    """Fill `edges`. This relies on prefixes preceding their pieces, and on bytes being kept."""
    bounds = lattices.seed.bounds
    for piece in range(len(edges)):
        prefix, edge = lattices.shorter[piece], edges[piece]
        if kept[piece]:
            edge["piece"], edge["length"] = piece, bounds[piece + 1] - bounds[piece]
            edge["shorter"] = NO_PIECE if prefix == NO_PIECE else edges[prefix]["piece"]
            edge["probability"] = probabilities[piece]
        else:
            edges[piece] = edges[prefix]


@kernel
def add_expected_uses(
    lattice: Sequences, edges: Edges, scratch: PathSums, unit: float, uses: Int64s
) -> None:
    """The E step of EM. One use adds `unit`, since integer sums do not depend on their order."""
    for i in range(len(lattice.weights)):
        longest = lattice.items[lattice.bounds[i] : lattice.bounds[i + 1]]
        _sum_backwards(longest, edges, scratch)
        _share_forwards(longest, edges, scratch, lattice.weights[i] * unit, uses)


@step
def _sum_backwards(longest: Int32s, edges: Edges, scratch: PathSums) -> None:
    """Compute the probability of the rest of the string from each byte, starting at the end."""
    masses, levels, _ = scratch
    masses[len(longest)], levels[len(longest)] = 1.0, 0
    for at in range(len(longest) - 1, -1, -1):
        prefetch(edges, longest[max(at - _LOOKAHEAD, 0)])
        mass, level, piece = 0.0, levels[at + 1], longest[at]
        while piece != NO_PIECE:
            edge = edges[np.uint32(piece)]  # Unsigned, or numba checks for a negative index.
            end = np.uint64(at + edge["length"])
            if levels[end] < level:
                mass, level = _lowered(mass, level - levels[end]), levels[end]
            mass += edge["probability"] * _lowered(masses[end], levels[end] - level)
            piece = edge["shorter"]
        if mass < 1 / _SCALE:
            mass, level = mass * _SCALE, level + 1
        masses[at], levels[at] = mass, level


@step
def _share_forwards(
    longest: Int32s, edges: Edges, scratch: PathSums, weight: float, uses: Int64s
) -> None:
    """Share the visits to each byte among its edges, in proportion to their paths' probability."""
    masses, levels, visits = scratch
    visits[0] = 1.0
    for at in range(len(longest)):
        here, visits[at] = visits[at], 0.0
        if here < _NEGLIGIBLE:  # Most places are, such as those inside a character.
            continue
        per_mass, piece = here / masses[at], longest[at]
        while piece != NO_PIECE:
            edge = edges[np.uint32(piece)]
            end = np.uint64(at + edge["length"])
            share = per_mass * edge["probability"] * masses[end]
            if levels[end] < levels[at]:  # By one at most: see `_sum_backwards`.
                share *= _SCALE
            share = _lowered(share, levels[end] - levels[at])
            visits[end] += share
            uses[np.uint32(edge["piece"])] += int(share * weight)
            piece = edge["shorter"]
    visits[len(longest)] = 0.0


@step
def _lowered(mass: float, levels: int) -> float:
    while levels > 0:
        mass, levels = mass / _SCALE, levels - 1
    return mass


@kernel
def split_pieces(
    lattice: Sequences, edges: Edges, pieces: Int64s, costs: Int64s, rest: Int64s, splits: Splits
) -> None:
    """Find the cheapest split of each of `pieces`, which must ascend, into smaller pieces.

    A piece that costs as much as its split would never be used, so its cost is lowered to just
    below the split's. Parts precede their piece, so their costs are final by then.
    """
    for piece in pieces:
        start, stop = lattice.bounds[piece], lattice.bounds[piece + 1]
        for longest in lattice.items[start:stop]:
            prefetch(edges, longest)
        parts = splits.parts[start:stop]
        _viterbi(lattice.items[start:stop], edges, costs, rest, parts)
        at = count = 0
        while at < len(parts):
            at, count = at + edges[parts[at]]["length"], count + 1
        splits.counts[piece] = count
        costs[piece] = min(costs[piece], rest[0] - 1)


@step
def _viterbi(longest: Int32s, edges: Edges, costs: Int64s, rest: Int64s, parts: Int32s) -> None:
    """Find the cheapest split of a piece into two or more parts.

    For each byte, `rest` gets the lowest cost of the remainder, and `parts` gets its first part.
    """
    rest[len(longest)] = 0
    for at in range(len(longest) - 1, -1, -1):
        best, part = _ENDLESS, NO_PIECE
        piece = longest[at] if at else edges[longest[0]]["shorter"]
        while piece != NO_PIECE:
            edge = edges[np.uint32(piece)]
            cost = costs[np.uint32(edge["piece"])] + rest[np.uint64(at + edge["length"])]
            best, part = min(cost, best), edge["piece"] if cost < best else part
            piece = edge["shorter"]
        rest[at], parts[at] = best, part


@kernel
def hand_over(bounds: Int64s, parts: Int32s, pruned: Int64s, uses: Floats) -> None:
    """Add the uses of pruned pieces to their parts. `pruned` descends, as a part may be pruned."""
    for piece in pruned:
        at = bounds[piece]
        while at < bounds[piece + 1]:
            part = parts[at]
            uses[part] += uses[piece]
            at += bounds[part + 1] - bounds[part]
        uses[piece] = 0.0
