"""`Sequences`, the flat arrays in which kernels take and return text and token ids."""

from collections.abc import Callable, Iterable, Sequence, Sized
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from montok.learning.jit import LANES
from montok.runtime.workers import side_by_side

T = TypeVar("T")
Bytes = NDArray[np.uint8]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]

PADDING = LANES
"""Kernels read text in blocks, so this many spare bytes must follow the last string."""
SEVERAL = 0
"""A sequence's origin identifies the only document that it occurs in, or else is this."""
_MIN_ITEMS_PER_THREAD = 1 << 16


class Sequences(NamedTuple):
    """Many weighted sequences in one array: the bytes of pre-tokens, or token ids.

    Sequence `i` is `items[bounds[i] : bounds[i + 1]]`, and it occurs `weights[i]` times.
    """

    items: NDArray[Any]
    bounds: Int64s
    weights: Int64s


def pack(
    sequences: Sequence[Sequence[int]], weights: Iterable[int], dtype: DTypeLike = np.int32
) -> Sequences:
    """Build `Sequences` from lists of ids."""
    items = np.fromiter(chain.from_iterable(sequences), dtype)
    return Sequences(items, bounds_of(sequences), np.fromiter(weights, np.int64))


def padded(texts: Sequence[bytes], weights: Sequence[int] | None = None) -> Sequences:
    """Build `Sequences` from byte strings, followed by `PADDING`. The default weight is 1."""
    items = np.frombuffer(bytearray().join([*texts, bytes(PADDING)]), np.uint8)
    counts = np.ones(len(texts), np.int64) if weights is None else np.array(weights, np.int64)
    return Sequences(items, bounds_of(texts), counts)


def texts_of(strings: Sequences, places: Int64s | slice = slice(None)) -> list[bytes]:
    """Return the byte strings with the indices `places`, or all of them."""
    text, (starts, ends) = strings.items.data, (strings.bounds[:-1], strings.bounds[1:])
    edges = zip(starts[places].tolist(), ends[places].tolist(), strict=True)
    return [bytes(text[start:end]) for start, end in edges]


def bounds_of(sequences: Sequence[Sized]) -> Int64s:
    """Return the offset of each sequence in their concatenation, and then the total length."""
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


def spliced(sequences: Sequences, places: Int64s, others: Sequence[NDArray[Any]]) -> Sequences:
    """Replace the sequences at the ascending indices `places` with `others`. Keeps any padding."""
    if not len(places):
        return sequences
    items, bounds, weights = sequences
    parts = [items[: bounds[places[0]]]]
    gaps = zip(others, bounds[places + 1].tolist(), [*bounds[places[1:]], None], strict=True)
    for other, start, end in gaps:
        parts += other, items[start:end]
    lengths = np.diff(bounds)
    lengths[places] = list(map(len, others))
    return Sequences(np.concatenate(parts), np.r_[0, lengths.cumsum()], weights)


def share_out(work: Callable[[Sequences], T], sequences: Sequences, threads: int) -> list[T]:
    """Run `work` on parts of about equal length, one to a thread. The parts share `items`."""
    items, bounds, weights = sequences
    threads = min(threads, int(bounds[-1]) // _MIN_ITEMS_PER_THREAD)
    if threads < 2:
        return [work(sequences)]
    cuts = np.searchsorted(bounds, np.arange(threads) * bounds[-1] // threads).tolist()
    parts = [
        Sequences(items, bounds[first : stop + 1], weights[first:stop])
        for first, stop in pairwise([*cuts, len(weights)])
    ]
    return list(side_by_side(work, parts, threads))


def grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """Return `array` if it has `length` rows, and otherwise a longer copy that ends in zeros."""
    if length <= len(array):
        return array
    # Pages that are not yet written take no memory, while each copy takes time.
    longer = np.zeros((4 * length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer
