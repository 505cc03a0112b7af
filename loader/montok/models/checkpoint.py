"""Open a model folder or a Hub model: its configuration, its tokenizer and its shards."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from montok.formats.tokenizer_json import TokenizerFile
from montok.formats.transformers_folder import JSON_FILE
from montok.hub.models import MODEL_ID, download_model
from montok.models.shards import Shard, TensorInfo, read_shard
from montok.opening.lookup import TokenizerSpec, open_tokenizer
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

_SHARD_NAME = re.compile(r"\w[\w .+-]*\.safetensors")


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


@dataclass(frozen=True)
class Weights:
    shards: tuple[Shard, ...]
    index: dict[str, Any] | None

    def shard_of(self, tensor: str) -> Shard:
        return next(shard for shard in self.shards if tensor in shard.tensors)

    @property
    def tensors(self) -> dict[str, TensorInfo]:
        return {name: tensor for shard in self.shards for name, tensor in shard.tensors.items()}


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


def open_weights(model: ModelFolder) -> Weights:
    """Read the header of each shard. A Hub model's weights are downloaded first."""

    def download(names: list[str]) -> None:
        if model.on_hub and not all((model.path / name).exists() for name in names):
            download_model(model.label, names)

    download([WEIGHTS])
    if (model.path / WEIGHTS).exists():  # transformers also prefers this file to an index.
        return Weights((read_shard(model.path / WEIGHTS),), None)
    if (index := read_json(model.path / INDEX)) is None:
        raise InputError(
            f"{model.label} has no {WEIGHTS}. If it has only pickled weights, montok cannot read "
            "them, as a pickle can run code. If you trust the model, convert it with its class, "
            "as in AutoModelForCausalLM.from_pretrained(model).save_pretrained(folder)"
        )
    names = _shard_names(index, model.path / INDEX)
    download(names)
    shards = tuple(read_shard(model.path / name) for name in names)
    stored = [(name, shard.path.name) for shard in shards for name in shard.tensors]
    if set(index["weight_map"].items()) - set(stored) or len(dict(stored)) < len(stored):
        raise InputError(f"{model.path / INDEX} does not match its shards. Download them again.")
    return Weights(shards, index)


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
