"""Tokens that begin or end inside a character, and the characters that they split."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from montok.learning.sequences import Bytes, Int64s, bounds_of

_FIRST_BYTES = np.array([0, 0xFF, 0xFFFF, 0xFFFFFF, 0xFFFFFFFF], np.uint32)


@lru_cache(1 << 16)  # Each batch asks about much the same tokens.
def is_ragged(token: bytes) -> bool:
    return token.decode(errors="ignore").encode() != token


def split_characters(
    spellings: Sequence[bytes], tokens: Int64s, weights: Int64s
) -> Iterator[tuple[str, int, int]]:
    """Each character, the token boundaries that fell inside it, and how often it had any.

    `tokens` are places in `spellings`, in the order of the text.
    """
    ragged = np.fromiter(map(is_ragged, spellings), np.bool_)[tokens]
    if not ragged.any():
        return
    # Whole tokens lie between characters, so the ragged ones in a row spell all that is split.
    text, starts = _spelled(spellings, tokens[ragged])
    continues = text >> 6 == 0b10
    inside = continues[starts]
    leads, weights = np.flatnonzero(~continues), weights[ragged][inside]
    numbers = np.cumsum(~continues)[starts[inside]] - 1
    # A character's bytes, and nothing after them, make a key that arrays can count.
    windows = np.ndarray(len(text) - 3, "<u4", text, strides=(1,))
    sizes = np.minimum(leads[numbers + 1] - leads[numbers], 4)
    keys = windows[leads[numbers]] & _FIRST_BYTES[sizes]
    distinct = np.unique(keys)
    places, is_first_cut = np.searchsorted(distinct, keys), np.diff(numbers, prepend=-1) > 0
    cuts, split = np.bincount(places, weights), np.bincount(places, weights * is_first_cut)
    for key, its_cuts, times in zip(distinct.tolist(), cuts, split, strict=True):
        character = key.to_bytes(4, "little").decode(errors="replace")[0]
        if not character.isascii():  # Or else these bytes have lost the first of their character.
            yield character, int(its_cuts), int(times)


def _spelled(spellings: Sequence[bytes], tokens: Int64s) -> tuple[Bytes, Int64s]:
    """The tokens' bytes, padded at both ends, and where each token starts among them."""
    bounds = bounds_of(spellings)
    lengths = np.diff(bounds)[tokens]
    starts = np.cumsum(lengths) - lengths
    sources = np.repeat(bounds[tokens] - starts, lengths) + np.arange(lengths.sum())
    # The byte in front leads the first character, if a tokenizer has dropped its own.
    return np.pad(np.frombuffer(b"".join(spellings), np.uint8)[sources], (1, 4)), starts + 1
