"""A good tokenizer for every language: `montok.load("bpe", "afr_latn", 114688)`."""

from typing import TYPE_CHECKING

from montok.hub.errors import AccessError, OfflineError
from montok.lazy import importer
from montok_manifests.errors import (
    InputError,
    MissingExtraError,
    MontokError,
    NotFoundError,
    ValidationError,
)

if TYPE_CHECKING:
    from montok.catalog import available
    from montok.corpus import Corpus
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
    "Corpus",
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

_HOMES = {
    "Corpus": "montok.corpus",
    "available": "montok.catalog",
    "bits_per_byte": "montok.embeddings.scoring",
    "diagnose": "montok.evaluation.api",
    "evaluate": "montok.evaluation.api",
    "extend": "montok.extension.extending",
    "fetch": "montok.pretrained",
    "load": "montok.loading",
    "load_transformers": "montok.pretrained",
    "resize_checkpoint": "montok.embeddings.resizing",
    "resize_embeddings": "montok.embeddings.in_memory",
}

if not TYPE_CHECKING:  # Or a type checker would accept any name.
    __getattr__ = importer(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
