"""Quality floors: what a tokenizer must score to enter a suite."""

from dataclasses import asdict, dataclass

from montok_manifests.errors import InputError
from montok_manifests.manifest import Score


@dataclass(frozen=True)
class Floors:
    min_bytes_per_token: float | None = None
    max_fertility: float | None = None
    max_tokens: int | None = None

    def __post_init__(self) -> None:
        for name, floor in asdict(self).items():
            if floor is not None and not floor > 0:
                raise InputError(f"{floor} is not a floor. Give {name} a positive number.")

    def shortfall(self, scores: tuple[Score, ...]) -> str | None:
        """Why the first score is not good enough, if so."""
        if not scores:
            return None if self == Floors() else "it has floors, and no text to be scored on"
        score = scores[0]
        if self.min_bytes_per_token and score.bytes_per_token < self.min_bytes_per_token:
            return f"{score.bytes_per_token} bytes per token is below {self.min_bytes_per_token}"
        if self.max_fertility and score.fertility > self.max_fertility:
            return f"a fertility of {score.fertility} is above {self.max_fertility}"
        if self.max_tokens and score.tokens > self.max_tokens:
            return f"{score.tokens:,} tokens is above {self.max_tokens:,}"
        return None
