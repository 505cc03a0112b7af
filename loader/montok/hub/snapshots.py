"""Read a Hub repo at one commit, from the client's cache where possible, and check what is read.

Importing the client takes longer than loading a tokenizer. So this module looks in the cache
itself, by the layout that the client documents, and imports the client only to make a request:

    refs/<branch or tag>         the commit that the name points at
    snapshots/<commit>/<path>    a link to the file's content
    blobs/<hash>                 the content, named by the hash that the Hub gave for it
    .no_exist/<commit>/<path>    marks a file that the commit does not have
"""

import glob
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from huggingface_hub import constants

from montok.hub.repo import Blob, HubAddress, has_hash, is_hash
from montok.runtime.files import write_together
from montok_manifests.errors import (
    InputError,
    MontokError,
    NotFoundError,
    OfflineError,
    ValidationError,
)

_log = logging.getLogger(__name__)

T = TypeVar("T")


class Snapshot:
    """A repo at one commit.

    An `offline` snapshot makes no request, and raises OfflineError for whatever the cache lacks.
    An empty `commit` stands for a repo that does not exist yet, and so has no files.
    """

    def __init__(self, repo: HubAddress, commit: str, offline: bool = False) -> None:
        self.repo, self.commit, self.offline = repo, commit, offline
        self.folder = _cache_of(repo) / "snapshots" / commit
        self._listing: dict[str, Blob] | None = None if commit else {}

    def files(self) -> dict[str, Blob]:
        """List the repo's files, by path. Offline, list only those that are cached."""
        if self._listing is None and self.offline:
            _log.warning("Offline: listing only the cached files of %s.", self.repo)
            self._listing = {
                file.relative_to(self.folder).as_posix(): Blob(file.stat().st_size, "", lfs=False)
                for file in self.folder.rglob("*")
                if file.is_file()
            }
        elif self._listing is None:
            from montok.hub.client import list_files

            self._listing = list_files(self.repo, self.commit)
        return self._listing

    def find(self, path: str) -> Path | None:
        """Return a local copy of a file, unchecked, or None if the commit has no such file."""
        if (self.folder / path).is_file():
            return self.folder / path
        if (_cache_of(self.repo) / ".no_exist" / self.commit / path).is_file():
            return None
        return self._download(path, force=False)

    def read(self, path: str) -> bytes | None:
        """Return the checked content of a file, or None if the commit has no such file.

        Once the repo has been listed, a file that is missing or unchanged costs no request.
        """
        if self._listing is None:
            return self.checked(path)[1] if self.find(path) else None
        return self.checked(path, self._listing[path].digest)[1] if path in self._listing else None

    def checked(self, path: str, digest: str = "") -> tuple[Path, bytes]:
        """Return a local copy of a file and its content, after checking the content's hash.

        The hash is `digest`, or else the one that names the file in the cache. The client checks
        only a file's size, so a copy with the wrong hash is downloaded once more.
        """
        known = digest if is_hash(digest) else ""
        # With a known hash, a copy that was cached for another commit will do.
        cached = filter(Path.is_file, (self.folder / path, _cache_of(self.repo) / "blobs" / known))
        copy = next(cached, None) or self.find(path)
        for is_last_try in (False, True):
            if copy is None:
                raise ValidationError(
                    f"{self.repo} lists {path}, but the file is missing. "
                    "Ask the repo's owner to publish the suite again."
                )
            content = copy.read_bytes()
            digest = known or (copy.readlink().name if copy.is_symlink() else "")
            if not is_hash(digest) or has_hash(content, digest):
                return copy, content
            if not is_last_try:
                copy = self._download(path, force=True)
        raise ValidationError(
            f"{path} in {self.repo} does not have the hash listed for it, even after a second "
            "download. Use another revision, or ask the repo's owner to publish the suite again "
            "with --overwrite."
        )

    def _download(self, path: str, force: bool) -> Path | None:
        if self.offline:
            raise OfflineError(f"The cache has no intact copy of {path}.")
        from montok.hub.client import download

        return download(self.repo, self.commit, path, force)


def with_snapshot(
    repo: HubAddress, revision: str, use: Callable[[Snapshot], T], attempts: int = 3
) -> T:
    """Call `use` with the commit that `revision` names, and return its result.

    If the Hub cannot be reached, call `use` with each cached commit that `revision` has named,
    the latest first, until one of them has what `use` needs.
    """
    cached = _cached_commits(repo, revision)
    # With a cache to fall back on, try the Hub only once, so that nobody waits for retries.
    if cached:
        with suppress(OfflineError):
            return _online(repo, revision, use, attempts=1)
    for commit in cached:
        with suppress(OfflineError, NotFoundError, InputError):
            result = use(Snapshot(repo, commit, offline=True))
            if commit != cached[0]:
                _log.warning("Offline: using %s at %s, an earlier %s.", repo, commit, revision)
            return result
    try:
        return _online(repo, revision, use, attempts)
    except OfflineError as error:
        raise OfflineError(
            f"montok is offline, and the cache has no intact copy of the requested files of {repo} "
            f"at {revision}. {error}"
        ) from None


def _online(repo: HubAddress, revision: str, use: Callable[[Snapshot], T], attempts: int) -> T:
    if is_hash(revision):
        return use(Snapshot(repo, revision))
    from montok.hub.client import resolve_commit

    snapshot = Snapshot(repo, resolve_commit(repo, revision, attempts))
    result = use(snapshot)
    # `hf cache ls` calls a ref to a commit without cached files corrupt.
    if snapshot.folder.is_dir() and _cached_commits(repo, revision)[:1] != [snapshot.commit]:
        # The second ref outlives the branch's next move, so that what was loaded from this commit
        # still loads offline. Git forbids `~` in a name, so no branch or tag can collide with it.
        refs = dict.fromkeys((f"{revision}~{snapshot.commit}", revision), snapshot.commit.encode())
        with suppress(MontokError):  # A read-only cache still serves what it has.
            write_together(_cache_of(repo) / "refs", refs)
    return result


def _cached_commits(repo: HubAddress, revision: str) -> list[str]:
    """The cached commits that `revision` has named, the latest first."""
    ref = _cache_of(repo) / "refs" / revision
    earlier = sorted(
        ref.parent.glob(f"{glob.escape(ref.name)}~*"), key=lambda file: -file.stat().st_mtime_ns
    )
    named = [file.read_text("ascii", "replace") for file in (ref, *earlier) if file.is_file()]
    commits = filter(is_hash, dict.fromkeys([revision, *named]))
    return [commit for commit in commits if Snapshot(repo, commit).folder.is_dir()]


def _cache_of(repo: HubAddress) -> Path:
    return Path(constants.HF_HUB_CACHE).expanduser() / f"{repo.kind}s--{repo.id.replace('/', '--')}"
