"""Resize a checkpoint on disk without loading the model."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from montok.formats.transformers_folder import (
    TOKENIZER_FILES,
    matches_any,
)
from montok.models.checkpoint import (
    CONFIG,
    INDEX,
    TRAINABLE_FILE,
    TensorInfo,
    fingerprint_of,
    open_model,
    tokenizer_in,
)
from montok.models.resizing.options import Initialisation
from montok.models.resizing.request import ExtensionSpec, ResizeRequest
from montok.models.resizing.side_files import json_bytes, side_files
from montok.models.rows import Layout, Role
from montok.models.tensors import find_vocab_tensors, refuse_quantised
from montok.models.writing import FreshRows, vacant_folder, write_model
from montok.runtime.extras import needs_extra
from montok.runtime.files import staged
from montok.runtime.progress import Progress, silent

# These files are not copied, and not reported as left behind either.
_DROPPED = (
    *(*TOKENIZER_FILES, "unigram.json", ".*", "*.index.json", "additional_chat_templates"),
    TRAINABLE_FILE,
)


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
    request = ResizeRequest(extension, Initialisation(init, **options), device, progress)
    model = open_model(model_path)
    folder = vacant_folder(out, model.path)
    refuse_quantised(model)
    own = tokenizer_in(model.path)
    vocabulary = own.fingerprint if own else fingerprint_of(model_path)
    request.check_model(model.label, model.config, vocabulary)  # Before any weights are downloaded.
    tensors = find_vocab_tensors(model)
    layout = request.layout_for(
        model.label, tensors.rows, pad_to_multiple_of, tied=tensors.tied, verified=bool(vocabulary)
    )
    roles, growth = tensors.roles, layout.growth(tensor.size for tensor in tensors.roles)
    names = sorted(p.name for p in model.path.iterdir() if not matches_any(p.name, _DROPPED))
    files = side_files(model, names, request, layout, untied=tensors.separate_head)
    if model.index is not None:
        stated = model.index.get("metadata")
        totals = dict(stated) if isinstance(stated, dict) else {}
        totals["total_size"] = sum(tensor.size for tensor in model.tensors) + growth
        if isinstance(totals.get("total_parameters"), int):  # This total leaves buffers out.
            totals["total_parameters"] += layout.growth(math.prod(each.shape) for each in roles)
        files[INDEX] = json_bytes(model.index | {"metadata": totals})

    if not dry_run:
        # The config arrives last, because nothing loads a folder without one.
        with staged(folder, last=[CONFIG], exclusive=True) as staging:
            fresh = _fresh_bytes(request, layout, roles)
            write_model(model, fresh, layout, files, staging, progress, link)
    elif device not in ("auto", "cpu"):  # Those always exist, and torch imports slowly.
        with needs_extra("models"):
            from montok.models.torch_model import choose_device

        choose_device(str(device))

    shards = {shard.path.name: shard.size for shard in model.shards}
    written = {*shards, *(name.partition("/")[0] for name in files)}
    is_static = any(tensor.name == "embeddings" for tensor in roles)  # model2vec's layout.
    predicts_tokens = model.is_a("CausalLM|LMHead|MaskedLM")
    return Resized(
        folder=folder,
        new_tokens=len(request.record.tokens),
        removed_tokens=request.record.id_map.count(None),
        old_rows=layout.old_rows,
        rows=layout.rows,
        tied=tensors.tied,
        tensors={tensor.name: request.options.name_for(role) for tensor, role in roles.items()},
        left_behind=tuple(name for name in names if name not in written),
        size=sum(shards.values()) + growth,
        old_size=sum(shards.values()),
        can_warm=not is_static and (predicts_tokens or None not in request.record.id_map),
    )


def _fresh_bytes(
    request: ResizeRequest, layout: Layout, roles: Mapping[TensorInfo, Role]
) -> FreshRows:
    if not layout.fresh:  # A trim needs no torch.
        return dict.fromkeys(roles, memoryview(b""))
    request.progress("Initialising rows")
    with needs_extra("models"):
        from montok.models.resizing.initialisers import fresh_rows
        from montok.models.torch_model import read_tensor, stored_bytes

    fresh = fresh_rows(request, layout, ((read_tensor(each), roles[each]) for each in roles))
    return {tensor: stored_bytes(rows, tensor) for tensor, rows in zip(roles, fresh, strict=True)}
