"""The one shape that data has in this package."""

from collections.abc import Iterable, Sequence, Sized
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]


class Sequences(NamedTuple):
    """Weighted sequences, end to end: the bytes of pre-tokens, or token ids.

    Sequence `i` is `items[bounds[i] : bounds[i + 1]]`, and it occurs `weights[i]` times.
    """

    items: NDArray[Any]
    bounds: Int64s
    weights: Int64s


def pack(sequences: Sequence[Sequence[int]], weights: Iterable[int]) -> Sequences:
    """Build `Sequences` from lists of ids."""
    items = np.fromiter(chain.from_iterable(sequences), np.int32)
    return Sequences(items, bounds_of(sequences), np.fromiter(weights, np.int64))


def bounds_of(sequences: Sequence[Sized]) -> Int64s:
    """Where each sequence starts once all are joined, and where the last one ends."""
    return np.fromiter(chain([0], map(len, sequences)), np.int64).cumsum()


def concatenate(parts: Sequence[Sequences]) -> Sequences:
    starts = bounds_of([part.items for part in parts])
    bounds = [part.bounds[1:] + start for part, start in zip(parts, starts, strict=False)]
    return Sequences(
        np.concatenate([part.items for part in parts]),
        np.concatenate([[0], *bounds]),
        np.concatenate([part.weights for part in parts]),
    )


def select(sequences: Sequences, wanted: NDArray[np.bool_]) -> Sequences:
    lengths = np.diff(sequences.bounds)
    bounds = np.concatenate([[0], lengths[wanted].cumsum()])
    return Sequences(sequences.items[np.repeat(wanted, lengths)], bounds, sequences.weights[wanted])
