"""What all parts of one training run share, including the time limit of the whole command."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from montok.models.checkpoint import ModelFolder
from montok.models.warming.options import WarmOptions
from montok.models.warming.text import WarmText
from montok.runtime.progress import Progress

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
