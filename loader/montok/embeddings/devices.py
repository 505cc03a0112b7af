"""Where the arithmetic runs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from montok_manifests.errors import InputError, MontokError


@contextmanager
def on_device(name: str) -> Iterator[torch.device]:
    """Compute without gradients on `auto`, `cpu`, `cuda`, `cuda:N` or `mps`."""
    device = choose_device(str(name))
    try:
        with torch.no_grad():
            yield device
    except RuntimeError as error:  # Only CUDA has a class for this.
        if not re.search("out of memory|can't allocate memory", str(error)):
            raise
        raise MontokError(
            f"Out of memory on {device}. Free some, or choose another --device. "
            "To score a model in less, pass --dtype bfloat16 or a smaller --window."
        ) from None


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
        raise InputError(f"{name!r} is not a device. Choose auto, cpu, cuda, cuda:N or mps.")
    if name == "cpu":
        return torch.device(name)
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    present = ["cuda"] * bool(gpus) + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    if name not in ("auto", *present, *(f"cuda:{number}" for number in range(gpus))):
        raise InputError(
            f"torch {torch.__version__} finds no {name} device here. "
            "Pass --device auto, or install a build of torch for your GPU."
        )
    return torch.device(present[0] if name == "auto" else name)
