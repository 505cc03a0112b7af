"""Download the files of a model on the Hub into the cache that transformers uses.

Most models are given as a local folder, so the client is imported only when it is needed.
"""

import posixpath
import re
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from montok.formats.transformers_folder import COMPANION_FILES, MAIN_FILES, matches_any
from montok.hub.repo import MAIN, HubAddress, parse_revision
from montok.hub.snapshots import Snapshot, with_snapshot
from montok_manifests.errors import MontokError, NotFoundError, OfflineError

MODEL_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@[\w./-]+)?", re.ASCII)
"""`org/model` or `org/model@revision`. The oldest models have no organisation."""

# Where a server cannot list a model's files, a pattern such as `*.json` is tried on these names.
_USUAL_NAMES = (
    *MAIN_FILES,
    *COMPANION_FILES,
    *("vocab.json", "vocab.txt", "merges.txt", "README.md", "LICENSE", "LICENSE.txt", "NOTICE"),
    *("config.json", "generation_config.json", "model.safetensors", "model.safetensors.index.json"),
    *("preprocessor_config.json", "processor_config.json", "normalizer.json"),
    *("modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"),
)


def download_model(address: str, patterns: Sequence[str], show_progress: bool = True) -> Path:
    """Download the files of `org/model[@revision]` that match `patterns`. Return their folder."""
    model_id, _, revision = address.partition("@")
    repo, revision = HubAddress(model_id, "model"), parse_revision(revision or MAIN)
    try:
        return _download_listed(repo, revision, patterns, show_progress) or with_snapshot(
            repo, revision, lambda snapshot: _download_by_name(snapshot, patterns), attempts=1
        )
    except (NotFoundError, OfflineError) as error:  # It may be a mistyped path, so say that first.
        raise type(error)(
            f"{address!r} is not a file or a folder, nor a model that can be downloaded. {error}"
        ) from None


def cached_model(model_id: str, revision: str | None, file: str) -> Path | None:
    """Return the model's folder in the cache, if it holds `file`. This makes no request."""
    from huggingface_hub import try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(model_id, file, revision=revision)
    except ValueError:  # No model can have that name, so it is a path.
        return None
    return Path(cached).parent if isinstance(cached, str) else None


def _download_listed(
    repo: HubAddress, revision: str, patterns: Sequence[str], show_progress: bool
) -> Path | None:
    """Download by the repo's listing. Return None if neither the server nor the cache has one."""
    from huggingface_hub import errors, get_cached_repo_tree, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    from montok.hub.retries import call

    def download() -> Path:
        # The client would draw a bar even for files that it has cached.
        with nullcontext() if show_progress else disable_progress_bars():
            folder = snapshot_download(
                repo.id,
                revision=revision,
                allow_patterns=list(patterns),
                # The client's `*` reaches into subfolders.
                ignore_patterns="*/*" + "/*" * max(pattern.count("/") for pattern in patterns),
            )
        return Path(folder)

    def has_listing() -> bool:
        with suppress(errors.CachedRepoTreeNotFoundError, errors.HFValidationError):
            return bool(get_cached_repo_tree(repo.id, revision=revision))
        return False

    try:
        folder = call(repo, download, 1, revision)
    except MontokError:
        if has_listing():
            raise
        return None
    # If the listing fails, snapshot_download silently returns whatever happens to be cached.
    return folder if has_listing() else None


def _download_by_name(snapshot: Snapshot, patterns: Sequence[str]) -> Path:
    """Ask for each file by its name, as transformers does."""
    guesses = [
        posixpath.join(posixpath.dirname(p), name) for p in patterns for name in _USUAL_NAMES
    ]
    names = [*patterns, *(name for name in guesses if matches_any(name, patterns))]
    folders = set()  # If the cache cannot be written, downloads go to a temporary folder.
    for name in dict.fromkeys(name for name in names if not re.search(r"[*?\[]", name)):
        # A mirror may refuse a file that it lacks, in place of saying that it is missing.
        with suppress(OfflineError if snapshot.offline else NotFoundError):
            if copy := snapshot.find(name):
                folders.add(copy.parents[name.count("/")])
    if len(folders) > 1:
        raise MontokError(
            f"The cache has only some of the files of {snapshot.repo}, and cannot be written. "
            "Set HF_HUB_CACHE to a folder that you can write."
        )
    return next(iter(folders), snapshot.folder)
