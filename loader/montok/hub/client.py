"""The requests that read a repo. The client finds a fresh token for each of them."""

import errno
import logging
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import HfApi, RepoFile, constants, errors
from huggingface_hub.utils.tqdm import tqdm

from montok.hub.repo import Blob, HubAddress, HubRepo, is_commit
from montok.hub.retries import ATTEMPTS, call, timeout
from montok_manifests.errors import MontokError, NotFoundError, ValidationError

_log = logging.getLogger(__name__)

_CANNOT_WRITE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR)
_PATHS_IN_A_REQUEST = 400
# Listings and downloads already try several times by themselves.
_ATTEMPTS_ON_TOP = 2


@dataclass(frozen=True)
class Head:
    commit: str
    private: bool


def api() -> HfApi:
    return HfApi(library_name="montok")


def head(repo: HubRepo, revision: str, attempts: int = ATTEMPTS) -> Head:
    """Where a branch, a tag or a commit points now."""

    def ask() -> Head:
        try:
            info = api().repo_info(
                repo.id,
                repo_type=repo.kind,
                revision=revision,
                expand=["sha", "private"],  # type: ignore[arg-type]  # Else every file is listed.
                timeout=min(timeout(), constants.HF_HUB_ETAG_TIMEOUT),
            )
        except errors.RevisionNotFoundError:
            raise NotFoundError(
                f"{repo} has no branch, tag or commit {revision}. Its page lists them."
            ) from None
        if not is_commit(info.sha or ""):
            raise MontokError(f"The Hub names no commit for {repo}. Check HF_ENDPOINT.")
        return Head(str(info.sha), bool(getattr(info, "private", False)))

    return call(repo, ask, attempts)


def list_folder(repo: HubRepo, commit: str, folder: str) -> dict[str, Blob]:
    """Every file below a folder, by path. A folder that is not there has none."""

    def ask() -> dict[str, Blob]:
        tree = api().list_repo_tree(
            repo.id, folder or None, recursive=True, revision=commit, repo_type=repo.kind
        )
        try:
            return _blobs(tree)
        except errors.RemoteEntryNotFoundError:
            return {}

    return call(repo, ask, _ATTEMPTS_ON_TOP)


def look_up(repo: HubRepo, commit: str, paths: Iterable[str]) -> dict[str, Blob]:
    """Those of `paths` that exist."""
    wanted = sorted(set(paths))

    def ask() -> dict[str, Blob]:
        found: dict[str, Blob] = {}
        for start in range(0, len(wanted), _PATHS_IN_A_REQUEST):
            some = wanted[start : start + _PATHS_IN_A_REQUEST]
            infos = api().get_paths_info(repo.id, some, revision=commit, repo_type=repo.kind)
            found |= _blobs(infos)
        return found

    return call(repo, ask)


def download(repo: HubRepo, commit: str, path: str, again: bool) -> bytes:
    """A file, through the client's cache. `again` replaces what that holds."""

    def through(cache_dir: str | None) -> bytes:
        try:
            cached = api().hf_hub_download(
                repo.id,
                path,
                repo_type=repo.kind,
                revision=commit,
                cache_dir=cache_dir,
                force_download=again,
            )
        except errors.RemoteEntryNotFoundError:
            raise ValidationError(
                f"{repo} lists {path}, which is missing. Its owner can publish it again."
            ) from None
        return Path(cached).read_bytes()

    def fetch() -> bytes:
        try:
            return through(None)
        except OSError as error:  # Those of the network are OSErrors too.
            if error.errno not in _CANNOT_WRITE:
                raise
        _warn_of_no_cache()
        with tempfile.TemporaryDirectory() as folder:
            return through(folder)

    return call(repo, fetch, _ATTEMPTS_ON_TOP)


def check_access(repo: HubRepo, revision: str) -> None:
    """Raise whatever keeps the repo's files from being read, without trying again."""
    head(repo, revision, attempts=1)  # A gated repo tells this to anyone.
    call(repo, lambda: api().auth_check(repo.id, repo_type=repo.kind), attempts=1)


def download_files(address: str, files: Sequence[str], show_progress: bool) -> Path:
    """The cached folder of the model `org/model[@revision]`, with the `files` that it has."""
    model_id, _, revision = address.partition("@")

    def fetch() -> Path:
        try:
            folder = huggingface_hub.snapshot_download(
                model_id,
                revision=revision or None,
                allow_patterns=list(files),
                # The client's `*` reaches into subfolders.
                ignore_patterns="*/*" + "/*" * max(file.count("/") for file in files),
                tqdm_class=None if show_progress else _NoBar,
            )
        except errors.HFValidationError:
            raise NotFoundError("No model can have that name. Check the path.") from None
        return Path(str(folder))

    # The address may well be a mistyped path, so keep nobody waiting for retries.
    return call(HubAddress(address, "model"), fetch, attempts=1)


class _NoBar(tqdm):
    """The client would draw one even for files that it has cached."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]


@cache
def _warn_of_no_cache() -> None:
    _log.warning(
        "The cache in %s cannot be written, so downloads are not kept. "
        "Set HF_HUB_CACHE to a folder that you can write.",
        constants.HF_HUB_CACHE,
    )


def _blobs(items: Iterable[object]) -> dict[str, Blob]:
    return {
        file.path: Blob(file.size, file.lfs.sha256 if file.lfs else file.blob_id, bool(file.lfs))
        for file in items
        if isinstance(file, RepoFile)
    }
