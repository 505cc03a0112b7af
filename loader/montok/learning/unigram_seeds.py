"""The pieces that pruning starts from: those of a BPE far larger than the wanted vocabulary."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from montok.learning.merging import learn_merges
from montok.learning.sequences import Sequences
from montok.progress import Progress, silent

BYTES = 256
MAX_PIECE_BYTES = 64
"""This also bounds the edges at one place in a lattice, whatever the text repeats."""


class Seed(NamedTuple):
    pieces: list[bytes]
    """The 256 bytes, then the rest by length, and within a length in the order of merging."""
    complete: bool
    """Whether the corpus has no more merges to give."""


def learn_seed(
    pretokens: Sequences,
    merges: int,
    min_frequency: int = 2,
    reserved: Sequence[bytes] = (),
    progress: Progress = silent,
) -> Seed:
    """The pieces of up to so many `merges`, but for those too long or with a `reserved` string."""
    possible = min(merges, len(pretokens.items))
    rows = learn_merges(pretokens, range(BYTES, BYTES + possible), min_frequency, progress)
    pieces = [bytes([byte]) for byte in range(BYTES)]
    for left, right in zip(rows[:, 0].tolist(), rows[:, 1].tolist(), strict=True):
        pieces.append((pieces[left] + pieces[right])[: MAX_PIECE_BYTES + 1])
    pieces = [piece for piece in dict.fromkeys(pieces) if len(piece) <= MAX_PIECE_BYTES]
    for string in reserved:
        pieces = [piece for piece in pieces if string not in piece]
    return Seed(sorted(pieces, key=len), complete=len(rows) < merges)
