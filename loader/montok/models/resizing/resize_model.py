"""Resize a transformers model that is already loaded."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from montok.formats.extension_record import Extension
from montok.formats.transformers_folder import JSON_FILE
from montok.hub.models import cached_model
from montok.models.checkpoint import TensorInfo, fingerprint_of
from montok.models.config import OTHER_MEDIA, resized_config, updated
from montok.models.resizing.options import Initialisation
from montok.models.resizing.request import ExtensionSpec, ResizeRequest
from montok.models.rows import Layout, Role
from montok.models.tensors import quantised, refuse_others, role_of
from montok.opening.lookup import TokenizerSpec, open_tokenizer
from montok.runtime.extras import needs_extra
from montok.runtime.progress import Progress, silent
from montok_manifests.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger(__name__)

# An attribute that marks a resized model, whose `name_or_path` still leads to the old tokenizer.
_VOCABULARY = "montok_vocabulary"

_Changes = Iterator[tuple[Any, str, Any]]
"""Attributes to set: each with its object, its name and its new value."""


def resize_embeddings(
    model: Any,
    extension: ExtensionSpec,
    init: str = "mean",
    device: str = "auto",
    *,
    base: "TokenizerSpec | None" = None,
    pad_to_multiple_of: int | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Any:
    """Give `model` a row for each token of `extension`, in place. New rows need training.

    `device` is where the rows are computed; the model stays where it is. `base` is the model's own
    tokenizer, if that is not in the model's folder. Other arguments are `resize_checkpoint`'s.
    """
    with needs_extra("models"):
        from montok.models.resizing.initialisers import fresh_rows

    request = ResizeRequest(extension, Initialisation(init, **options), device, progress)
    label = getattr(model, "name_or_path", None) or f"This {type(model).__name__}"
    roles = _vocabulary_tensors(model, label)
    vocabulary = _vocabulary(model, base)
    request.check_model(label, model.config.to_dict(), vocabulary)
    embedding, head = model.get_input_embeddings().weight, model.get_output_embeddings()
    tied = head is not None and head.weight is embedding
    layout = request.layout_for(
        label, len(embedding), pad_to_multiple_of, tied=tied, verified=bool(vocabulary)
    )

    # Everything that can fail comes first, so that an error leaves the model as it was.
    untied = head is not None and not tied
    settings = list(_new_settings(model, request.record, layout, untied))
    fresh = fresh_rows(request, layout, roles.items())
    resized = [_assembled(old.data, new, layout) for old, new in zip(roles, fresh, strict=True)]
    for tensor, content in zip(roles, resized, strict=True):
        tensor.data, tensor.grad = content, None  # Keep the objects, so that ties hold.
    for holder, key, value in settings:
        setattr(holder, key, value)
    _update_layers(model, roles, layout)
    setattr(model, _VOCABULARY, request.new_tokenizer().fingerprint)
    if layout.rows == layout.old_rows and getattr(model, "name_or_path", None):
        # peft notices a resize by the number of rows alone, and finds the base by this name.
        model.name_or_path = model.config.name_or_path = ""
        log.warning(
            f"{label} keeps its {layout.rows:,} rows, so a peft adapter would load on the old ones "
            "without an error. So the model's name_or_path has been cleared: save the model, and "
            "load adapters on the saved copy."
        )
    return model


def _vocabulary_tensors(model: Any, label: str) -> "dict[Tensor, Role]":
    # A SentenceTransformer has a `transformers_model`, and a tokenizer that must change with it.
    if hasattr(model, "transformers_model") or not hasattr(model, "get_input_embeddings"):
        raise InputError(
            f"A {type(model).__name__} is not a transformers model. For a Hub model id, a folder, "
            "or a SentenceTransformer after model.save(folder), call montok.resize_checkpoint."
        )
    if getattr(model, "is_quantized", False) or getattr(model.config, "quantization_config", None):
        raise quantised(label, "it has a quantization_config")
    weight, head = model.get_input_embeddings().weight, model.get_output_embeddings()
    roles: dict[Tensor, Role] = {weight: "input"}
    if head is not None:
        roles.setdefault(head.weight, "output")
    if getattr(head, "bias", None) is not None:
        roles[head.bias] = "bias"
    # Some models have more, such as a decoder's own embedding or BART's buffer of biases.
    tensors = dict([*model.named_parameters(), *model.named_buffers()])
    others = []
    for name, tensor in tensors.items():
        info = TensorInfo(name, "F32" if tensor.is_floating_point() else "I64", tuple(tensor.shape))
        if role := role_of(info, len(weight)):
            roles.setdefault(tensor, role)
        elif tensor not in roles:
            others.append(info)
    if any(tensor.is_meta or not tensor.is_floating_point() for tensor in roles):
        raise InputError(
            f"{label} has embeddings or a head that are offloaded or packed. "
            "Load the whole model, in floating point."
        )
    if head is not None and len(head.weight) != len(weight):
        others = [TensorInfo("lm_head.weight", "F32", tuple(head.weight.shape))]  # To be refused.
    refuse_others(label, model.config.to_dict(), others, len(weight))
    return roles


def _vocabulary(model: Any, base: "TokenizerSpec | None") -> str | None:
    """The fingerprint of the model's tokenizer, if it can be found without the network."""
    if base is not None:
        return fingerprint_of(open_tokenizer(base))
    if hasattr(model, _VOCABULARY):
        return str(getattr(model, _VOCABULARY))
    if (origin := getattr(model, "name_or_path", None)) and not Path(origin).is_dir():
        origin = cached_model(origin, getattr(model.config, "_commit_hash", None), JSON_FILE)
    return fingerprint_of(origin) if origin else None


def _assembled(old: "Tensor", fresh: "Tensor", layout: Layout) -> "Tensor":
    """Put the old and the fresh rows in their new places, along the tensor's token axis."""
    count = math.prod(old.shape[: old.shape.index(layout.old_rows)])
    rows = old.reshape(count, layout.old_rows, -1)[:, [origin or 0 for origin in layout.origins]]
    rows[:, layout.fresh] = fresh.reshape(count, len(layout.fresh), rows.shape[2])
    return rows.reshape(layout.shape_for(old.shape))


def _new_settings(model: Any, extension: Extension, layout: Layout, untied: bool) -> _Changes:
    """The changes to the model's attributes, which match what `resize_checkpoint` does to files."""
    parts = [module for name, module in model.named_modules() if not OTHER_MEDIA.search(name)]
    # T5's encoder and decoder each have a copy of the config.
    for holder in (getattr(part, "config", None) for part in parts):
        if holder is not None and type(holder) is type(model.config):
            old = holder.to_dict()
            new = resized_config(old, extension, layout, "the model's config", untied=untied)
            yield from _differences(holder, old, new)
    if (generation := getattr(model, "generation_config", None)) is not None:
        old = generation.to_dict()
        new = updated(old, extension, layout, "the model's generation_config")
        yield from _differences(generation, old, new)
    # Modules keep their own copies of sizes and ids, on which the loss and the masks depend.
    for part in parts:
        old = {key: value for key, value in vars(part).items() if type(value) is int}
        yield from _differences(part, old, updated(old, extension, layout, "the model"))


def _differences(holder: Any, old: dict[str, Any], new: dict[str, Any]) -> _Changes:
    for key, value in new.items():
        if value == old.get(key):
            continue
        if hasattr(part := getattr(holder, key, None), "to_dict"):
            yield from _differences(part, old[key], value)
        else:
            yield holder, key, value


def _update_layers(model: Any, resized: "dict[Tensor, Role]", layout: Layout) -> None:
    from torch import nn

    for module in model.modules():
        if isinstance(module, nn.Linear) and module.weight in resized:
            module.out_features, module.in_features = module.weight.shape
        if isinstance(module, nn.Embedding) and module.weight in resized:
            module.num_embeddings = layout.rows
            if (padding := module.padding_idx) is not None:
                module.padding_idx = (
                    layout.origins.index(padding) if padding in layout.origins else None
                )
