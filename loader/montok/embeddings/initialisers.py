"""The values of fresh rows. All sums are taken in float32, a batch of rows at a time."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from montok.embeddings import blends
from montok.embeddings.blends import Blend
from montok.embeddings.options import Initialisation, Role
from montok.embeddings.rows import Layout, NewTokenizer
from montok.formats.extension_record import Extension
from montok.runtime.progress import Progress

log = logging.getLogger(__name__)

_SAMPLE_ROWS = 4096
_BATCH_VALUES = 1 << 22
_OF_PIECES = {
    "mean": blends.uniform,
    "char-weighted": blends.by_characters,
    "longest": blends.longest,
}
_HF_COVARIANCE_SCALE = 1e-9


@dataclass(frozen=True)
class Initialiser:
    """All that can be worked out before a matrix is seen, and so serves every matrix."""

    options: Initialisation
    extension: Extension
    layout: Layout
    device: torch.device
    blends: Mapping[str, Sequence[Blend]]


def prepare(
    options: Initialisation,
    new: NewTokenizer,
    layout: Layout,
    device: torch.device,
    progress: Progress,
) -> Initialiser:
    found: dict[str, Sequence[Blend]] = {}
    for name in dict.fromkeys(options.names):
        if name in _OF_PIECES:
            found[name] = [_OF_PIECES[name](token) for token in new.record.tokens]
        elif name == "encoder-weighted":
            from montok.embeddings.encoder import by_similarity

            found[name] = by_similarity(new.record.tokens, options.encoder, device, progress)
        elif name == "focus":
            from montok.embeddings.focus import by_context

            found[name] = by_context(new, layout, options, device, progress)
    return Initialiser(options, new.record, layout, device, found)


def fresh_rows(initialiser: Initialiser, old: Tensor, role: Role) -> Tensor:
    """A row for each of `layout.fresh`, of the type and on the device of `old`.

    A bias is a matrix of one column, so that it gets the weights that its head's row got.
    """
    extension, layout, device = initialiser.extension, initialiser.layout, initialiser.device
    matrix = old.reshape(layout.old_rows, -1)
    of_tokens = matrix[: extension.base.size]  # Padding rows never trained.
    rows = _new_tokens(initialiser, matrix, role)
    if role == "output":
        rows = _with_the_shared_offset(initialiser, rows, of_tokens)
    if initialiser.options.calibrates(role):
        lengths = torch.cat([batch.norm(dim=1) for batch in _batches(of_tokens, device)])
        rows = torch.nn.functional.normalize(rows, dim=1) * lengths.median()
    rows = rows.to(old.device, old.dtype)
    fresh = layout.fresh
    if len(fresh) == len(rows):
        return rows
    # New padding gets the mean, whose logit is the mean logit. Zero would be far above every
    # logit of a model such as GPT-2, which would then generate ids that have no token.
    padded = _mean(of_tokens, device).to(old.device, old.dtype).repeat(len(fresh), 1)
    new_ids = {token.id for token in extension.tokens}
    padded[[place for place, row in enumerate(fresh) if row in new_ids]] = rows
    return padded


def _new_tokens(initialiser: Initialiser, matrix: Tensor, role: Role) -> Tensor:
    extension, device = initialiser.extension, initialiser.device
    name, count = initialiser.options.name_for(role), len(extension.tokens)
    if name in initialiser.blends:
        return blends.blended(matrix, initialiser.blends[name], device)
    if name == "mean-all":
        return _mean(matrix[: extension.base.size], device).repeat(count, 1)
    if name == "mean-script":
        script_ids = [id for id in extension.script_ids if id < len(matrix)]
        return _mean(matrix[script_ids], device).repeat(count, 1)
    return _near_the_mean(matrix, count, initialiser.options.seed + (role != "input"), device)


def _near_the_mean(matrix: Tensor, count: int, seed: int, device: torch.device) -> Tensor:
    """What transformers does: draw from a normal distribution with the mean of all rows, padding
    included, and a billionth of their covariance."""
    mean, width = _mean(matrix, device), matrix.shape[1]
    covariance = torch.zeros(width, width, dtype=torch.float32, device=device)
    for batch in _batches(matrix, device):
        centred = batch - mean
        covariance.addmm_(centred.T, centred, alpha=1 / len(matrix))
    root, singular = torch.linalg.cholesky_ex(covariance.cpu() * _HF_COVARIANCE_SCALE)
    if singular:
        return mean.repeat(count, 1)
    # Drawn on the CPU, so that a seed means the same on every device.
    generator = torch.Generator("cpu").manual_seed(seed)
    noise = torch.randn(count, width, generator=generator, dtype=torch.float32, device="cpu")
    return torch.addmm(mean, noise.to(device), root.T.to(device))


def _with_the_shared_offset(initialiser: Initialiser, rows: Tensor, head: Tensor) -> Tensor:
    """In pythia-70m an offset is nine tenths of a row's length, and adds up to 1,000 to its logit.
    Some rows of single bytes lack it, and so does any blend that has one among its pieces."""
    device = initialiser.device
    sample = head[:: max(1, len(head) // _SAMPLE_ROWS)].to(device, torch.float32)
    direction = torch.nn.functional.normalize(sample.mean(dim=0), dim=0)
    offset = (sample @ direction).median()
    lacking = (rows @ direction < 0.9 * offset).sum()
    if offset <= 0.9 * sample.norm(dim=1).median() or lacking <= 0.1 * len(rows):
        return rows
    cause = "This head's rows share one large offset, which many new rows"
    if initialiser.options.output_init:
        log.warning(
            f"{cause} lack, so their tokens start out all but impossible. "
            "Leave --output-init out, and compare the two models with `montok bpb`."
        )
        return rows
    log.warning(
        f"{cause} would lack. So each new row of the head is the mean of those of its pieces "
        "that have the offset. Pass --output-init to choose otherwise."
    )
    offsets = torch.cat([batch @ direction for batch in _batches(head, device)])
    return _of_pieces_among(initialiser, head, (offsets >= 0.9 * offset).tolist())


def _of_pieces_among(initialiser: Initialiser, head: Tensor, usable: Sequence[bool]) -> Tensor:
    """The mean of each token's usable pieces, or of all rows if it has none."""
    device = initialiser.device
    kept = {
        place: blends.uniform(replace(token, pieces=pieces))
        for place, token in enumerate(initialiser.extension.tokens)
        if (pieces := tuple(piece for piece in token.pieces if usable[piece]))
    }
    rows = _mean(head, device).repeat(len(initialiser.extension.tokens), 1)
    if kept:
        rows[list(kept)] = blends.blended(head, list(kept.values()), device)
    return rows


def _mean(matrix: Tensor, device: torch.device) -> Tensor:
    sums = [batch.sum(dim=0) for batch in _batches(matrix, device)]
    return torch.stack(sums).sum(dim=0) / len(matrix)


def _batches(matrix: Tensor, device: torch.device) -> Iterator[Tensor]:
    for batch in torch.split(matrix, max(1, _BATCH_VALUES // matrix.shape[1])):
        yield batch.to(device, torch.float32)
