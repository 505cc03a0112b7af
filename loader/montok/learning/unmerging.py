"""From what a BPE gives for a text to what each of its smaller sizes gives.

Merges apply in order, so undoing the last ones equals encoding without them.
"""

from typing import Any

import numpy as np

from montok.learning.compiled import kernel
from montok.learning.sequences import Int32s, Int64s, Sequences


def merge_rows(model: dict[str, Any]) -> Int64s:
    """The merges of a `tokenizer.json` model, as rows of (left id, right id, new id)."""
    vocab = model["vocab"]
    rows = [(vocab[left], vocab[right], vocab[left + right]) for left, right in model["merges"]]
    return np.array(rows, np.int64).reshape(-1, 3)


def size_curve(ids: Int32s, merges: Int64s, size: int) -> Int64s:
    """At each size up to `size`, the tokens in the text that gave `ids`."""
    uses, curve = np.zeros(size, np.int64), np.empty(size + 1, np.int64)
    _hand_down(ids, _parts_by_id(merges, size), uses, curve)
    return curve


def undo_merges(encoded: Sequences, merges: Int64s, size: int, tokens: int) -> Sequences:
    """The encoding at a smaller `size`, where `size_curve` has `tokens`."""
    parts = _parts_by_id(merges, int(merges[:, 2].max(initial=0)) + 1)
    items, bounds = np.empty(tokens, np.int32), np.zeros_like(encoded.bounds)
    _split(encoded, parts, size, np.empty(len(parts), np.int32), items, bounds)
    return Sequences(items, bounds, encoded.weights)


def _parts_by_id(merges: Int64s, size: int) -> Int32s:
    """-1 for a byte or a special token, even one that a merge spells: that merge never applies."""
    parts = np.full((size, 2), -1, np.int32)
    ordinary = merges[merges[:, 2] > merges[:, :2].max(axis=1, initial=0)]
    parts[ordinary[:, 2]] = ordinary[:, :2]
    return parts


@kernel
def _hand_down(ids: Int32s, parts: Int32s, uses: Int64s, curve: Int64s) -> None:
    """From the last token to the first, give each one's uses to its two parts."""
    for id in ids:
        uses[id] += 1
    curve[len(parts)] = len(ids)
    for id in range(len(parts) - 1, -1, -1):
        curve[id] = curve[id + 1]
        if parts[id, 0] >= 0:
            curve[id] += uses[id]
            uses[parts[id, 0]] += uses[id]
            uses[parts[id, 1]] += uses[id]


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
