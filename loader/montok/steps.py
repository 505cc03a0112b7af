"""Read the steps around the model of any `tokenizer.json`."""

from collections.abc import Mapping
from typing import Any

Step = dict[str, Any]
"""A normaliser, a pre-tokenizer or the like, as `tokenizer.json` has it."""

_SEQUENCES = ("normalizers", "pretokenizers", "processors", "decoders")


def steps_of(step: Step | None) -> list[Step]:
    """The steps of a stage in order, with every `Sequence` unpacked."""
    if not step:
        return []
    inner = next((step[key] for key in _SEQUENCES if key in step), None)
    if inner is None:
        return [step if "type" in step else step | {"type": None}]  # The oldest files name none.
    return [leaf for part in inner for leaf in steps_of(part)]


def is_byte_level(document: Mapping[str, Any]) -> bool:
    steps = steps_of(document.get("normalizer")) + steps_of(document.get("pre_tokenizer"))
    return any(step["type"] == "ByteLevel" for step in steps)


def varies(document: Mapping[str, Any]) -> bool:
    """Whether the ids depend on more than the text, so that counts and comparisons would too."""
    settings = document.get("padding"), document.get("truncation"), document["model"].get("dropout")
    return any(settings)
