"""How long work tells its caller where it is."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, stage: str, done: int = 0, total: int | None = None) -> None:
        """May be called from any thread. `total` is None while it is unknown."""


def silent(stage: str, done: int = 0, total: int | None = None) -> None:
    """The default: report nothing."""
