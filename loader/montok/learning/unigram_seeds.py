"""The pieces that pruning starts from: those of a BPE far larger than the wanted vocabulary."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

BYTES = 256
MAX_PIECE_BYTES = 64
"""This also bounds the edges at one place in a lattice, whatever the text repeats."""
FIRST_MERGES = 2**18
"""Enough for all of MonTok's sizes. It must not depend on the sizes that are asked for."""

_MOST_KEPT = 2 / 3


class Seed(NamedTuple):
    pieces: list[bytes]
    """The 256 bytes, then the rest by length, and within a length in the order of merging."""
    complete: bool
    """Whether the corpus has no more merges to give."""

    @property
    def capacity(self) -> int:
        """The largest vocabulary that it serves. Pruning needs a choice, if there is one."""
        return len(self.pieces) if self.complete else int(len(self.pieces) * _MOST_KEPT)


def seeds_for(
    sizes: Sequence[int],
    learn: Callable[[int], Sequence[bytes]],
    reserved: Sequence[bytes] = (),
) -> Iterator[Seed]:
    """Ever larger seeds, until one serves the largest of `sizes` or the corpus has no more.

    `learn` gives the tokens of up to so many merges. A size belongs to the first seed that serves
    it, and seeds too small for any size are not learned.
    """
    merges, unserved = FIRST_MERGES, list(sizes)
    while unserved:
        if min(unserved) <= (BYTES + merges) * _MOST_KEPT:
            tokens = learn(merges)
            seed = Seed(_pieces(tokens, reserved), complete=len(tokens) < merges)
            yield seed
            unserved = [] if seed.complete else [size for size in sizes if size > seed.capacity]
        merges *= 4


def _pieces(tokens: Sequence[bytes], reserved: Sequence[bytes]) -> list[bytes]:
    """The bytes and `tokens`, but for those too long or with a `reserved` string."""
    pieces = [token for token in tokens if len(token) <= MAX_PIECE_BYTES]
    for string in reserved:
        pieces = [piece for piece in pieces if string not in piece]
    return [bytes([byte]) for byte in range(BYTES)] + sorted(pieces, key=len)
