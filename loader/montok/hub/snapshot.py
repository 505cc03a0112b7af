"""A repo at one commit: checked files from the cache, or else from the Hub.

The client takes longer to import than a tokenizer to load, so it is imported only on a miss.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from montok.hub import cache
from montok.hub.repo import Blob, HubRepo, is_commit
from montok_manifests.errors import InputError, NotFoundError, OfflineError, ValidationError

_log = logging.getLogger(__name__)

T = TypeVar("T")


class _NotCached(Exception):
    pass


@dataclass(frozen=True)
class Snapshot:
    repo: HubRepo
    commit: str
    cache_only: bool = False

    def files(self, folder: str = "") -> dict[str, Blob]:
        """Every file below a folder, by path."""
        files = cache.listing(self.repo, self.commit, folder)
        if files is None:
            if self.cache_only:
                raise _NotCached
            from montok.hub.client import list_folder

            files = list_folder(self.repo, self.commit, folder)
            cache.note_listing(self.repo, self.commit, folder, files)
        return files

    def read(self, path: str, blob: Blob) -> bytes:
        """The content of a file, if it is what `blob` says."""
        for content in cache.copies(self.repo, self.commit, path, blob):
            if blob.holds(content):
                return content
        if self.cache_only:
            raise _NotCached
        from montok.hub.client import download

        # The client checks only the size, of a cached file as of a fresh one.
        for again in (False, True):
            if blob.holds(content := download(self.repo, self.commit, path, again)):
                return content
        raise ValidationError(
            f"{path} in {self.repo} does not have the hash listed for it, even when fetched again. "
            "Name another revision, or ask its owner to publish it again with --overwrite."
        )


def with_snapshot(repo: HubRepo, revision: str, use: Callable[[Snapshot], T]) -> T:
    """`use` the commit that `revision` names. Offline, use the latest one that can answer."""
    if is_commit(revision):
        with suppress(_NotCached):
            return use(Snapshot(repo, revision, cache_only=True))
    # With a cache to fall back on, nobody wants to wait for the Hub to come back.
    if cache.commits(repo, revision):
        with suppress(OfflineError):
            return _online(repo, revision, use, attempts=1)
        with suppress(_NotCached):
            return _offline(repo, revision, use)
    try:
        return _online(repo, revision, use, attempts=3)
    except OfflineError as error:
        raise OfflineError(
            f"montok is offline, and its cache has no sound copy of that from {repo} at "
            f"{revision}. {error}"
        ) from None


def _online(repo: HubRepo, revision: str, use: Callable[[Snapshot], T], attempts: int) -> T:
    from montok.hub.client import head

    commit = head(repo, revision, attempts).commit
    if commit != revision:
        cache.note_commit(repo, revision, commit)
    return use(Snapshot(repo, commit))


def _offline(repo: HubRepo, revision: str, use: Callable[[Snapshot], T]) -> T:
    for age, commit in enumerate(cache.commits(repo, revision)):
        # A later commit may lack what an earlier one had, or make a request ambiguous.
        with suppress(_NotCached, NotFoundError, InputError):
            answer = use(Snapshot(repo, commit, cache_only=True))
            if age:
                _log.warning("Offline: using %s at %s, an earlier %s.", repo, commit, revision)
            return answer
    raise _NotCached
