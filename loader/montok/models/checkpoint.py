"""Open a model folder or a Hub model: its configuration, its tokenizer and its shards."""

import json
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from montok.formats.tokenizer_json import TokenizerFile
from montok.formats.transformers_folder import JSON_FILE
from montok.hub.models import MODEL_ID, download_model
from montok.opening.lookup import TokenizerSpec, open_tokenizer
from montok.runtime.extras import needs_extra
from montok.runtime.files import read_if_present, read_json
from montok_manifests.errors import InputError, NotFoundError

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
MODULES = "modules.json"
TRAINABLE_FILE = "trainable_token_indices.json"
"""Lists the new tokens' ids, in the form that peft takes."""

SMALL_FILES = (
    *("*.json", "*.jinja", "*.md", "*.py", "*.txt", "*.png", "*.svg"),
    *("LICEN[CS]E*", "NOTICE*"),
)
"""The files that are copied along with the weights. Code is only copied, and never run."""

LENGTH_BYTES = 8
"""A shard starts with its header's length in this many bytes. Headers are padded to a multiple."""

_SHARD_NAME = re.compile(r"\w[\w .+-]*\.safetensors")


@dataclass(frozen=True)
class TensorInfo:
    name: str
    dtype: str
    shape: tuple[int, ...]
    path: Path = Path()
    """The shard that stores the tensor, in `size` bytes from the offset `start` on."""
    start: int = 0
    size: int = 0

    @property
    def rows(self) -> int:
        return self.shape[0] if self.shape else 0

    def mapped_bytes(self) -> Any:
        """The bytes as a NumPy array, which is read from the file only where it is used."""
        import numpy as np

        return np.memmap(self.path, np.uint8, "r", self.start, self.size)


@dataclass(frozen=True)
class Shard:
    path: Path
    size: int
    tensors: list[TensorInfo]
    """In the order in which they are stored."""
    metadata: dict[str, str] | None


@dataclass(frozen=True)
class ModelFolder:
    label: str
    path: Path
    config: dict[str, Any]
    on_hub: bool
    """Whether `label` is a Hub model id. The weights may then not be downloaded yet."""

    def is_a(self, pattern: str) -> bool:
        """Whether `pattern` occurs in the name of the class that the model was saved from."""
        return bool(re.search(pattern, str(self.config.get("architectures"))))

    def tokenizer(self) -> TokenizerFile:
        """Read `tokenizer.json` directly, because `AutoTokenizer` may replace its split."""
        if not (self.path / JSON_FILE).exists():
            raise InputError(
                f"{self.label} has no {JSON_FILE}. "
                "`AutoTokenizer.from_pretrained(model).save_pretrained(folder)` writes one."
            )
        return open_tokenizer(self.path / JSON_FILE).json_file()

    @cached_property
    def index(self) -> dict[str, Any] | None:
        """The index of shards, or None if all weights are in one file."""
        self._download([WEIGHTS])
        if (self.path / WEIGHTS).exists():  # transformers also prefers this file to an index.
            return None
        if (index := read_json(self.path / INDEX)) is None:
            raise InputError(
                f"{self.label} has no {WEIGHTS}. If it has only pickled weights, montok cannot "
                "read them, as a pickle can run code. If you trust the model, convert it with its "
                "class, as in AutoModelForCausalLM.from_pretrained(model).save_pretrained(folder)"
            )
        return index

    @cached_property
    def shards(self) -> list[Shard]:
        """The header of each shard. A Hub model's weights are downloaded on the first use."""
        if self.index is None:
            return [_read_shard(self.path / WEIGHTS)]
        names = _shard_names(self.index, self.path / INDEX)
        self._download(names)
        shards = [_read_shard(self.path / name) for name in names]
        stored = [(tensor.name, shard.path.name) for shard in shards for tensor in shard.tensors]
        if set(self.index["weight_map"].items()) - set(stored) or len(dict(stored)) < len(stored):
            raise InputError(f"{self.path / INDEX} does not match its shards. Download them again.")
        return shards

    @property
    def tensors(self) -> list[TensorInfo]:
        return [tensor for shard in self.shards for tensor in shard.tensors]

    def _download(self, names: list[str]) -> None:
        if self.on_hub and not all((self.path / name).exists() for name in names):
            download_model(self.label, names)


def open_model(model: str | os.PathLike[str]) -> ModelFolder:
    """Open all but the weights, so that a wrong model is refused before they are downloaded."""
    label = os.fspath(model)
    path = Path(os.path.expanduser(label))
    on_hub = not (label and os.path.isdir(path))
    if on_hub:
        if os.path.lexists(path):
            raise InputError(f"{label!r} is not a folder. Give the folder that holds {CONFIG}.")
        if not isinstance(model, str) or not MODEL_ID.fullmatch(label):
            raise NotFoundError(f"{label} does not exist. Give a model folder or a Hub model id.")
        path = download_model(label, SMALL_FILES, show_progress=False)
    # With an adapter, or the setting below, transformers loads weights that montok never sees.
    if (path / "adapter_config.json").exists():
        raise InputError(
            f"{label} is an adapter: it has an adapter_config.json. Merge it into its base with "
            "PEFT, and give the result. If the weights are merged already, delete that file."
        )
    if (config := read_json(path / CONFIG)) is None:
        raise NotFoundError(
            f"{label} has no {CONFIG}. Give a folder that `save_pretrained` wrote, in transformers "
            "or, for a static embedding model, in model2vec."
        )
    if "transformers_weights" in config:
        raise InputError(
            f"{label} names other weights as transformers_weights in its {CONFIG}. Load the model "
            "yourself, and give a copy from `save_pretrained`."
        )
    return ModelFolder(label, path, config, on_hub)


def tokenizer_in(folder: Path) -> TokenizerFile | None:
    """Read `tokenizer.json` without loading it in `tokenizers`, to compare its vocabulary."""
    content = read_if_present(folder / JSON_FILE)
    return None if content is None else TokenizerFile(content, str(folder / JSON_FILE))


def fingerprint_of(tokenizer: TokenizerSpec) -> str | None:
    """The fingerprint that `extend` records for this tokenizer, or None if a folder has none."""
    try:
        return open_tokenizer(tokenizer).json_file().fingerprint
    except NotFoundError:
        return None


def text_tokenizer(file: TokenizerFile) -> Tokenizer:
    """Make `file.exact` encode `<|endoftext|>` as ordinary text. This changes `file` for good."""
    file.exact.encode_special_tokens = True
    return file.exact


def _shard_names(index: dict[str, Any], path: Path) -> list[str]:
    files = index.get("weight_map")
    if not isinstance(files, dict) or not files:
        raise InputError(f"{path} has no weight_map. Download the model again.")
    for name in files.values():
        # Files with these names are read and written, so no name may lead out of the folder.
        if not isinstance(name, str) or not _SHARD_NAME.fullmatch(name):
            raise InputError(
                f"{path} names {name!r}, which is not a safetensors file in its own folder. "
                "Get the model from a source that you trust."
            )
    return sorted(set(files.values()))


def _read_shard(path: Path) -> Shard:
    with needs_extra("models"):
        from safetensors import SafetensorError, safe_open

    try:
        # The library checks that the tensors fill the file exactly, but hides their offsets.
        with path.open("rb") as file, safe_open(path, framework="numpy"):
            length = int.from_bytes(file.read(LENGTH_BYTES), "little")
            header = json.loads(file.read(length))
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot read {path}: {reason}. Download the model again.") from None
    except SafetensorError as error:
        raise InputError(
            f"{path} is not a whole safetensors file: {error}. "
            "Download it again; in a Git clone, run `git lfs pull`."
        ) from None
    metadata, tensors, offset = header.pop("__metadata__", None), [], LENGTH_BYTES + length
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        start, end = entry["data_offsets"]
        shape = tuple(entry["shape"])
        tensors.append(TensorInfo(name, entry["dtype"], shape, path, offset + start, end - start))
    return Shard(path, offset + sum(tensor.size for tensor in tensors), tensors, metadata)
