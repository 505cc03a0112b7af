"""Apply BPE merges as `tokenizers` does, undo them, and count tokens at every size.

Merges apply in order, so undoing the last ones equals encoding without them.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from montok.formats.tokenizer_json import TokenizerFile
from montok.learning.jit import MIX, kernel, step
from montok.learning.sequences import Int32s, Int64s, Sequences

_KEY, _RANK = range(2)
_NO_MERGE = 2**63 - 1


class Encoder(NamedTuple):
    byte_ids: Int32s
    merges: Int64s
    """Rows of (left id, right id, new id), in order of rank."""
    ranks: Int64s
    """Rows of (key, rank), by open addressing. An empty row has the key 0."""


class _Word(NamedTuple):
    """The tokens of one string, as a linked list over the places of their first bytes."""

    ids: Int32s
    before: Int32s
    after: Int32s
    best: Int64s
    """A tournament of `rank << 32 | place`: the winner is at 1, and the places are the leaves."""


def merge_rows(file: TokenizerFile) -> Int64s:
    """The merges of a BPE, as rows of (left id, right id, new id)."""
    return np.array(file.merge_ids(), np.int64).reshape(-1, 3)


def encoder_of(byte_ids: Int32s, merges: Int64s) -> Encoder:
    encoder = Encoder(byte_ids, merges, np.zeros((2 << len(merges).bit_length(), 2), np.int64))
    _fill_ranks(encoder)
    return encoder


def encode(strings: Sequences, encoder: Encoder) -> Sequences:
    """The token ids of each non-empty byte string."""
    longest = int(np.diff(strings.bounds).max(initial=0))
    ids, before, after = np.empty((3, longest), np.int32)
    word = _Word(ids, before, after, np.empty(2 * longest, np.int64))
    items, bounds = np.empty(strings.bounds[-1], np.int32), np.zeros_like(strings.bounds)
    _encode(strings, encoder, word, items, bounds)
    return Sequences(items[: bounds[-1]], bounds, strings.weights)


def substitute(sequences: Sequences, table: Sequences) -> Sequences:
    """Replace each item `i` with the sequence `i` of `table`."""
    bounds = np.zeros_like(sequences.bounds)
    _measure(sequences, table, bounds)
    items = np.empty(bounds[-1], np.int32)
    _substitute(sequences, table, items)
    return Sequences(items, bounds, sequences.weights)


def undo_merges(encoded: Sequences, merges: Int64s, size: int, tokens: int) -> Sequences:
    """The encoding at a smaller `size`, where `size_curve` has `tokens`."""
    applied = _applied(merges)
    parts = np.full((int(merges[:, 2].max(initial=0)) + 1, 2), -1, np.int32)
    parts[applied[:, 2]] = applied[:, :2]
    items, bounds = np.empty(tokens, np.int32), np.zeros_like(encoded.bounds)
    _split(encoded, parts, size, np.empty(len(parts), np.int32), items, bounds)
    return Sequences(items, bounds, encoded.weights)


def size_curve(ids: Int32s, merges: Int64s, size: int) -> Int64s:
    """At each size up to `size`, the tokens in the text that gave `ids`.

    For a BPE of ours, whose ids ascend with its merges.
    """
    applied = _applied(merges)
    by_merges = np.empty(len(applied) + 1, np.int64)
    _count_and_hand_down(ids, applied, np.zeros(size, np.int64), by_merges)
    # A size has the merges that make the ids below it.
    merges_at: Int64s = np.bincount(applied[:, 2] + 1, minlength=size + 1).cumsum()
    return by_merges[merges_at]


def tokens_by_merges(uses: Mapping[int, int], merges: Sequence[Sequence[int]]) -> list[int]:
    """The tokens that a text takes with none of the merges, with the first, and so on to all.

    This is `size_curve` for the `uses` of each id, however the ids are numbered. It runs no kernel.
    """
    by_merges = [sum(uses.values())] * (len(merges) + 1)
    _hand_down(merges, defaultdict(int, uses), by_merges)
    return by_merges


def _applied(merges: Int64s) -> Int64s:
    """Without any merge that makes a special token, since that one is cut out of the text first."""
    return merges[merges[:, 2] > np.maximum(merges[:, 0], merges[:, 1])]


@kernel
def _count_and_hand_down(ids: Int32s, merges: Int64s, uses: Int64s, by_merges: Int64s) -> None:
    for id in ids:
        uses[id] += 1
    by_merges[len(merges)] = len(ids)
    _hand_down(merges, uses, by_merges)


@step
def _hand_down(merges: Any, uses: Any, by_merges: Any) -> None:
    """Undo the merges from the last, whose count of tokens is given. Takes arrays or lists."""
    for rank in range(len(merges) - 1, -1, -1):
        merge = merges[rank]
        count = uses[merge[2]]
        by_merges[rank] = by_merges[rank + 1] + count
        if count:
            uses[merge[0]] += count
            uses[merge[1]] += count


@kernel
def _split(
    encoded: Sequences, parts: Int32s, size: int, stack: Int32s, items: Int32s, bounds: Int64s
) -> None:
    written = 0
    for i in range(1, len(bounds)):
        for at in range(encoded.bounds[i - 1], encoded.bounds[i]):
            token = encoded.items[np.uint64(at)]
            if token < size:
                items[np.uint64(written)] = token
                written += 1
                continue
            stack[0], depth = token, 1
            while depth:
                id = stack[depth - 1]
                if id < size:
                    items[written] = id
                    written, depth = written + 1, depth - 1
                else:
                    stack[depth - 1], stack[depth] = parts[id, 1], parts[id, 0]
                    depth += 1
        bounds[i] = written


@kernel
def _measure(sequences: Sequences, table: Sequences, bounds: Int64s) -> None:
    total = 0
    for i in range(1, len(bounds)):
        for item in sequences.items[sequences.bounds[i - 1] : sequences.bounds[i]]:
            total += table.bounds[item + 1] - table.bounds[item]
        bounds[i] = total


@kernel
def _substitute(sequences: Sequences, table: Sequences, items: Int32s) -> None:
    at = 0
    for item in sequences.items:
        for source in range(table.bounds[item], table.bounds[item + 1]):
            items[at] = table.items[source]
            at += 1


@kernel
def _fill_ranks(encoder: Encoder) -> None:
    for rank in range(len(encoder.merges)):
        key = _key(encoder.merges[rank, 0], encoder.merges[rank, 1])
        slot = _slot(encoder.ranks, key)
        encoder.ranks[slot, _KEY], encoder.ranks[slot, _RANK] = key, rank


@kernel
def _encode(
    strings: Sequences, encoder: Encoder, word: _Word, items: Int32s, bounds: Int64s
) -> None:
    written = 0
    for i in range(1, len(bounds)):
        start, length = strings.bounds[i - 1], strings.bounds[i] - strings.bounds[i - 1]
        for place in range(length):
            word.ids[place] = encoder.byte_ids[strings.items[start + place]]
            word.before[place], word.after[place] = place - 1, place + 1
        _merge_all(word, length, encoder)
        place = 0
        while place < length:
            items[written] = word.ids[place]
            written += 1
            place = word.after[place]
        bounds[i] = written


@step
def _merge_all(word: _Word, length: int, encoder: Encoder) -> None:
    """The merge of the lowest rank goes first, and of those the leftmost."""
    best = word.best
    for place in range(length):
        best[length + place] = _candidate(word, length, place, encoder)
    for node in range(length - 1, 0, -1):
        best[node] = min(best[2 * node], best[2 * node + 1])
    while best[1] != _NO_MERGE:
        place = best[1] & 0xFFFFFFFF
        absorbed = word.after[place]
        word.ids[place] = encoder.merges[best[1] >> 32, 2]
        word.after[place] = word.after[absorbed]
        if word.after[place] < length:
            word.before[word.after[place]] = place
        _replay(best, length + absorbed, _NO_MERGE)
        _replay(best, length + place, _candidate(word, length, place, encoder))
        if place:
            left = word.before[place]
            _replay(best, length + left, _candidate(word, length, left, encoder))


@step
def _candidate(word: _Word, length: int, place: int, encoder: Encoder) -> int:
    """The merge of the token at `place` with the next one."""
    if word.after[place] == length:
        return _NO_MERGE
    slot = _slot(encoder.ranks, _key(word.ids[place], word.ids[word.after[place]]))
    rank: int = encoder.ranks[slot, _RANK]
    return rank << 32 | place if encoder.ranks[slot, _KEY] else _NO_MERGE


@step
def _replay(best: Int64s, node: int, value: int) -> None:
    """Set a leaf, and decide the matches above it again."""
    best[node] = value
    while node > 1:
        value = min(value, best[node ^ 1])
        node >>= 1
        best[node] = value


@step
def _key(left: int, right: int) -> int:
    return (left + 1) << 32 | right


@step
def _slot(ranks: Int64s, key: int) -> int:
    slot = (key ^ key >> 29) * MIX >> 32 & (len(ranks) - 1)
    while ranks[slot, _KEY] != key and ranks[slot, _KEY]:
        slot = (slot + 1) & (len(ranks) - 1)
    return slot
