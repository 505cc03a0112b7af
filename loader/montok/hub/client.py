"""The requests that read a repo. Each looks the token up again, because some tokens expire."""

import errno
import logging
import os
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import huggingface_hub as hf  # Its attributes are imported on first use. HfApi is the slow one.
from huggingface_hub import constants, errors

from montok.hub.repo import Blob, HubAddress, is_hash
from montok.hub.retries import ATTEMPTS, call, timeout
from montok_manifests.errors import MontokError, NotFoundError

_log = logging.getLogger(__name__)

# Windows gives ENOENT for a missing drive, and that or EEXIST for a file in a folder's place.
_CANNOT_WRITE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.ENOENT, errno.EEXIST)
# The client already retries listings and downloads, so montok adds only one more round.
_ATTEMPTS_ON_TOP = 2
# Nearly every repo of the kind has one of these files.
_USUAL_FILES = {
    "dataset": (".gitattributes", "README.md"),
    "model": ("config.json", "tokenizer_config.json", "tokenizer.json"),
}


def api() -> "hf.HfApi":
    """The client's API, with a timeout. Most of its methods take none, and would wait for ever."""
    hf.get_session().timeout = timeout()
    return hf.HfApi(library_name="montok")


def resolve_commit(repo: HubAddress, revision: str, attempts: int = ATTEMPTS) -> str:
    """Return the commit that a branch or a tag names, by asking about a file at that revision.

    This also works on a mirror that serves files but not the Hub's API.
    """
    seconds = min(timeout(), constants.HF_HUB_ETAG_TIMEOUT)

    def ask() -> str | None:
        for path in _USUAL_FILES[repo.kind]:
            url = hf.hf_hub_url(repo.id, path, repo_type=repo.kind, revision=revision)
            try:
                return hf.get_hf_file_metadata(url, timeout=seconds).commit_hash
            except errors.HfHubHTTPError as error:
                status, headers = error.response.status_code, error.response.headers
                # The Hub names the commit even if the file is missing. A mirror may just refuse.
                if status == 404 and "X-Repo-Commit" in headers:
                    return str(headers["X-Repo-Commit"])
                if status not in (403, 404) or isinstance(error, errors.GatedRepoError):
                    raise
                refusal = error
        raise refusal

    commit = call(repo, ask, attempts, revision)
    if commit is None or not is_hash(commit):
        raise MontokError(
            f"The server names no commit for {repo}, so it is not the Hub or a mirror of the Hub. "
            "Check HF_ENDPOINT."
        )
    return commit


def list_files(repo: HubAddress, commit: str) -> dict[str, Blob]:
    """Return the size and the hash of every file, by path. One request lists 1,000 files."""

    def ask() -> dict[str, Blob]:
        tree = api().list_repo_tree(repo.id, recursive=True, revision=commit, repo_type=repo.kind)
        return {
            f.path: Blob(f.size, f.lfs.sha256 if f.lfs else f.blob_id, lfs=bool(f.lfs))
            for f in tree
            if isinstance(f, hf.RepoFile)
        }

    try:
        return call(repo, ask, _ATTEMPTS_ON_TOP, commit)
    except NotFoundError as error:
        if "HF_ENDPOINT" not in os.environ:
            raise
        raise type(error)(f"{error} Or the mirror in HF_ENDPOINT serves no listings.") from None


def download(repo: HubAddress, commit: str, path: str, force: bool) -> Path | None:
    """Download a file into the client's cache. Return None if the commit has no such file."""
    options = {"repo_type": repo.kind, "revision": commit, "library_name": "montok"}
    fetch = partial(hf.hf_hub_download, repo.id, path, force_download=force, **options)

    def ask() -> Path | None:
        with suppress(errors.RemoteEntryNotFoundError):
            try:
                return Path(fetch())
            except OSError as error:  # Network errors are OSErrors too.
                if error.errno not in _CANNOT_WRITE:
                    raise
            return Path(fetch(cache_dir=_temporary_cache().name))
        return None

    return call(repo, ask, _ATTEMPTS_ON_TOP, commit)


def check_access(repo: HubAddress, revision: str) -> None:
    """Raise the error that keeps the repo's files from being read, if there is one."""
    resolve_commit(repo, revision, attempts=1)


@cache
def _temporary_cache() -> TemporaryDirectory[str]:
    _log.warning(
        "The cache in %s cannot be written, so downloads are kept only until this program ends. "
        "Set HF_HUB_CACHE to a folder that you can write.",
        constants.HF_HUB_CACHE,
    )
    return TemporaryDirectory()
