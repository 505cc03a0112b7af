"""Models on the Hub, whose folders lie in the cache that transformers uses.

Most models are given as a local folder, so the client is imported only when it is needed.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from montok_manifests.errors import NotFoundError, OfflineError

MODEL_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@[\w./-]+)?", re.ASCII)
"""`org/model` or `org/model@revision`. The oldest models have no organisation."""


def download_model(address: str, files: Sequence[str], show_progress: bool = True) -> Path:
    """The folder of `org/model[@revision]`, with the `files` that it has. They may be patterns."""
    from montok.hub.client import download_files

    try:
        return download_files(address, files, show_progress)
    except (NotFoundError, OfflineError) as error:  # It may be a mistyped path: say so first.
        where = "the cache has" if isinstance(error, OfflineError) else "the Hub gave"
        raise type(error)(
            f"{address!r} is not a file or a folder, and {where} no such model. {error}"
        ) from None


def cached_model(model_id: str, revision: str | None, file: str) -> Path | None:
    """The model's folder, if the cache holds `file` in it. This makes no request."""
    from huggingface_hub import try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(model_id, file, revision=revision)
    except ValueError:  # No model can have that name: it is a path.
        return None
    return Path(cached).parent if isinstance(cached, str) else None
