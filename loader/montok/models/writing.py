"""Write a changed copy of a model's folder.

Shards are rewritten as bytes, so that the old weights are copied and never decoded.
"""

import json
import logging
import math
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from montok.hub.models import download_model
from montok.models.checkpoint import LENGTH_BYTES, MODULES, ModelFolder, Shard, TensorInfo
from montok.models.rows import Layout
from montok.runtime.files import (
    STAGING_PREFIX,
    cannot_write,
    check_writable,
    output_folder,
    read_if_present,
)
from montok.runtime.progress import Progress
from montok.suites.folders import files_in
from montok_manifests.errors import InputError

log = logging.getLogger(__name__)

_CHUNK_BYTES = 1 << 26
_MODULE_FOLDER = re.compile(r"\w[\w.-]*")
_MODULE_WITH_A_VOCABULARY = re.compile("Transformer|Embedding|WordWeights|BoW|Router|Asym|CLIP")

FreshRows = Mapping[TensorInfo, memoryview]
"""The tensors that get a new layout, each with the bytes of its fresh rows."""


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


def files_to_copy(model: ModelFolder, names: Iterable[str]) -> dict[str, bytes]:
    """Read the files among `names`, and those of any modules of sentence-transformers."""
    names = [name for name in names if (model.path / name).is_file()]
    for folder in _module_folders(model):
        # A pickle is copied, without being read, only if the module has no other weights.
        for weights in ("*.safetensors", "pytorch_model.bin"):
            patterns = [f"{folder}/*.json", f"{folder}/{weights}"]
            if model.on_hub:
                download_model(model.label, patterns, show_progress=False)
            if files_in(model.path, patterns[1:]):
                break
        names += files_in(model.path, patterns)
    return {name: read_if_present(model.path / name) or b"" for name in names}


def _module_folders(model: ModelFolder) -> list[str]:
    path = model.path / MODULES
    try:
        listed = json.loads(read_if_present(path) or b"[]")
        kinds = {
            m["path"]: m["type"].rpartition(".")[2] for m in listed if m["path"] not in ("", ".")
        }
        inside = all(_MODULE_FOLDER.fullmatch(folder) for folder in kinds)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        inside = False
    if not inside:
        raise InputError(f"{path} does not list modules in its folder. Download the model again.")
    for folder, kind in kinds.items():
        if _MODULE_WITH_A_VOCABULARY.search(kind):
            raise InputError(
                f"{model.label} has a second vocabulary in {folder} ({kind}). montok resizes a "
                "sentence-transformers model whose only transformer is at the top of its folder."
            )
    return list(kinds)


def write_model(
    model: ModelFolder,
    fresh: FreshRows,
    layout: Layout,
    files: Mapping[str, bytes],
    folder: Path,
    progress: Progress,
    link: bool = False,
) -> None:
    """Write the model's shards to `folder` with the `fresh` rows, and then the other `files`.

    With `link`, a shard that does not change becomes a hard link.
    """
    done, total = 0, sum(shard.size for shard in model.shards)
    for shard in model.shards:
        path, changes = folder / shard.path.name, any(each in fresh for each in shard.tensors)
        if link and not changes and _linked(shard.path, path):
            done += shard.size
            continue
        with shard.path.open("rb") as source, path.open("xb") as target:
            steps = _copy(source, target, 0, shard.size)
            if changes:
                steps = _rewrite(shard, source, target, fresh, layout)
            for step in steps:
                done += step
                progress("Writing the shards (MB)", min(done, total) // 10**6, total // 10**6)
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)


def _new_header(shard: Shard, resized: Collection[TensorInfo], layout: Layout) -> bytes:
    """The shard's header, once the `resized` tensors have the new layout."""
    entries: dict[str, object] = {} if shard.metadata is None else {"__metadata__": shard.metadata}
    start = 0
    for tensor in shard.tensors:
        shape, size = tensor.shape, tensor.size
        if tensor in resized:
            shape, size = layout.shape_for(shape), size // layout.old_rows * layout.rows
        offsets = start, start + size
        entries[tensor.name] = {"dtype": tensor.dtype, "shape": shape, "data_offsets": offsets}
        start += size
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % LENGTH_BYTES)
    return len(text).to_bytes(LENGTH_BYTES, "little") + text


def _rewrite(
    shard: Shard, source: BinaryIO, target: BinaryIO, fresh: FreshRows, layout: Layout
) -> Iterator[int]:
    """Write the resized shard, and yield the size of each chunk that has been written."""
    import numpy as np

    origins = np.array([-1 if origin is None else origin for origin in layout.origins])
    fresh_index = np.cumsum(origins < 0) - 1
    target.write(_new_header(shard, fresh, layout))
    for tensor in shard.tensors:
        if tensor not in fresh:
            yield from _copy(source, target, tensor.start, tensor.size)
            continue
        # A tensor whose token axis is not its first is stored as several matrices in a row.
        count = math.prod(tensor.shape[: tensor.shape.index(layout.old_rows)])
        old = tensor.mapped_bytes().reshape(count, layout.old_rows, -1)
        new = np.frombuffer(fresh[tensor], np.uint8).reshape(count, len(layout.fresh), old.shape[2])
        step = 1 + _CHUNK_BYTES // old.shape[2]
        for old_rows, new_rows in zip(old, new, strict=True):
            for part in (slice(row, row + step) for row in range(0, layout.rows, step)):
                rows, is_fresh = old_rows[origins[part]], origins[part] < 0
                rows[is_fresh] = new_rows[fresh_index[part][is_fresh]]
                yield target.write(rows.data)


def _copy(source: BinaryIO, target: BinaryIO, start: int, size: int) -> Iterator[int]:
    """Append a range of `source` to `target`, and yield the size of each chunk."""
    end = start + size
    while start < end:
        step, done = min(end - start, _CHUNK_BYTES), 0
        target.flush()
        # Only Linux copies in the kernel. On Btrfs and XFS the two files then share their blocks.
        with suppress(AttributeError, OSError):
            done = os.copy_file_range(source.fileno(), target.fileno(), step, start)
        if not done:
            source.seek(start)
            done = target.write(source.read(step))
        if not done:
            raise InputError(f"{source.name} shrank while it was being read. Run again.")
        start += done
        yield done


def _linked(path: Path, to: Path) -> bool:
    try:
        to.hardlink_to(path.resolve())  # In the Hub's cache, a shard is a relative symbolic link.
    except OSError as error:
        log.warning(f"Cannot link {path.name} ({error.strerror}), so it is copied.")
        return False
    return True
