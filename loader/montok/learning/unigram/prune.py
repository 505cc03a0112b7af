"""Unigram training: alternate EM and pruning, from a large seed down to each wanted size.

The vocabulary is halved repeatedly. Each wanted size is pruned from the last halving that is at
least as large, so its result does not depend on which other sizes are wanted.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from montok.learning.sequences import Int64s, Sequences, share_out
from montok.learning.unigram import kernels
from montok.learning.unigram.kernels import EDGE, Edges, Flags, Floats, PathSums, Splits
from montok.learning.unigram.lattice import Lattices, build_lattices
from montok.runtime.progress import Progress, silent

COSTS_PER_NAT = 64
"""Scores are multiples of 1/64, so their sums are exact and every encoder sees the same ties."""

_CUT = 0.95
"""The share of pieces that one pruning step keeps, before the rest are ranked again."""

BYTES = 256
MAX_PIECE_BYTES = 64
"""This also limits the edges that start at one byte of a lattice, even in repetitive text."""


class Model(NamedTuple):
    """For each piece of the seed, whether it is kept and how often the corpus uses it."""

    kept: Flags
    uses: Floats

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.kept))

    @property
    def probabilities(self) -> Floats:
        """Each piece gets one extra use, so that bytes missing from the corpus stay possible."""
        smoothed = (self.uses + 1) * self.kept
        return smoothed / float(smoothed.sum())


class Checkpoint(NamedTuple):
    pieces: Int64s
    """Indices into the seed, ascending."""
    scores: Floats
    """Log probabilities. Each piece scores higher than any split of it."""


def learn_unigrams(
    pretokens: Sequences,
    seed: Sequence[bytes],
    sizes: Sequence[int],
    threads: int = 1,
    progress: Progress = silent,
) -> Iterator[Checkpoint]:
    """Yield a checkpoint for each of `sizes`, which descend from at most `len(seed)` to 256."""
    progress("Building lattices")
    lattices = build_lattices(pretokens, seed, threads)
    uniform = Model(np.ones(len(seed), np.bool_), np.zeros(len(seed)))
    halved = pruned = reestimate(lattices, uniform, threads)

    def descend(size: int) -> Model:
        """All sizes below one halving take the same whole steps, so `pruned` keeps the latest."""
        nonlocal pruned
        progress("Pruning", len(seed) - size, len(seed) - sizes[-1])
        while (staying := int(pruned.size * _CUT)) > size:
            pruned = _prune(lattices, pruned, staying)
        return reestimate(lattices, _prune(lattices, pruned, size), threads)

    for size in sizes:
        while halved.size // 2 >= size:
            halved = pruned = descend(halved.size // 2)
        model = halved if size == halved.size else descend(size)
        costs = _split(lattices, model)[1][model.kept]
        yield Checkpoint(np.flatnonzero(model.kept), -costs / COSTS_PER_NAT)


def reestimate(lattices: Lattices, model: Model, threads: int = 1) -> Model:
    """One round of EM."""
    edges = edges_of(lattices, model.kept, model.probabilities)
    return model._replace(uses=expected_uses(lattices, edges, threads))


def expected_uses(lattices: Lattices, edges: Edges, threads: int = 1) -> Floats:
    """Return the expected number of uses of each piece in the corpus."""
    lengths = np.diff(lattices.corpus.bounds)
    places = int(lengths.max(initial=0)) + 1
    # The finest unit that cannot overflow, since no piece has more uses than the corpus has bytes.
    unit = 2.0 ** (62 - int(lengths @ lattices.corpus.weights).bit_length())

    def count(part: Sequences) -> Int64s:
        scratch = PathSums(np.empty(places), np.empty(places, np.int32), np.zeros(places))
        uses = np.zeros(len(edges), np.int64)
        kernels.add_expected_uses(part, edges, scratch, unit, uses)
        return uses

    uses: Floats = np.sum(share_out(count, lattices.corpus, threads), axis=0) / unit
    return uses


def _prune(lattices: Lattices, model: Model, size: int) -> Model:
    """Drop the pieces that save the fewest tokens.

    The parts of a dropped piece inherit its uses, which avoids another pass over the corpus.
    """
    model = Model(model.kept.copy(), model.uses.copy())
    pieces, _, splits = _split(lattices, model)
    # One use is subtracted, because a piece that occurred only once is unlikely to recur.
    saved = (model.uses[pieces] - 1) * (splits.counts[pieces] - 1)
    pruned = np.sort(pieces[np.argsort(-saved, kind="stable")[size - BYTES :]])[::-1].copy()
    kernels.hand_over(lattices.seed.bounds, splits.parts, pruned, model.uses)
    model.kept[pruned] = False
    return model


def _split(lattices: Lattices, model: Model) -> tuple[Int64s, Int64s, Splits]:
    """Return the kept pieces of several bytes, the cost of every piece, and their best splits."""
    seed = lattices.seed
    costs, kept = np.zeros(len(model.kept), np.int64), np.flatnonzero(model.kept)
    probabilities, pieces = model.probabilities, kept[BYTES:]
    costs[kept] = np.rint(-COSTS_PER_NAT * np.log(probabilities[kept]))
    splits = Splits(np.empty_like(seed.items), np.zeros_like(costs))
    rest = np.empty(seed.bounds[-1] - seed.bounds[-2] + 1, np.int64)
    kernels.split_pieces(
        seed, edges_of(lattices, model.kept, probabilities), pieces, costs, rest, splits
    )
    return pieces, costs, splits


def edges_of(lattices: Lattices, kept: Flags, probabilities: Floats) -> Edges:
    edges = np.empty(len(kept), EDGE)
    kernels.link_edges(lattices, kept, probabilities, edges)
    return edges
