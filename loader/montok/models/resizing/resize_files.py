"""Resize a checkpoint on disk, without loading the model."""

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from montok.models.checkpoint import (
    CONFIG,
    INDEX,
    Weights,
    fingerprint_of,
    open_model,
    open_weights,
    tokenizer_in,
)
from montok.models.resizing.options import Initialisation
from montok.models.resizing.request import ExtensionSpec, ResizeRequest
from montok.models.resizing.side_files import json_bytes, own_names, side_files
from montok.models.rows import Layout, Role
from montok.models.shards import write_shards
from montok.models.tensors import find_vocab_tensors, refuse_quantised
from montok.runtime.extras import needs_extra
from montok.runtime.files import (
    STAGING_PREFIX,
    cannot_write,
    check_writable,
    output_folder,
    staged,
)
from montok.runtime.progress import Progress, silent
from montok_manifests.errors import InputError


@dataclass(frozen=True)
class Resized:
    """What `resize_checkpoint` wrote, or in a dry run would write."""

    folder: Path
    new_tokens: int
    removed_tokens: int
    old_rows: int
    rows: int
    tied: bool
    tensors: dict[str, str]
    """The initialiser of each tensor that has a row for each token."""
    left_behind: tuple[str, ...]
    """Files that are not copied, such as weights in other formats and an optimiser's state."""
    size: int
    """The size of all shards, in bytes."""
    old_size: int
    can_warm: bool
    """Whether `warm` can train the new rows. An encoder must have kept all of its old tokens."""


def resize_checkpoint(
    model_path: str | os.PathLike[str],
    extension: ExtensionSpec,
    out: str | Path,
    init: str = "mean",
    device: str = "auto",
    *,
    pad_to_multiple_of: int | None = None,
    link: bool = False,
    dry_run: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Resized:
    """Write a model, from a folder or the Hub, with a row for each token of `extension`.

    `extension` is what `montok.extend` or `montok.trim` returned, or the folder that it was saved
    to. `options` are the other fields of `Initialisation`. With `link`, unchanged shards are hard
    links, which take no room, but saving over one later would change the source too. The rows of
    new tokens need training.
    """
    request = ResizeRequest(extension, Initialisation(init, **options))
    model = open_model(model_path)
    folder = vacant_folder(out, model.path)
    refuse_quantised(model)
    own = tokenizer_in(model.path)
    vocabulary = own.fingerprint if own else fingerprint_of(model_path)
    request.check_model(model.label, model.config, vocabulary)  # Before any weights are downloaded.
    weights = open_weights(model)
    tensors = find_vocab_tensors(model, weights)
    layout = request.layout_for(
        model.label, tensors.rows, pad_to_multiple_of, tied=tensors.tied, verified=bool(vocabulary)
    )
    roles = tensors.roles
    files = side_files(model, request, layout, untied=tensors.separate_head)
    if weights.index is not None:
        files[INDEX] = json_bytes(weights.index | {"metadata": _totals(weights, roles, layout)})

    if dry_run and device not in ("auto", "cpu"):  # Those always exist, and torch imports slowly.
        with needs_extra("models"):
            from montok.models.torch_model import choose_device

        choose_device(str(device))
    if not dry_run:
        # The config arrives last, because nothing loads a folder without one.
        with staged(folder, last=[CONFIG], exclusive=True) as staging:
            fresh = _fresh_bytes(request, layout, weights, roles, device, progress)
            write_shards(weights.shards, fresh, layout, staging, link, progress)
            for name, content in files.items():
                (staging / name).parent.mkdir(exist_ok=True)
                (staging / name).write_bytes(content)

    shards = {shard.path.name: shard.size for shard in weights.shards}
    written = {*shards, *(name.partition("/")[0] for name in files)}
    is_static = "embeddings" in roles  # model2vec's layout.
    predicts_tokens = model.is_a("CausalLM|LMHead|MaskedLM")
    return Resized(
        folder=folder,
        new_tokens=len(request.record.tokens),
        removed_tokens=request.record.id_map.count(None),
        old_rows=layout.old_rows,
        rows=layout.rows,
        tied=tensors.tied,
        tensors={name: request.options.name_for(role) for name, role in roles.items()},
        left_behind=tuple(name for name in own_names(model) if name not in written),
        size=sum(shards.values()) + layout.growth(weights.tensors[name].size for name in roles),
        old_size=sum(shards.values()),
        can_warm=not is_static and (predicts_tokens or None not in request.record.id_map),
    )


def vacant_folder(out: str | Path, source: Path, ignore: Collection[str] = ()) -> Path:
    """Check that `out` is outside `source`, and is new or holds only the names in `ignore`."""
    folder = output_folder(out)
    if Path(os.path.realpath(folder)).is_relative_to(source.resolve()):
        raise InputError(f"{folder} is in the model's own folder. Choose an --out beside it.")
    try:
        taken = os.path.lexists(folder) and not (
            folder.is_dir()
            and all(p.name in ignore or p.name.startswith(STAGING_PREFIX) for p in folder.iterdir())
        )
    except OSError as error:
        raise cannot_write(folder, error) from None
    if taken:
        # Old shards could be loaded instead of the new ones, and may be the user's only copy.
        raise InputError(f"{folder} exists and is not an empty folder. Choose another --out.")
    check_writable(folder)
    return folder


def _totals(weights: Weights, resized: Collection[str], layout: Layout) -> dict[str, Any]:
    """The `metadata` of the index of shards, once the `resized` tensors have the new layout."""
    stated, tensors = (weights.index or {}).get("metadata"), weights.tensors
    totals = dict(stated) if isinstance(stated, dict) else {}
    totals["total_size"] = sum(tensor.size for tensor in tensors.values())
    totals["total_size"] += layout.growth(tensors[name].size for name in resized)
    if isinstance(totals.get("total_parameters"), int):  # This total leaves buffers out.
        totals["total_parameters"] += layout.growth(math.prod(tensors[n].shape) for n in resized)
    return totals


def _fresh_bytes(
    request: ResizeRequest,
    layout: Layout,
    weights: Weights,
    roles: Mapping[str, Role],
    device: str,
    progress: Progress,
) -> dict[str, memoryview]:
    if not layout.fresh:  # A trim needs no torch.
        return dict.fromkeys(roles, memoryview(b""))
    progress("Initialising rows")
    with needs_extra("models"):
        import torch
        from safetensors import safe_open

        from montok.models.resizing.initialisers import fresh_rows

    def read(name: str) -> Any:
        with safe_open(weights.shard_of(name).path, framework="pt") as shard:
            return shard.get_tensor(name)

    tensors = ((read(name), role) for name, role in roles.items())
    fresh = zip(roles, fresh_rows(request, layout, tensors, device, progress), strict=True)
    return {
        name: rows.contiguous().flatten().view(torch.uint8).numpy().data for name, rows in fresh
    }
