"""Lattices: every way to cut byte strings into pieces, stored in four bytes for each byte of text.

All the pieces that start at one byte are prefixes of the longest of them. So a lattice stores only
the longest piece, and each piece links to the next shorter one. Pruning changes these links, and
never the lattice.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from montok.learning.jit import kernel, step
from montok.learning.pairs import KEY, find_row, pair_key
from montok.learning.sequences import Int32s, Int64s, Sequences, bounds_of, share_out

NO_PIECE = -1

# The columns of a node. Most children are in the row after their parent and are reached by
# NEXT_BYTE, so a walk seldom leaves the cache. FORKS says whether the node has other children.
_NEXT_BYTE, _FORKS, _FALLBACK, _LONGEST = range(4)
_CHILD = 1  # The column of `forks` after KEY.
_ROOT, _NONE = 0, -1


class Lattices(NamedTuple):
    """In a lattice, each byte of a string is replaced by the longest piece that starts there."""

    corpus: Sequences
    seed: Sequences
    """The lattice of the pieces themselves, for splitting a piece into smaller ones."""
    shorter: Int32s
    """For each piece, its longest proper prefix that is a piece, or `NO_PIECE`."""


class _Automaton(NamedTuple):
    """An Aho-Corasick automaton that reads from right to left. Each node is a suffix of a piece.

    A node's FALLBACK is its longest proper prefix that is a node. Its LONGEST is its longest prefix
    that is a piece.
    """

    nodes: Int32s
    forks: Int64s
    """A pair table of the children that do not directly follow their parent. At most half full."""


def build_lattices(pretokens: Sequences, seed: Sequence[bytes], threads: int = 1) -> Lattices:
    """`seed` must hold distinct pieces in order of length, starting with all 256 bytes."""
    text = np.frombuffer(bytearray().join(seed), np.uint8)
    pieces = Sequences(text, bounds_of(seed), np.ones(len(seed), np.int64))
    automaton = _Automaton(
        nodes=np.full((len(text) + 1, 4), _NONE, np.int32),
        forks=np.zeros((2 << len(seed).bit_length(), 2), np.int64),
    )
    suffixes = np.empty(len(text), np.int32)
    _insert(pieces, automaton, suffixes)
    _link_fallbacks(pieces, automaton, suffixes)

    longest = np.empty(len(pretokens.items), np.int32)
    share_out(lambda part: _match(part, automaton, longest), pretokens, threads)
    fallbacks = automaton.nodes[suffixes[pieces.bounds[:-1]], _FALLBACK]
    return Lattices(
        corpus=pretokens._replace(items=longest),
        seed=pieces._replace(items=automaton.nodes[suffixes, _LONGEST]),
        shorter=automaton.nodes[fallbacks, _LONGEST],
    )


@kernel
def _insert(pieces: Sequences, automaton: _Automaton, suffixes: Int32s) -> None:
    """Make the nodes, and note in `suffixes` the one that starts at each byte of each piece."""
    nodes, forks = automaton
    newest = _ROOT
    for piece in range(len(pieces.weights)):
        node = _ROOT
        for at in range(pieces.bounds[piece + 1] - 1, pieces.bounds[piece] - 1, -1):
            byte = pieces.items[at]
            child = _child(automaton, node, byte)
            if child == _ROOT:
                if node == newest:
                    nodes[node, _NEXT_BYTE] = byte
                else:
                    row = find_row(forks, pair_key(node, byte))
                    forks[row, KEY], forks[row, _CHILD] = pair_key(node, byte), newest + 1
                    nodes[node, _FORKS] = True
                child = newest = newest + 1
            node = suffixes[at] = child
        nodes[node, _LONGEST] = piece


@kernel
def _link_fallbacks(pieces: Sequences, automaton: _Automaton, suffixes: Int32s) -> None:
    """Link the shortest nodes first, since each node needs the links of the shorter ones."""
    nodes, bounds = automaton.nodes, pieces.bounds
    for length in range(1, bounds[-1] - bounds[-2] + 1):
        for piece in range(len(pieces.weights) - 1, -1, -1):
            at = bounds[piece + 1] - length
            if at < bounds[piece]:
                break
            node, fallback = suffixes[at], _ROOT
            if length > 1:
                fallback = _advance(automaton, nodes[suffixes[at + 1], _FALLBACK], pieces.items[at])
            nodes[node, _FALLBACK] = fallback
            if nodes[node, _LONGEST] == NO_PIECE:
                nodes[node, _LONGEST] = nodes[fallback, _LONGEST]


@kernel
def _match(strings: Sequences, automaton: _Automaton, longest: Int32s) -> None:
    for i in range(len(strings.weights)):
        node = _ROOT
        for at in range(strings.bounds[i + 1] - 1, strings.bounds[i] - 1, -1):
            node = _advance(automaton, node, strings.items[at])
            longest[at] = automaton.nodes[node, _LONGEST]


@step
def _advance(automaton: _Automaton, node: int, byte: int) -> int:
    """The longest node that is a prefix of `byte` + `node`. The root has a child for any byte."""
    while True:
        child = _child(automaton, node, byte)
        if child != _ROOT:
            return child
        node = automaton.nodes[node, _FALLBACK]


@step
def _child(automaton: _Automaton, node: int, byte: int) -> int:
    """Return the node for `byte` + `node`, or the root if there is no such node."""
    if automaton.nodes[node, _NEXT_BYTE] == byte:
        return node + 1
    if automaton.nodes[node, _FORKS] == _NONE:
        return _ROOT
    child: int = automaton.forks[find_row(automaton.forks, pair_key(node, byte)), _CHILD]
    return child
