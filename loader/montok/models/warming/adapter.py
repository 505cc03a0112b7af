"""A low-rank adapter (LoRA) for a model's linear layers, which is merged in when it is written.

New rows alone cannot stop a model from predicting the old pieces of a new token, since the pieces'
rows are frozen. In a language that the base knows, those pieces keep much of the probability.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from montok.models.checkpoint import ModelFolder, TensorInfo
from montok.models.torch_model import STORED_DTYPES, read_tensor, stored_bytes
from montok.models.warming.frozen_model import LowRank

_ADAPTER_RANK = 32


class _Layer(NamedTuple):
    name: str
    stored_name: str
    is_transposed: bool
    """torch stores a weight as outputs by inputs, and GPT-2's layers as inputs by outputs."""
    scale: float
    """Weights differ tenfold in size between models, so a step is a share of the layer's size."""


class Adapter(nn.Module):
    """Calling the adapter gives the change of each layer, by the layer's name."""

    def __init__(self, model: Any, folder: ModelFolder) -> None:
        super().__init__()
        self.down, self.up, self._layers = nn.ParameterList(), nn.ParameterList(), []
        for name, stored_name, layer in _stored_layers(model, folder):
            is_transposed = isinstance(layer, nn.Linear)
            inputs, outputs = (layer.weight.T if is_transposed else layer.weight).shape
            self.down.append(torch.randn(inputs, _ADAPTER_RANK))
            self.up.append(torch.zeros(_ADAPTER_RANK, outputs))
            scale = float(layer.weight.float().std()) / inputs**0.5
            self._layers.append(_Layer(name, stored_name, is_transposed, scale))
        self.to(model.device)

    def groups(self) -> list[dict[str, Any]]:
        """Parameter groups for an optimiser, each with its `peak` learning rate."""
        return [{"params": [*self.down], "peak": 0.03}, {"params": [*self.up], "peak": 0.007}]

    def forward(self) -> dict[str, LowRank]:
        layers = zip(self._layers, self.down, self.up, strict=True)
        return {layer.name: LowRank(down * layer.scale, up.clone()) for layer, down, up in layers}

    def as_stored(self, changes: Mapping[str, LowRank]) -> dict[str, LowRank]:
        """The changes by the names of the stored tensors, and in those tensors' shapes."""
        stored = {}
        for layer in self._layers:
            # A layer that text never reaches, as in a vision tower, has not changed.
            if (change := changes.get(layer.name)) and change.up.any():
                transposed = LowRank(change.up.T, change.down.T)
                stored[layer.stored_name] = transposed if layer.is_transposed else change
        return stored


def merge(changes: Mapping[str, LowRank], model: ModelFolder) -> None:
    """Add the changes to the stored tensors. This writes into the model's files, so give a copy."""
    for tensor in model.tensors:
        if change := changes.get(tensor.name):
            merged = read_tensor(tensor).float() + (change.down @ change.up).cpu()
            with tensor.path.open("r+b") as file:
                file.seek(tensor.start)
                file.write(stored_bytes(merged, tensor))


def _stored_layers(model: Any, folder: ModelFolder) -> Iterator[tuple[str, str, Any]]:
    """The linear layers apart from the head, each with its name and the name of its stored weight.

    transformers may rename, fuse or reorder weights as it loads them. So a layer counts only if a
    stored tensor has the same values, and a name that ends in the same way.
    """
    candidates: dict[tuple[str, ...], list[TensorInfo]] = {}
    for tensor in folder.tensors:
        if tensor.dtype in STORED_DTYPES:
            candidates.setdefault(_ending(tensor.name), []).append(tensor)
    for name, layer in model.named_modules():
        if type(layer) in (nn.Linear, Conv1D) and layer is not model.get_output_embeddings():
            for tensor in candidates.get(_ending(f"{name}.weight"), []):
                if read_tensor(tensor).to(layer.weight).equal(layer.weight):
                    yield name, tensor.name, layer
                    break


def _ending(name: str) -> tuple[str, ...]:
    """The parts of a weight's name from the number of its block on, or else the whole name."""
    parts = name.split(".")
    return next((tuple(parts[at:]) for at, part in enumerate(parts) if part.isdigit()), (name,))
