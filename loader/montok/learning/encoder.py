"""Apply BPE merges as `tokenizers` does, undo them, and count tokens at every vocabulary size.

Merges apply in order, so undoing the last merges gives the same ids as encoding without them.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from montok.formats.byte_level import BYTE_ALPHABET
from montok.formats.tokenizer_json import TokenizerFile
from montok.learning.jit import kernel, prefetch, step
from montok.learning.merge_kernels import count_ids
from montok.learning.pairs import KEY, find_row, home_row, pair_key
from montok.learning.sequences import Int32s, Int64s, Sequences

_RANK = 1
_NO_MERGE = 2**63 - 1


class Encoder(NamedTuple):
    byte_ids: Int32s
    merges: Int64s
    """Rows of (left id, right id, new id), in order of rank."""
    ranks: Int64s
    """A pair table with rows of (key, rank of the pair's merge)."""


class _Word(NamedTuple):
    """The tokens of one string, as a linked list that is indexed by each token's first byte."""

    ids: Int32s
    before: Int32s
    after: Int32s
    best: Int64s
    """A tournament tree of `rank << 32 | place`. The places are its leaves, and its root is 1."""


def merge_rows(file: TokenizerFile) -> Int64s:
    """Return the merges of a BPE as rows of (left id, right id, new id)."""
    return np.array(file.merge_ids(), np.int64).reshape(-1, 3)


def encoder_of_file(file: TokenizerFile) -> Encoder:
    """Return the encoder of a byte-level BPE that has a token for every byte."""
    byte_ids = np.array([file.vocab[character] for character in BYTE_ALPHABET], np.int32)
    return encoder_of(byte_ids, merge_rows(file))


def encoder_of(byte_ids: Int32s, merges: Int64s) -> Encoder:
    encoder = Encoder(byte_ids, merges, np.zeros((2 << len(merges).bit_length(), 2), np.int64))
    _fill_ranks(encoder)
    return encoder


def encode(strings: Sequences, encoder: Encoder) -> Sequences:
    """Return the token ids of each byte string. No string may be empty."""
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
    """Return the encoding at a smaller vocabulary `size`. `tokens` is its `size_curve` value."""
    applied = _applied(merges)
    parts = np.full((int(merges[:, 2].max(initial=0)) + 1, 2), -1, np.int32)
    parts[applied[:, 2]] = applied[:, :2]
    items, bounds = np.empty(tokens, np.int32), np.zeros_like(encoded.bounds)
    _split(encoded, parts, size, np.empty(len(parts), np.int32), items, bounds)
    return Sequences(items, bounds, encoded.weights)


def size_curve(ids: Int32s, merges: Int64s, size: int) -> Int64s:
    """Return the number of tokens that an encoded text takes at each vocabulary size up to `size`.

    The ids must ascend with the merges, as they do in a BPE that montok trained.
    """
    applied, uses = _applied(merges), np.zeros(size, np.int64)
    count_ids(ids, uses)
    by_merges = np.array(tokens_by_merges(dict(enumerate(uses.tolist())), applied.tolist()))
    # A vocabulary of size n has the merges that make the ids below n.
    merges_at: Int64s = np.bincount(applied[:, 2] + 1, minlength=size + 1).cumsum()
    return by_merges[merges_at]


def tokens_by_merges(uses: Mapping[int, int], merges: Sequence[Sequence[int]]) -> list[int]:
    """Return the number of tokens that a text takes with 0, 1, 2 and so on of the merges.

    `uses` has the count of each id when the text is encoded with all the merges.
    """
    counts, totals = defaultdict(int, uses), [sum(uses.values())]
    for left, right, new in reversed(merges):
        totals.append(totals[-1] + counts[new])
        counts[left] += counts[new]
        counts[right] += counts[new]
    return totals[::-1]


def _applied(merges: Int64s) -> Int64s:
    """Leave out merges that make a special token, which is cut from the text before merging."""
    return merges[merges[:, 2] > np.maximum(merges[:, 0], merges[:, 1])]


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
            total += table.bounds[np.uint32(item + 1)] - table.bounds[np.uint32(item)]
        bounds[i] = total


@kernel
def _substitute(sequences: Sequences, table: Sequences, items: Int32s) -> None:
    at = 0
    for item in sequences.items:
        for source in range(table.bounds[np.uint32(item)], table.bounds[np.uint32(item + 1)]):
            items[np.uint64(at)] = table.items[np.uint64(source)]
            at += 1


@kernel
def _fill_ranks(encoder: Encoder) -> None:
    for rank in range(len(encoder.merges)):
        key = pair_key(encoder.merges[rank, 0], encoder.merges[rank, 1])
        row = find_row(encoder.ranks, key)
        encoder.ranks[row, KEY], encoder.ranks[row, _RANK] = key, rank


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
    """Apply the merge with the lowest rank, at its leftmost place, until no merge applies."""
    best, ranks = word.best, encoder.ranks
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
        left = max(word.before[place], 0)
        prefetch(ranks, 2 * home_row(ranks, pair_key(word.ids[left], word.ids[place])))
        _replay(best, length + absorbed, _NO_MERGE)
        _replay(best, length + place, _candidate(word, length, place, encoder))
        if place:
            _replay(best, length + left, _candidate(word, length, left, encoder))


@step
def _candidate(word: _Word, length: int, place: int, encoder: Encoder) -> int:
    """Return the leaf for the merge of the token at `place` with the next token."""
    if word.after[place] == length:
        return _NO_MERGE
    row = find_row(encoder.ranks, pair_key(word.ids[place], word.ids[word.after[place]]))
    rank: int = encoder.ranks[row, _RANK]
    prefetch(encoder.merges, 3 * rank + 2)
    return rank << 32 | place if encoder.ranks[row, KEY] else _NO_MERGE


@step
def _replay(best: Int64s, node: int, value: int) -> None:
    """Set a leaf of the tournament tree, and update the nodes above it."""
    best[node] = value
    while node > 1:
        value = min(value, best[node ^ 1])
        node >>= 1
        best[node] = value
