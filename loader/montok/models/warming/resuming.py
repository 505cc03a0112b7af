"""The checkpoint from which an interrupted run resumes."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from montok.formats.transformers_folder import JSON_FILE
from montok.models.checkpoint import CONFIG, ModelFolder
from montok.models.warming.frozen_model import LowRank, NewWeights
from montok.models.warming.options import CurvePoint, WarmOptions
from montok.models.warming.text import WarmText
from montok.runtime.files import staged
from montok_manifests.errors import InputError, MontokError

_FORMAT = 4
_ADVICE = "Delete it to start again, or choose another --out."


@dataclass
class Run:
    """How far a run has come."""

    identity: str
    add: int | None = None
    """The number of tokens that `adapt` asked for. A resumed run must ask for the same."""
    passages: int = 0
    """How many of the held-out passages each point of the curve is scored on."""
    has_adapter: bool = False
    steps: int = 0
    tokens: int = 0
    seconds: float = 0
    curve: list[CurvePoint] = field(default_factory=list)


def identity_of(model: ModelFolder, text: WarmText, options: WarmOptions) -> str:
    """A hash of what must be the same for a run to resume: all weights, the text and the seed."""
    settings = _FORMAT, text.sha256, options.seed, options.window, options.adapter
    digest = hashlib.sha256(repr(settings).encode())
    shards = [shard.path for shard in model.shards]
    for path in (model.path / CONFIG, model.path / JSON_FILE, *shards):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def save_checkpoint(path: Path, run: Run, state: Mapping[str, Tensor], best: NewWeights) -> None:
    tensors = {**state, "best.input": best.input, "best.output": best.output}
    for layer, (down, up) in best.adapter.items():
        tensors |= {f"best.down.{layer}": down, f"best.up.{layer}": up}
    copies = {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}
    with staged(path.parent) as staging:
        try:
            save_file(copies, staging / path.name, {"run": json.dumps(asdict(run))})
        except SafetensorError as error:
            raise MontokError(f"Cannot write {path}: {error}. Free some space.") from None


def read_run(path: Path) -> Run:
    try:
        with safe_open(path, framework="pt") as file:
            fields = json.loads(file.metadata()["run"])
        return Run(**fields | {"curve": [CurvePoint(**each) for each in fields["curve"]]})
    except (OSError, SafetensorError, LookupError, TypeError, ValueError):
        raise InputError(f"{path} is not a checkpoint that montok wrote. {_ADVICE}") from None


def load_checkpoint(
    path: Path, identity: str, device: torch.device
) -> tuple[Run, dict[str, Tensor], NewWeights]:
    """Return the run, the state of its training, and the weights that have scored best."""
    if (run := read_run(path)).identity != identity:
        raise InputError(f"{path} is from a run with another model, corpus or settings. {_ADVICE}")
    tensors = {name: tensor.to(device, copy=True) for name, tensor in load_file(path).items()}
    layers = [name.removeprefix("best.up.") for name in tensors if name.startswith("best.up.")]
    adapter = {n: LowRank(tensors[f"best.down.{n}"], tensors[f"best.up.{n}"]) for n in layers}
    return run, tensors, NewWeights(tensors["best.input"], tensors["best.output"], adapter)
