"""Most initialisers only choose weights: each new row is a weighted mean of a few old ones."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from montok.formats.extension_record import NewToken

_BATCH_TOKENS = 1024


class Blend(NamedTuple):
    """What one new row is made of."""

    old_ids: Sequence[int]
    weights: Sequence[float]
    """They sum to one."""


def weighted(old_ids: Sequence[int], amounts: Iterable[float]) -> Blend:
    amounts = list(amounts)
    total = sum(amounts)
    return Blend(old_ids, [amount / total if total else 1 / len(amounts) for amount in amounts])


def uniform(token: NewToken) -> Blend:
    return weighted(token.pieces, [1] * len(token.pieces))


def by_characters(token: NewToken) -> Blend:
    return weighted(token.pieces, token.characters)


def longest(token: NewToken) -> Blend:
    """Of pieces that are equally long, the first."""
    lengths = [round(length, 2) for length in token.characters]  # They are sums of thirds.
    return Blend([token.pieces[lengths.index(max(lengths))]], [1.0])


def blended(matrix: Tensor, blends: Sequence[Blend], device: torch.device) -> Tensor:
    """In float32. Only the rows in use are read, or moved to the device."""
    rows = torch.empty(len(blends), matrix.shape[1], dtype=torch.float32, device=device)
    for start in range(0, len(blends), _BATCH_TOKENS):
        batch = blends[start : start + _BATCH_TOKENS]
        old_ids = torch.tensor([id for blend in batch for id in blend.old_ids], device="cpu")
        used, places = torch.unique(old_ids, return_inverse=True)
        offsets = [0, *accumulate(len(blend.old_ids) for blend in batch[:-1])]
        weights = [weight for blend in batch for weight in blend.weights]
        rows[start : start + len(batch)] = torch.nn.functional.embedding_bag(
            places.to(device),
            matrix[used].to(device, torch.float32),
            torch.tensor(offsets, device=device),
            mode="sum",
            per_sample_weights=torch.tensor(weights, dtype=torch.float32, device=device),
        )
    return rows
