"""A good tokenizer for every language: `montok.load("bpe", "afr_latn", 114688)`."""

from typing import TYPE_CHECKING

from montok.lazy import importer
from montok_manifests.errors import (
    AccessError,
    InputError,
    MissingExtraError,
    MontokError,
    NotFoundError,
    OfflineError,
    ValidationError,
)

if TYPE_CHECKING:
    from montok.corpus import Corpus
    from montok.embeddings.bpb import bits_per_byte
    from montok.embeddings.resize_files import resize_checkpoint
    from montok.embeddings.resize_model import resize_embeddings
    from montok.evaluation.api import diagnose, evaluate
    from montok.extension.api import extend
    from montok.suites.api import available, fetch, load, load_transformers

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
    "available": "montok.suites.api",
    "bits_per_byte": "montok.embeddings.bpb",
    "diagnose": "montok.evaluation.api",
    "evaluate": "montok.evaluation.api",
    "extend": "montok.extension.api",
    "fetch": "montok.suites.api",
    "load": "montok.suites.api",
    "load_transformers": "montok.suites.api",
    "resize_checkpoint": "montok.embeddings.resize_files",
    "resize_embeddings": "montok.embeddings.resize_model",
}

if not TYPE_CHECKING:  # Or a type checker would accept any name.
    __getattr__ = importer(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
