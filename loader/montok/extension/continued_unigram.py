"""Add pieces to a Unigram tokenizer, the base, without changing the scores of its own pieces.

BPE over characters proposes new pieces, so none has part of a character. The proposals that save
the fewest tokens are dropped, a few at a time.

A new piece scores just enough to beat its best split into other pieces. Its frequency in the corpus
would be a far higher score than the base gives a language that was rare in its own corpus, and new
pieces would then cut apart the words that the model already knows.
"""

from collections.abc import Sequence

import numpy as np

from montok.extension.goal import Goal, character_counts
from montok.formats.tokenizer_json import TokenizerFile
from montok.learning.counts.pretokens import characters_of
from montok.learning.sequences import Int64s
from montok.learning.unigram import kernels
from montok.learning.unigram.kernels import Edges, Floats, Splits
from montok.learning.unigram.lattice import Lattices, build_lattices
from montok.learning.unigram.prune import BYTES, MAX_PIECE_BYTES, edges_of, expected_uses

_PROPOSALS_PER_PIECE = 4
_SHARE_KEPT = 0.8
"""The share of the proposals that survives each round of pruning."""
_COSTS_PER_NAT = 2
"""Scores are rounded to this unit, and a new piece beats its best split by at least one unit."""
_IMPOSSIBLE = -60.0
"""The score of a byte that is not a piece. The lattice needs an edge at every byte."""


def continue_unigram(goal: Goal) -> dict[str, float]:
    """Up to `wanted` new pieces with their scores, beginning with characters that the base lacks.

    No score is below the base's lowest, because the unknown token's score is derived from that.
    """
    base, text = goal.base, characters_of(goal.pretokens)
    counts = character_counts(text)
    alphabet = list(counts)

    def is_new(piece: str) -> bool:
        return goal.is_new(base.token_of(piece.encode()))

    # A byte-level base can spell any character, so there a character competes like other pieces.
    lacking = sorted(filter(is_new, alphabet), key=counts.__getitem__, reverse=True)
    missing, optional = ([], lacking) if base.byte_level else (lacking[: goal.wanted], [])
    old = _usable_pieces(base, alphabet)
    room = goal.wanted - len(missing)
    merges = _PROPOSALS_PER_PIECE * room + len(old) if room else 0
    code_points = list(map(ord, alphabet))
    text = text._replace(items=np.searchsorted(code_points, text.items).astype(np.int32))
    found = dict.fromkeys(goal.proposals(text, goal.origins, alphabet, merges))
    proposed = (p for p in found if len(p.encode()) <= MAX_PIECE_BYTES and is_new(p))
    new = [piece.encode() for piece in (*missing, *optional, *proposed)]

    single_bytes = [bytes([byte]) for byte in range(BYTES)]
    seed = single_bytes + sorted({*old, *new} - {*single_bytes}, key=lambda p: (len(p), p))
    places = {piece: place for place, piece in enumerate(seed)}
    at = np.array([places[piece] for piece in new], np.int64)
    scores = np.array([old.get(piece, _IMPOSSIBLE) for piece in seed])
    lowest = min(base.scores.values())
    fit = _Fit(build_lattices(goal.pretokens, seed, goal.threads), scores, at, lowest)
    fit.prune(np.sort(at[len(missing) :]), room, goal)
    return {base.token_of(seed[place]): float(fit.scores[place]) for place in at[fit.kept[at]]}


def _usable_pieces(base: TokenizerFile, alphabet: Sequence[str]) -> dict[bytes, float]:
    """The scores of the base's pieces that the text may use, by their bytes."""
    known = set(base.token_of("".join(alphabet).encode()))
    return {
        base.bytes_of(piece): max(score, _IMPOSSIBLE)
        for piece, score in base.scores.items()
        if known.issuperset(piece) and piece and not piece.startswith("<0x")
    }


class _Fit:
    """The scores of all pieces in the lattice. Only those at the indices `new` change."""

    def __init__(self, lattices: Lattices, scores: Floats, new: Int64s, lowest: float) -> None:
        self._lattices, self._new, self._lowest = lattices, np.sort(new), lowest
        self.scores, self.kept = scores, np.ones(len(scores), np.bool_)

    def prune(self, proposed: Int64s, size: int, goal: Goal) -> None:
        """Keep up to `size` of the pieces at the indices `proposed`."""
        total = len(proposed)
        while True:
            goal.progress("Pruning", total - len(proposed), max(total - size, 1))
            parts = self._score_new_pieces()[proposed]
            uses = expected_uses(self._lattices, self._edges(), goal.threads)[proposed]
            if len(proposed) <= size:
                break
            # One use is not counted, since a piece that occurs once is unlikely to occur again.
            by_saving = np.argsort((1 - uses) * (parts - 1), kind="stable")
            staying = max(int(len(proposed) * _SHARE_KEPT), size)
            self.kept[proposed[by_saving[staying:]]] = False
            proposed = proposed[self.kept[proposed]]
        self.kept[proposed[np.rint(uses) < goal.min_frequency]] = False

    def _score_new_pieces(self) -> Int64s:
        """Score each above its best split into other pieces, and return the splits' lengths."""
        seed, pieces = self._lattices.seed, self._new[self.kept[self._new]]
        self.scores[pieces] = self._lowest
        # Round down, so that no split is really cheaper than it appears here.
        costs = np.floor(-self.scores * _COSTS_PER_NAT).astype(np.int64)
        splits = Splits(np.empty_like(seed.items), np.zeros_like(costs))
        rest = np.empty(seed.bounds[-1] - seed.bounds[-2] + 1, np.int64)
        kernels.split_pieces(seed, self._edges(), pieces, costs, rest, splits)
        self.scores[pieces] = -costs[pieces] / _COSTS_PER_NAT
        return splits.counts

    def _edges(self) -> Edges:
        return edges_of(self._lattices, self.kept, np.exp(self.scores))
