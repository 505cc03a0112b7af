"""The trainable parameters, from which the new rows are computed.

A short run sees most new tokens only a few times. So a row is its starting value, plus a linear map
of its token's features, plus a part of its own. All rows share the map, and so learn together.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from montok.learning.bigrams import Bigrams
from montok.models.warming.frozen_model import FrozenModel, HeadInputs, NewWeights

_FEATURES_PER_KIND = 64
_CALIBRATION_ROUNDS = 12
_INPUT_SCALE = 0.4
"""An untied input row moves by the learning rates times this share of the old rows' size."""


class _Change(nn.Module):
    def __init__(self, features: Tensor, width: int) -> None:
        super().__init__()
        self.own = nn.Parameter(torch.zeros(len(features), width))
        self.shared = nn.Parameter(torch.zeros(features.shape[1], width))


class LearnedRows(nn.Module):
    """Calling it gives a `NewWeights`."""

    rates: dict[str, float]
    """Adam's learning rate for each kind of parameter."""

    def __init__(self, frozen: FrozenModel, features: Tensor) -> None:
        super().__init__()
        self._frozen = frozen
        self._old_size = float(frozen.embedding.weight[frozen.old_ids[::16]].float().std())
        self.features = nn.Buffer(features)

    def groups(self) -> list[dict[str, Any]]:
        """Parameter groups for an optimiser, each with its `peak` learning rate."""
        return [
            {"params": [parameter], "peak": self.rates[name.rpartition(".")[2]]}
            for name, parameter in self.named_parameters()
        ]

    def _sum(self, change: _Change) -> Tensor:
        return change.own + self._frozen.matmul(self.features, change.shared)


class InputRows(LearnedRows):
    """The rows of a model without a head. A token's features are its stored row, and a constant."""

    def __init__(self, frozen: FrozenModel) -> None:
        stored = frozen.stored_rows.input
        standardised = (stored - stored.mean(0)) / stored.std().clamp(min=1e-9)
        super().__init__(frozen, functional.pad(standardised, (0, 1), value=8))
        self.input = _Change(self.features, stored.shape[1]).to(frozen.device)
        # The rates are shares of the old rows' size. A wider map sums more terms, so it steps less.
        self.rates = {"own": 0.05, "shared": 0.4 / self.features.shape[1]}

    def forward(self) -> NewWeights:
        rows = self._frozen.stored_rows.input + self._old_size * self._sum(self.input)
        return NewWeights(rows, rows)


class LanguageModelRows(LearnedRows):
    """Input and output rows. The output rows start with a bias that matches their frequencies."""

    def __init__(self, frozen: FrozenModel, recorded: HeadInputs, bigrams: Bigrams) -> None:
        stored, new_ids = frozen.stored_rows, frozen.new_ids.cpu()
        kinds = [*_neighbours(bigrams, new_ids), (stored.input - stored.input.mean(0)).cpu()]
        # Random features tell similar tokens apart, which the model needs in order to copy them.
        identity = torch.randn(len(new_ids), _FEATURES_PER_KIND)
        features = [*map(_principal_components, kinds), identity, torch.ones(len(new_ids), 1)]
        super().__init__(frozen, torch.cat(features, dim=1))
        # For an output row, each rate is about the change of a logit in one step.
        self.rates = {"own": 0.02, "shared": 0.002, "bias": 0.02}

        whitening, direction = _whitening_and_bias_direction(recorded.states)
        self.whitening, self.bias_direction = nn.Buffer(whitening), nn.Buffer(direction)
        start = stored.output if frozen.tied else _shrink_toward_mean(stored.output, recorded)
        smoothed = (bigrams.occurrences / bigrams.occurrences.sum() + bigrams.unigram) / 2
        frequencies = torch.from_numpy(smoothed)[new_ids].float().to(frozen.device)
        bias = _calibrated_bias(frozen, start, direction, frequencies, recorded)
        self.output_start = nn.Buffer(start + bias[:, None] * direction)
        self.output = _Change(self.features, stored.output.shape[1])
        self.bias = nn.Parameter(torch.zeros(len(start), 1))
        self.input = None if frozen.tied else _Change(self.features, stored.input.shape[1])
        self.to(frozen.device)

    def forward(self) -> NewWeights:
        change = self._frozen.matmul(self._sum(self.output), self.whitening)
        output = self.output_start + change + self.bias * self.bias_direction
        if self.input is None:
            return NewWeights(output, output)
        change = self._sum(self.input) * (_INPUT_SCALE * self._old_size)
        return NewWeights(self._frozen.stored_rows.input + change, output)


def _neighbours(bigrams: Bigrams, new_ids: Tensor) -> list[Tensor]:
    """Two sparse matrices with a row for each new token: what follows it, and what precedes it."""
    left, right, counts, size = bigrams.left, bigrams.right, bigrams.counts, bigrams.size
    smoothed = bigrams.occurrences + 5
    lift = counts * bigrams.occurrences.sum() / smoothed[left] / smoothed[right]
    strength = np.log1p(lift) * np.log1p(counts)
    matrices = []
    for own, other in ((left, right), (right, left)):
        values = torch.from_numpy(strength / np.bincount(own, strength**2)[own] ** 0.5).float()
        places = torch.from_numpy(np.stack([own, other]))
        matrix = torch.sparse_coo_tensor(places, values, (size, size), check_invariants=False)
        matrices.append(matrix.index_select(0, new_ids).coalesce())
    return matrices


def _principal_components(matrix: Tensor) -> Tensor:
    """The main ways in which the matrix's rows differ, scaled to a size of about one."""
    left, strengths, _ = torch.svd_lowrank(matrix, q=min(_FEATURES_PER_KIND, *matrix.shape))
    components = left * strengths.sqrt()
    components -= components.mean(0)
    return components / components.square().mean().sqrt().clamp(min=1e-6)


def _whitening_and_bias_direction(states: Tensor) -> tuple[Tensor, Tensor]:
    """Two things that follow from the second moments of the hidden states.

    A few directions dominate the states. After the whitening matrix, a step in any direction moves
    the logits by about as much. The bias direction is a short row whose logit is about one for
    every state, so a multiple of it acts as a bias. It is zero if there is no such row.
    """
    exact = states.cpu().double()  # MPS has no float64.
    squares, axes = torch.linalg.eigh(exact.T @ exact / len(exact))
    # Adding the mean square along a fairly strong axis keeps the weak axes from being blown up.
    squares = squares + squares[-max(min(exact.shape) // 8, 2)].clamp(min=1e-9 * squares[-1])
    whitening = axes * squares**-0.5 @ axes.T
    whitening /= (exact @ whitening).norm(dim=1).mean()
    direction = axes @ (axes.T @ exact.mean(0) / squares)
    logits = exact @ direction
    direction *= 1 / logits.mean() if logits.std() < logits.mean() / 2 else 0
    return whitening.to(states.dtype).to(states.device), direction.float().to(states.device)


def _shrink_toward_mean(rows: Tensor, recorded: HeadInputs) -> Tensor:
    """Pull output rows together until their logits differ by about one at most."""
    mean = rows.mean(0)
    spread = (recorded.states @ (rows[::8] - mean).T).square().mean().sqrt()
    return mean + (rows - mean) / spread.clamp(min=1)


def _calibrated_bias(
    frozen: FrozenModel, rows: Tensor, direction: Tensor, frequencies: Tensor, recorded: HeadInputs
) -> Tensor:
    """How far each row must move along `direction` for its mean probability to be its frequency."""
    logits, per_unit = frozen.new_logits(rows, recorded.states), recorded.states @ direction
    bias = torch.zeros_like(frequencies)
    for _ in range(_CALIBRATION_ROUNDS):
        biased = logits + per_unit[:, None] * bias
        totals = torch.logaddexp(biased.logsumexp(1), recorded.old_total)
        found = (biased - totals[:, None]).logsumexp(0) - math.log(len(logits))
        bias += frequencies.log() - found
    return bias
