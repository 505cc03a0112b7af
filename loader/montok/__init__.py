"""A good tokenizer for every language: `montok.load("bpe", "afr_latn", 114688)`."""

from importlib import import_module
from typing import TYPE_CHECKING

from montok.hub.errors import AccessError, OfflineError
from montok_manifests.errors import (
    InputError,
    MissingExtraError,
    MontokError,
    NotFoundError,
    ValidationError,
)

if TYPE_CHECKING:
    from montok.catalog import available
    from montok.embeddings.in_memory import resize_embeddings
    from montok.embeddings.resizing import resize_checkpoint
    from montok.embeddings.scoring import bits_per_byte
    from montok.evaluation.api import diagnose, evaluate
    from montok.extension.extending import extend
    from montok.loading import load
    from montok.pretrained import fetch, load_transformers

__version__ = "0.1.0"
__all__ = [
    "AccessError",
    "InputError",
    "MissingExtraError",
    "MontokError",
    "NotFoundError",
    "OfflineError",
    "ValidationError",
    "available",
    "bits_per_byte",
    "diagnose",
    "evaluate",
    "extend",
    "fetch",
    "load",
    "load_transformers",
    "resize_checkpoint",
    "resize_embeddings",
]

# Functions are imported on first use, so that `import montok` costs next to nothing.
_MODULES = {
    "available": "catalog",
    "bits_per_byte": "embeddings.scoring",
    "diagnose": "evaluation.api",
    "evaluate": "evaluation.api",
    "extend": "extension.extending",
    "fetch": "pretrained",
    "load": "loading",
    "load_transformers": "pretrained",
    "resize_checkpoint": "embeddings.resizing",
    "resize_embeddings": "embeddings.in_memory",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'montok' has no attribute {name!r}")
        return getattr(import_module(f"montok.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
