"""The merge engine, which continues BPE from any weighted sequences of token ids.

The engine works in rounds. A round packs the tokens together, counts every pair, and indexes the
pairs that may still win. It then merges until the index has no pair or no room left. Memory is
allocated only at the start of a round.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike

from montok.learning import merge_kernels as kernels
from montok.learning.characters import character_table
from montok.learning.jit import LANES
from montok.learning.merge_kernels import COUNT, LENGTH, Followers, Index, Limits, Scratch, Slots
from montok.learning.sequences import SEVERAL, Int32s, Int64s, Sequences
from montok.runtime.progress import Progress, silent
from montok_manifests.errors import InputError

MAX_SLOTS = 2**31 - 1
"""The index stores positions in 32 bits."""

NO_LIMITS = Limits(np.empty((0, 3), np.int32), np.empty((0, 0), np.int32), 0)

# Python reports progress and notices Ctrl-C only between calls of the kernel. Later merges are
# quicker, so later calls make more of them.
_FIRST_MERGES_PER_CALL = 512


def learn_merges(
    sequences: Sequences,
    new_ids: Sequence[int],
    min_frequency: int = 2,
    progress: Progress = silent,
    limits: Limits = NO_LIMITS,
    *,
    whole_characters: Mapping[int, bytes] | None = None,
    origins: Int64s | None = None,
) -> Int64s:
    """Return a row of (left id, right id, new id) for each of `new_ids`, until the pairs run out.

    The most frequent pair is merged first, and ties go to the lowest ids. `new_ids` must be
    distinct, and must not occur in the sequences.

    If `whole_characters` gives the bytes of each id, merges follow the rule of `characters.py`.
    If `origins` gives the origin of each sequence, a pair that only one document has is not merged.
    """
    merges = unfilled_merges(new_ids)
    boundary = max(int(sequences.items.max(initial=0)), int(merges[:, 2].max(initial=0))) + 1
    if whole_characters is not None:
        limits = limits._replace(characters=character_table(whole_characters, boundary + 1))
    slots = lay_out(sequences, origins, by_weight(sequences), boundary, np.int32)
    del sequences  # If the caller has not kept them, the index can have their memory.
    return merge_by_index(slots, merges, 0, min_frequency, progress, limits)


def unfilled_merges(new_ids: Sequence[int]) -> Int64s:
    merges = np.zeros((len(new_ids), 3), np.int64)
    merges[:, 2] = new_ids
    return merges


def merge_by_index(
    slots: Slots, merges: Int64s, done: int, min_frequency: int, progress: Progress, limits: Limits
) -> Int64s:
    """Fill the rows of `merges` after the first `done`, and return all the filled rows.

    The slots must be compact: one for each token.
    """
    # This is room for the worst case. Pages that are never written take no memory.
    scratch = Scratch(
        beside=np.empty(len(slots.ids), np.int32),  # Two for each merge, which takes two slots.
        distinct=np.empty(2 * len(slots.spans), np.int32),
        totals=np.zeros((2 * len(slots.spans), 4), np.int64),
    )
    floor = max(min_frequency, 1)
    ceiling = 2**63 - 1  # Any pair that is left at or above this count is from one document.
    while done < len(merges) and len(slots.run_ends) and ceiling > floor:
        followers, positions = _sort_followers(slots)
        pairs = _count_pairs(slots, followers, scratch, floor, limits)
        counts = pairs[:, COUNT]
        minimum = max(_likely_cut_off(counts[counts < ceiling], len(merges) - done), floor)
        pairs = pairs[counts >= minimum]
        if not len(pairs):
            break
        index = _index(slots, pairs, minimum, limits, positions)
        kernels.fill_index(followers, pairs, np.zeros(len(slots.spans), np.int64), index)
        while done < len(merges):
            progress("Merging", done, len(merges))
            wanted = merges[done : done + max(_FIRST_MERGES_PER_CALL, done // 2)]
            made, is_out_of_pairs = kernels.merge(slots, index, scratch, wanted)
            done, ceiling = done + made, minimum if is_out_of_pairs else ceiling
            if made < len(wanted):
                break
        del followers, positions, index, counts  # Free these before the next round allocates.
        if done < len(merges):
            slots = kernels.compacted(slots)
    return merges[:done]


def by_weight(sequences: Sequences) -> Int64s:
    """Return the indices of the sequences that contain a pair, in order of weight."""
    lengths, weights = np.diff(sequences.bounds), sequences.weights
    order = np.flatnonzero((lengths > 1) & (weights > 0))
    if (size := 1 + int(lengths[order].sum()) + len(order)) > MAX_SLOTS:
        raise InputError(
            f"The distinct pre-tokens hold {size:,} symbols, and the limit is {MAX_SLOTS:,}. "
            "Use --size to read less of the corpus."
        )
    return order[np.argsort(weights[order], kind="stable")]


def lay_out(
    sequences: Sequences, origins: Int64s | None, order: Int64s, boundary: int, dtype: DTypeLike
) -> Slots:
    """Return the slots of the sequences in `order`, in an array with `LANES` spare items."""
    ends = 1 + np.cumsum(np.diff(sequences.bounds)[order] + 1)
    ids = np.empty(int(ends.max(initial=1)) + LANES, dtype)[:-LANES]
    kernels.lay_out(sequences, order, ids, boundary)
    weights = sequences.weights[order]
    origins = np.full(len(order), SEVERAL, np.int64) if origins is None else origins[order]
    ends_run = np.diff(weights, append=0) != 0
    ends_group = ends_run | (np.diff(origins, append=0) != 0)
    runs, groups = (ends[ends_run], weights[ends_run]), (ends[ends_group], origins[ends_group])
    return Slots(ids, np.ones(boundary + 1, np.int32), boundary, *runs, *groups)


def _sort_followers(slots: Slots) -> tuple[Followers, Int32s]:
    """Return the followers, and an array for the index's positions that shares their memory.

    The positions fill the array from its start. The followers begin one group's length further on,
    so no follower is overwritten before it has been read.
    """
    counts = np.zeros(slots.boundary + 1, np.int64)
    kernels.count_ids(slots.ids[:-1], counts)
    lead = 2 * int(counts.max())
    positions = np.empty(lead + 2 * len(slots.ids), np.int32)
    followers = Followers(positions[lead:].reshape(-1, 2), np.cumsum(counts) - counts)
    kernels.sort_followers(slots, followers)
    return followers, positions


def _count_pairs(
    slots: Slots, followers: Followers, scratch: Scratch, minimum: int, limits: Limits
) -> Int64s:
    most = np.minimum(np.diff(followers.ends, prepend=0), len(followers.ends)).sum()
    rows = np.empty((int(most), 4), np.int64)
    return rows[: kernels.count_pairs(slots, followers, scratch, minimum, limits, rows)]


def _likely_cut_off(counts: Int64s, merges_left: int) -> int:
    """Guess the count of the last merge. A guess that is too high only costs another round."""
    candidates = 2 * merges_left + 4096
    return int(np.partition(counts, -candidates)[-candidates]) if len(counts) > candidates else 0


def _index(slots: Slots, pairs: Int64s, minimum: int, limits: Limits, positions: Int32s) -> Index:
    # Merging one occurrence adds up to two pairs. The first merge of a round must always fit.
    first = 2 * min(len(slots.spans), int(pairs[:, LENGTH].max()))
    most = len(pairs) + max(len(pairs), first)
    table = np.zeros((1 << (2 * most - 1).bit_length(), 4), np.int64)  # At most half full.
    queue = np.empty((len(table) // 2, 2), np.int64)
    used = np.array([0, kernels.NOWHERE + 1, 0], np.int64)
    return Index(minimum, limits, table, positions, queue, used)
