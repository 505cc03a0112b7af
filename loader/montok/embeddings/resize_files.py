"""Resize a checkpoint on disk, without loading the model."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from montok.embeddings import shards
from montok.embeddings.checkpoint import CONFIG, Weights, open_model, open_weights
from montok.embeddings.options import Initialisation
from montok.embeddings.rows import (
    ExtensionSpec,
    Layout,
    NewTokenizer,
    fingerprint_in,
    open_extension,
    plan_rows,
)
from montok.embeddings.shards import Copied, Shard
from montok.embeddings.side_files import left_behind, new_index, side_files, warn_of_lost_split
from montok.embeddings.staging import in_background, vacant_folder
from montok.embeddings.tensors import Anatomy, find_anatomy, refuse_quantised
from montok.runtime.extras import needs_extra
from montok.runtime.files import staged
from montok.runtime.progress import Progress, silent

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Resized:
    """What was written, or in a dry run would be."""

    folder: Path
    new_tokens: int
    removed_tokens: int
    old_rows: int
    rows: int
    tied: bool
    tensors: dict[str, str]
    """The initialiser of each tensor that has a row for each token."""
    rewritten: tuple[str, ...]
    unchanged: tuple[str, ...]
    """The shards that are copied or linked."""
    left_behind: tuple[str, ...]
    size: int
    """Of all shards, in bytes."""


@dataclass(frozen=True)
class _Work:
    weights: Weights
    anatomy: Anatomy
    new: NewTokenizer
    layout: Layout = field(repr=False)
    options: Initialisation

    def changes(self, shard: Shard) -> bool:
        return not self.anatomy.roles.keys().isdisjoint(shard.tensors)

    def resized(self, folder: Path) -> Weights:
        """The shards as they will be in `folder`."""
        resize = partial(shards.resized_shard, names=self.anatomy.roles, rows=self.layout.rows)
        planned = (resize(shard, path=folder / shard.path.name) for shard in self.weights.shards)
        return Weights(tuple(planned), self.weights.index)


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

    `extension` is what `montok.extend` returned, or the folder that it was saved to. `options` are
    the other fields of `Initialisation`. With `link`, unchanged shards are hard links: they take no
    room, but writing into one later would change the source too. The result needs training.
    """
    initialisation = Initialisation(init, **options)
    new = open_extension(extension)
    initialisation.check_extension(new.record)
    model = open_model(model_path)
    folder = vacant_folder(out, model.path)
    refuse_quantised(model)
    vocabulary = fingerprint_in(model.path)
    new.check_vocabulary(model.label, vocabulary)
    weights = open_weights(model)
    anatomy = find_anatomy(model, weights)
    new.check_rows(model.label, anatomy.rows, verified=vocabulary is not None)
    if anatomy.tied:
        initialisation.check_tied(model.label)

    layout = plan_rows(new.record, anatomy.rows, pad_to_multiple_of)
    work = _Work(weights, anatomy, new, layout, initialisation)
    resized = work.resized(folder).shards
    files = side_files(model, new, layout) | new_index(weights.index, weights.shards, resized)
    warn_of_lost_split(model, new)
    if dry_run:
        _check_device(device)
    else:
        with staged(folder, last=[CONFIG]) as staging:
            _write_shards(work, staging, device, link, progress)
            for name, content in files.items():
                (staging / name).parent.mkdir(exist_ok=True)
                (staging / name).write_bytes(content)
    return Resized(
        folder=folder,
        new_tokens=len(new.record.tokens),
        removed_tokens=new.record.id_map.count(None),
        old_rows=layout.old_rows,
        rows=layout.rows,
        tied=anatomy.tied,
        tensors={name: initialisation.name_for(role) for name, role in anatomy.roles.items()},
        rewritten=tuple(shard.path.name for shard in resized if work.changes(shard)),
        unchanged=tuple(shard.path.name for shard in resized if not work.changes(shard)),
        left_behind=tuple(left_behind(model, [*files, *(shard.path.name for shard in resized)])),
        size=sum(shard.size for shard in resized),
    )


def _check_device(name: str) -> None:
    if name in ("auto", "cpu"):  # These are always there, and torch is slow to import.
        return
    with needs_extra("models"):
        from montok.embeddings.torch_model import choose_device

    choose_device(str(name))


def _write_shards(work: _Work, folder: Path, device: str, link: bool, progress: Progress) -> None:
    """Old bytes are copied while torch loads and works, which each take about as long."""
    resized, names = work.resized(folder), work.anatomy.roles
    tasks: list[Callable[[Copied], None]] = []
    size = 0
    for old, new in zip(work.weights.shards, resized.shards, strict=True):
        if work.changes(old):
            tasks.append(partial(shards.rewrite, old, new, names, work.layout))
        elif link and _linked(old.path, new.path):
            continue
        else:
            tasks.append(partial(shards.copy_file, old.path, new.path))
        size += old.size
    with in_background(tasks, size, progress):
        fresh = _fresh_bytes(work, device, progress)
    for name, content in fresh.items():
        shards.fill_gaps(resized.shard_of(name), name, work.layout, content)


def _linked(path: Path, to: Path) -> bool:
    try:
        to.hardlink_to(path.resolve())  # In the Hub's cache, a shard is a relative symbolic link.
    except OSError as error:
        log.warning(f"Cannot link {path.name} ({error.strerror}), so it is copied.")
        return False
    return True


def _fresh_bytes(work: _Work, device_name: str, progress: Progress) -> dict[str, memoryview]:
    progress("Initialising rows")
    with needs_extra("models"):
        import torch
        from safetensors import safe_open

        from montok.embeddings.initialisers import fresh_rows, prepare
        from montok.embeddings.torch_model import on_device

    fresh: dict[str, memoryview] = {}
    with on_device(device_name) as device:
        initialiser = prepare(work.options, work.new, work.layout, device, progress)
        for name, role in work.anatomy.roles.items():
            progress("Initialising rows", len(fresh), len(work.anatomy.roles))
            with safe_open(work.weights.shard_of(name).path, framework="pt") as shard:
                rows = fresh_rows(initialiser, shard.get_tensor(name), role)
            fresh[name] = rows.flatten().view(torch.uint8).numpy().data
    return fresh
