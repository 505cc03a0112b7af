"""The options of `warm` and `bpb`. Nothing heavy is imported here, so that `--help` is quick."""

import math
from dataclasses import dataclass
from pathlib import Path

from montok_manifests.errors import InputError
from montok_manifests.names import parse_size

DEFAULT_MINUTES = 15
DEFAULT_SIZE = "300mb"
DEFAULT_WINDOW = 64
CPU_BATCH, LARGEST_GPU_BATCH = 4, 128
TRAINING_DTYPES = ("auto", "float32", "bfloat16")

SCORING_WINDOW = 2048
SCORING_DTYPES = ("float32", "bfloat16", "float16")


@dataclass(frozen=True, kw_only=True)
class WarmOptions:
    """The budget is `minutes` or `tokens`, and without either it is `DEFAULT_MINUTES`."""

    minutes: float | None = None
    tokens: int | None = None
    device: str = "auto"
    dtype: str = "auto"
    seed: int = 0
    size: str = DEFAULT_SIZE
    """How much of the corpus to read."""
    window: int = DEFAULT_WINDOW
    """The number of tokens in one training sequence."""
    batch: int | None = None
    """The number of sequences in one step, on each device."""
    adapter: bool | None = None
    """Whether to train the linear layers too. With None, they are trained where that is needed."""

    def __post_init__(self) -> None:
        if self.minutes is not None and self.tokens is not None:
            raise InputError("Give --minutes or --tokens as the budget, not both.")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise InputError(f"--minutes cannot be {self.minutes}. Give a positive number.")
        for name, least in (("tokens", 1), ("batch", 1), ("window", 8), ("seed", 0)):
            number = getattr(self, name)
            if number is not None and not (isinstance(number, int) and least <= number < 2**48):
                raise InputError(f"--{name} cannot be {number!r}. Give an integer from {least} up.")
        if self.dtype not in TRAINING_DTYPES:
            choices = ", ".join(TRAINING_DTYPES)
            raise InputError(f"--dtype cannot be {self.dtype!r}. Choose from {choices}.")
        parse_size(self.size)

    @property
    def seconds(self) -> float | None:
        """The time limit of the whole command, or None if the budget is in tokens."""
        return None if self.tokens else 60 * (self.minutes or DEFAULT_MINUTES)


@dataclass(frozen=True)
class CurvePoint:
    """The score on held-out text after so much training. A lower score is better."""

    tokens: int
    seconds: float
    score: float


@dataclass(frozen=True)
class Copying:
    """The bits per byte of held-out sentences that the model has just been given."""

    base: float | None
    """None if the extension removed old tokens, so that `warm` cannot reconstruct the base."""
    result: float


@dataclass(frozen=True)
class Warmed:
    """What `montok.warm` returns."""

    folder: Path
    rows: int
    """The number of new tokens whose rows were trained."""
    unit: str
    """The unit of the scores, such as `bits per byte`."""
    curve: tuple[CurvePoint, ...]
    """The first point scores the input model, and the second the rows that training starts from."""
    copying: Copying | None = None
    """Only a causal model has this."""
    layers: tuple[str, ...] = ()
    """The names of the weights that an adapter was merged into."""

    @property
    def points(self) -> list[tuple[int, float]]:
        return [(point.tokens, point.score) for point in self.curve]

    @property
    def before(self) -> float:
        return self.curve[0].score

    @property
    def after(self) -> float:
        """The best score, which is that of the rows that were written."""
        return min(point.score for point in self.curve)
