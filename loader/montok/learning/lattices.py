"""Every way to cut byte strings into pieces, in four bytes for each byte of text.

The pieces that start at one place are all prefixes of the longest one. So a lattice keeps only
that one, and the vocabulary leads from each piece to the next shorter. Pruning changes those
links, and never a lattice.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from montok.learning.compiled import kernel, step
from montok.learning.sequences import Int32s, Int64s, Sequences

T = TypeVar("T")

NO_PIECE = -1

# A trie is a hash table with open addressing, and a node is a slot. Its KEY holds the parent and
# the byte, and is never 0, which marks an empty slot.
_KEY, _PIECE = range(2)
_ROOT = 1 << 40
_MIX = -0x61C8864680B583EB  # 2**64 / the golden ratio, as a signed integer
_MIN_BYTES_PER_THREAD = 1 << 16


class Trie(NamedTuple):
    nodes: Int64s
    shorter: Int32s
    """For each piece, its longest proper prefix that is a piece, or `NO_PIECE`."""


def trie_of(pieces: Sequences) -> Trie:
    """Index distinct pieces that ascend in length, the first 256 being the bytes in order."""
    slots = 1 << (len(pieces.items) * 5 // 4).bit_length()  # Each byte adds a node at most.
    trie = Trie(np.zeros((slots, 2), np.int64), np.empty(len(pieces.weights), np.int32))
    _insert(pieces, trie)
    return trie


def lattice_of(strings: Sequences, trie: Trie, threads: int = 1) -> Sequences:
    """`strings`, with the longest piece that starts at each byte in place of that byte."""
    longest = np.empty(len(strings.items), np.int32)
    share_out(lambda part: _match(part, trie, longest), strings, threads)
    return strings._replace(items=longest)


def share_out(work: Callable[[Sequences], T], strings: Sequences, threads: int) -> list[T]:
    """Do `work` on parts of about equal length, side by side. All parts have the same `items`."""
    items, bounds, weights = strings
    threads = min(threads, len(items) // _MIN_BYTES_PER_THREAD)
    if threads < 2:
        return [work(strings)]
    cuts = np.searchsorted(bounds, np.arange(threads) * len(items) // threads).tolist()
    parts = [
        Sequences(items, bounds[first : stop + 1], weights[first:stop])
        for first, stop in zip(cuts, [*cuts[1:], len(weights)], strict=True)
    ]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, parts))


@kernel
def _insert(pieces: Sequences, trie: Trie) -> None:
    for piece in range(len(pieces.weights)):
        node, digest, shorter = _ROOT, 1, NO_PIECE
        for at in range(pieces.bounds[piece], pieces.bounds[piece + 1]):
            node, key, digest = _child(trie.nodes, node, digest, pieces.items[at])
            if not trie.nodes[node, _KEY]:
                trie.nodes[node, _KEY], trie.nodes[node, _PIECE] = key, NO_PIECE
            shorter = max(shorter, trie.nodes[node, _PIECE])
        trie.nodes[node, _PIECE], trie.shorter[piece] = piece, shorter


@kernel
def _match(strings: Sequences, trie: Trie, longest: Int32s) -> None:
    for i in range(len(strings.weights)):
        stop = strings.bounds[i + 1]
        for start in range(strings.bounds[i], stop):
            node, digest, piece = _ROOT, 1, NO_PIECE
            for at in range(start, stop):
                node, _, digest = _child(trie.nodes, node, digest, strings.items[at])
                if not trie.nodes[node, _KEY]:
                    break
                piece = max(piece, trie.nodes[node, _PIECE])
            longest[start] = piece


@step
def _child(nodes: Int64s, parent: int, digest: int, byte: int) -> tuple[int, int, int]:
    """The slot that holds a child, or the empty one where it belongs, with its key and digest.

    The digest of the bytes so far picks the slot. Unlike the parent it needs no look-up, so the
    cache misses of one walk overlap.
    """
    key, digest = (parent + 1) << 8 | byte, (digest ^ digest >> 29 ^ byte) * _MIX + 1
    slot = digest >> 32 & (len(nodes) - 1)
    while nodes[slot, _KEY] != key and nodes[slot, _KEY]:
        slot = (slot + 1) & (len(nodes) - 1)
    return slot, key, digest
