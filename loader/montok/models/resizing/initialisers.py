"""Compute the values of fresh rows, for each choice of `--init`."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, starmap

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from montok.formats.extension_record import NewToken
from montok.models.resizing.request import ResizeRequest
from montok.models.resizing.similarity import by_context, by_encoder
from montok.models.rows import Blend, Layout, Role, uniform, weighted
from montok.models.torch_model import on_device

log = logging.getLogger(__name__)

_BATCH_TOKENS = 1024
_BATCH_VALUES = 1 << 22
_HF_COVARIANCE_SCALE = 1e-9
_SAMPLE_ROWS = 4096


@dataclass(frozen=True)
class OldRows:
    """A matrix before resizing. The matrix is never moved; results are on `device`, in float32.

    Sums are taken a batch of rows at a time. A bias counts as a matrix with one column, so it is
    blended just as its head is.
    """

    matrix: Tensor
    role: Role
    device: torch.device

    def first(self, count: int) -> "OldRows":
        return replace(self, matrix=self.matrix[:count])

    def among(self, ids: Sequence[int]) -> "OldRows":
        """The rows with these ids. An id without a row is skipped."""
        return replace(self, matrix=self.matrix[[id for id in ids if id < len(self.matrix)]])

    def batches(self) -> Iterator[Tensor]:
        for batch in torch.split(self.matrix, max(1, _BATCH_VALUES // self.matrix.shape[1])):
            yield batch.to(self.device, torch.float32)

    def mean(self) -> Tensor:
        sums = [batch.sum(dim=0) for batch in self.batches()]
        return torch.stack(sums).sum(dim=0) / len(self.matrix)

    def median_norm(self) -> Tensor:
        return torch.cat([batch.norm(dim=1) for batch in self.batches()]).median()

    def blended(self, blends: Sequence[Blend]) -> Tensor:
        """A row for each blend. Only the rows in use are read, or moved to the device."""
        matrix, device = self.matrix, self.device
        rows = torch.empty(len(blends), matrix.shape[1], dtype=torch.float32, device=device)
        for start in range(0, len(blends), _BATCH_TOKENS):
            batch = blends[start : start + _BATCH_TOKENS]
            old_ids = torch.tensor([id for blend in batch for id in blend.old_ids], device="cpu")
            used, places = torch.unique(old_ids, return_inverse=True)
            offsets = [0, *accumulate(len(blend.old_ids) for blend in batch[:-1])]
            weights = [weight for blend in batch for weight in blend.weights]
            rows[start : start + len(batch)] = embedding_bag(
                places.to(device),
                matrix[used].to(device, torch.float32),
                torch.tensor(offsets, device=device),
                mode="sum",
                per_sample_weights=torch.tensor(weights, dtype=torch.float32, device=device),
            )
        return rows

    def near_the_mean(self, count: int, seed: int) -> Tensor:
        """Draw rows as transformers does: from a normal distribution that has the mean of all
        rows, padding included, and a billionth of their covariance."""
        mean, (rows, width), device = self.mean(), self.matrix.shape, self.device
        covariance = torch.zeros(width, width, dtype=torch.float32, device=device)
        for batch in self.batches():
            centred = batch - mean
            covariance.addmm_(centred.T, centred, alpha=1 / rows)
        root, singular = torch.linalg.cholesky_ex(covariance.cpu() * _HF_COVARIANCE_SCALE)
        if singular:
            return mean
        # The noise is drawn on the CPU, so that a seed gives the same rows on every device.
        generator = torch.Generator("cpu").manual_seed(seed)
        noise = torch.randn(count, width, generator=generator, dtype=torch.float32, device="cpu")
        return torch.addmm(mean, noise.to(device), root.T.to(device))


_Rule = Callable[[OldRows], Tensor]
"""Given an old matrix, returns a row for each new token, or one row that all of them get."""


def fresh_rows(
    request: ResizeRequest, layout: Layout, tensors: Iterable[tuple[Tensor, Role]]
) -> list[Tensor]:
    """Compute each tensor's fresh rows, in the tensor's own type and orientation."""
    options = request.options
    with on_device(request.device) as chosen:
        rules = {name: _rule(name, request, layout, chosen) for name in options.names}

        # Each tensor has a call of its own, so that it is released before the next one is read.
        def rows_for(tensor: Tensor, role: Role) -> Tensor:
            matrix = tensor.T if role == "columns" else tensor.reshape(layout.old_rows, -1)
            old = OldRows(matrix, role, chosen)
            rows = _finished(rules[options.name_for(role)](old), old, request, layout.fresh)
            return (rows.T if role == "columns" else rows).to(tensor.device, tensor.dtype)

        return list(starmap(rows_for, tensors))


def _rule(name: str, request: ResizeRequest, layout: Layout, device: torch.device) -> _Rule:
    """Do the part of an initialiser's work that is the same for every matrix."""
    record, options, tokens = request.record, request.options, request.record.tokens
    match name:
        case "mean-all":
            return lambda old: old.first(record.base.size).mean()
        case "mean-script":
            return lambda old: old.among(record.script_ids).mean()
        case "hf-default":
            return lambda old: old.near_the_mean(len(tokens), options.seed + (old.role != "input"))
        case "mean":
            blends = [uniform(token.pieces) for token in tokens]
        case "char-weighted":
            blends = [weighted(token.pieces, token.characters) for token in tokens]
        case "longest":
            blends = [uniform([_longest_piece(token)]) for token in tokens]
        case "encoder-weighted":
            blends = by_encoder(request, device)
        case "focus":
            blends = by_context(request, layout, device)
    return lambda old: old.blended(blends)


def _longest_piece(token: NewToken) -> int:
    """The id of the piece with the most characters, or of the first such piece."""
    lengths = [round(length, 2) for length in token.characters]  # Lengths are sums of thirds.
    return token.pieces[lengths.index(max(lengths))]


def _finished(rows: Tensor, old: OldRows, request: ResizeRequest, fresh: list[int]) -> Tensor:
    """Correct and calibrate the new tokens' rows, and add any new padding rows."""
    options, tokens, role = request.options, request.record.tokens, old.role
    trained = old.first(request.record.base.size)  # The padding rows were never trained.
    if rows.dim() == 1:
        rows = rows.repeat(len(tokens), 1)
    if role == "output":
        rows = _with_shared_offset(rows, trained, tokens, chosen=bool(options.output_init))
    if role in ("input", "output") and options.calibrate in (role, "both"):
        rows = normalize(rows, dim=1) * trained.median_norm()
    if len(fresh) > len(rows):
        # New padding gets the mean, whose logit is the mean logit. Zero would be far above every
        # logit of a model such as GPT-2, which would then generate ids that have no token.
        padded, new_ids = trained.mean().repeat(len(fresh), 1), {token.id for token in tokens}
        padded[[place for place, row in enumerate(fresh) if row in new_ids]] = rows
        return padded
    return rows


def _with_shared_offset(
    rows: Tensor, head: OldRows, tokens: Sequence[NewToken], *, chosen: bool
) -> Tensor:
    """Repair new rows of a head whose old rows share one large offset.

    In pythia-70m that offset is nine tenths of a row's norm, and adds up to 1,000 to each logit.
    The rows of some single bytes lack it, so a token with such a piece would never be generated.
    If the user has `chosen` the head's initialiser, the rows stay as they are.
    """
    step = max(1, len(head.matrix) // _SAMPLE_ROWS)
    sample = head.matrix[::step].to(head.device, torch.float32)
    direction = normalize(sample.mean(dim=0), dim=0)
    offset = (sample @ direction).median()
    lacking = (rows @ direction < 0.9 * offset).sum()
    if offset <= 0.9 * sample.norm(dim=1).median() or lacking <= 0.1 * len(rows):
        return rows
    cause = "The rows of this model's head share one large offset, which many new rows"
    if chosen:
        log.warning(
            f"{cause} lack, so the model will almost never generate their tokens. "
            "Leave --output-init out, and compare the two models with `montok bpb`."
        )
        return rows
    log.warning(
        f"{cause} would lack. So each new row of the head is the mean of those of its pieces "
        "that have the offset. Pass --output-init to choose otherwise."
    )
    usable = (torch.cat([batch @ direction for batch in head.batches()]) >= 0.9 * offset).tolist()
    blends = {
        place: uniform(pieces)
        for place, token in enumerate(tokens)
        if (pieces := [piece for piece in token.pieces if usable[piece]])
    }
    rows = head.mean().repeat(len(tokens), 1)  # For tokens without a usable piece.
    rows[list(blends)] = head.blended(list(blends.values()))
    return rows
