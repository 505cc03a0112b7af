"""Repair a base whose split cuts words at combining marks."""

from dataclasses import replace

from montok.extension.base import Base
from montok.formats.tokenizer_json import steps_of
from montok.text.splits import cuts_at_marks, joining_marks
from montok_manifests.errors import InputError


def with_marks_joined(base: Base) -> Base:
    steps = steps_of(base.document["pre_tokenizer"])
    if not cuts_at_marks(steps):
        return base
    if (repaired := joining_marks(steps)) is None:
        raise InputError(
            f"The split of {base.label} cuts at combining marks, in a way that montok cannot "
            r"repair. Let its words take \p{M} in tokenizer.json, or leave out --join-marks."
        )
    pre_tokenizer = {"type": "Sequence", "pretokenizers": repaired}
    return replace(base, document=base.document | {"pre_tokenizer": pre_tokenizer})
