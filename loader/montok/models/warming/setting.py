"""What all parts of one training run share, and how much of its budget the run has spent."""

import json
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from montok.formats.extension_record import RECORD_FILE, Extension, parse_extension
from montok.models.checkpoint import ModelFolder
from montok.models.warming.options import CurvePoint, WarmOptions
from montok.models.warming.text import WarmText
from montok.runtime.files import read_if_present
from montok.runtime.progress import Progress
from montok_manifests.errors import InputError

if TYPE_CHECKING:
    from montok.models.warming.hardware import Hardware

T = TypeVar("T")


class Budget:
    """Without `seconds`, as when the budget is in tokens, time never runs out."""

    def __init__(self, seconds: float | None = None) -> None:
        self._seconds = seconds or math.inf
        self._began, self._set_aside = time.monotonic(), 0.0

    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def left(self) -> float:
        """The seconds that remain for training."""
        return self._seconds - self.elapsed() - self._set_aside

    def set_aside(self, seconds: float) -> None:
        self._set_aside += seconds

    @contextmanager
    def repeated_after_training(self) -> Iterator[None]:
        """Set aside as much time as the block takes, for like work at the end of the command."""
        began = self.elapsed()
        yield
        self.set_aside(self.elapsed() - began)

    def within(self, share: float, items: Iterable[T]) -> Iterator[T]:
        """Yield the first item, and more until the caller has used this `share` of all the time."""
        end = self.elapsed() + share * self._seconds
        for item in items:
            yield item
            if self.elapsed() >= end:
                return


@dataclass(frozen=True)
class Setting:
    model: ModelFolder
    """The resized model."""
    text: WarmText
    options: WarmOptions
    hardware: "Hardware"
    budget: Budget
    checkpoint: Path
    progress: Progress
    base: ModelFolder | None = None
    """The model before its extension. `adapt` has it, and `warm` does not."""
    add: int | None = None
    """The number of tokens that `adapt` asked `extend` for."""

    @cached_property
    def record(self) -> Extension:
        return record_of(self.model)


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


def read_run(checkpoint: Path, identity: str | None = None) -> Run:
    """Read how far an interrupted run came. If `identity` is given, refuse any other run."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(checkpoint, framework="pt") as file:
            fields = json.loads(file.metadata()["run"])
        run = Run(**fields | {"curve": [CurvePoint(**each) for each in fields["curve"]]})
        if identity in (None, run.identity):
            return run
        fault = "is from a run with another model, corpus or settings"
    except (OSError, SafetensorError, LookupError, TypeError, ValueError):
        fault = "is not a checkpoint that montok wrote"
    raise InputError(f"{checkpoint} {fault}. Delete it to start again, or choose another --out.")


def record_of(model: ModelFolder) -> Extension:
    path = model.path / RECORD_FILE
    if (content := read_if_present(path)) is None:
        raise InputError(
            f"{model.label} has no {RECORD_FILE}, the file that says which rows are new. "
            "Give a folder that `montok resize` wrote, or run `montok adapt` on this model."
        )
    if (record := parse_extension(content, str(path))).tokens:
        return record
    raise InputError(f"{model.label} has no new rows, so it needs no training. Use it as it is.")
