"""The pieces that pruning starts from: those of a BPE far larger than the wanted vocabulary."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from montok.learning.merging import learn_merges
from montok.learning.sequences import Sequences
from montok.progress import Progress, silent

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


def learn_seeds(
    pretokens: Sequences,
    sizes: Sequence[int],
    min_frequency: int = 2,
    reserved: Sequence[bytes] = (),
    progress: Progress = silent,
) -> Iterator[Seed]:
    """Ever larger seeds, until one serves the largest of `sizes` or the corpus has no more.

    A size belongs to the first that serves it. Seeds too small for any size are not learned.
    """
    merges, unserved = FIRST_MERGES, list(sizes)
    while unserved:
        if min(unserved) <= (BYTES + merges) * _MOST_KEPT:
            seed = _learn_seed(pretokens, merges, min_frequency, reserved, progress)
            yield seed
            unserved = [] if seed.complete else [size for size in sizes if size > seed.capacity]
        merges *= 4


def _learn_seed(
    pretokens: Sequences,
    merges: int,
    min_frequency: int,
    reserved: Sequence[bytes],
    progress: Progress,
) -> Seed:
    """The pieces of up to so many `merges`, but for those too long or with a `reserved` string."""
    possible = min(merges, len(pretokens.items))
    rows = learn_merges(pretokens, range(BYTES, BYTES + possible), min_frequency, progress)
    pieces = [bytes([byte]) for byte in range(BYTES)]
    for left, right in zip(rows[:, 0].tolist(), rows[:, 1].tolist(), strict=True):
        # Cut short, or a long run of one character would double its pieces up to megabytes.
        pieces.append((pieces[left] + pieces[right])[: MAX_PIECE_BYTES + 1])
    pieces = [piece for piece in dict.fromkeys(pieces) if len(piece) <= MAX_PIECE_BYTES]
    for string in reserved:
        pieces = [piece for piece in pieces if string not in piece]
    return Seed(sorted(pieces, key=len), complete=len(rows) < merges)
