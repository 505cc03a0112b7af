"""Files of a model on the Hub, by `org/model` or `org/model@revision`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from montok_manifests.errors import NotFoundError, first_line

MODEL_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@[\w./-]+)?", re.ASCII)


def download_model(address: str, files: Sequence[str], show_progress: bool = True) -> Path:
    """The snapshot's folder, with the `files` that it has. They may be patterns."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class NoBar(tqdm):
        """The client would draw one even for files that it has cached."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]

    model_id, _, revision = address.partition("@")
    try:
        folder = snapshot_download(
            model_id,
            revision=revision or None,
            allow_patterns=list(files),
            # The client's `*` reaches into subfolders.
            ignore_patterns="*/*" + "/*" * max(file.count("/") for file in files),
            tqdm_class=None if show_progress else NoBar,
        )
        return Path(str(folder))
    except Exception as error:  # The client's errors share no base class, and vary by version.
        raise NotFoundError(
            f"{address!r} is not a file or a folder, and the Hub gave no such model: "
            f"{first_line(error)}. Check the spelling and your connection; a gated model needs "
            "`hf auth login`."
        ) from None
