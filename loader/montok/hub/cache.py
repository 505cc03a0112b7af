"""A repo at one commit: checked files from the cache, or else from the Hub.

The cache is the client's, with notes on what that forgets: listings, and where names pointed. They
lie in the repo's own cache folder, so that they are copied and deleted with it.

The client takes longer to import than a tokenizer to load, so it is imported only on a miss.
"""

import hashlib
import json
import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import TypeVar

from huggingface_hub import constants

from montok.hub.repo import Blob, HubRepo, is_commit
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


class _NotCached(Exception):
    pass


@dataclass(frozen=True)
class Snapshot:
    repo: HubRepo
    commit: str
    cache_only: bool = False

    def files(self, folder: str = "") -> dict[str, Blob]:
        """Every file below a folder, by path."""
        note = _note(self.repo, self.commit, folder)
        with suppress(OSError, ValueError):
            check, _, listing = note.read_bytes().partition(b"\n")
            # A damaged listing could make a sound file look wrong for ever.
            if check.decode() == _digest(listing):
                files = {path: Blob(*fields) for path, fields in json.loads(listing).items()}
                # Masked digests would outlast the login that reveals them.
                if not any(blob.is_masked for blob in files.values()):
                    return files
        if self.cache_only:
            raise _NotCached
        from montok.hub.client import list_folder

        files = list_folder(self.repo, self.commit, folder)
        listing = json.dumps({path: astuple(blob) for path, blob in files.items()}).encode()
        _write(self.repo, note, b"%s\n%s" % (_digest(listing).encode(), listing))
        return files

    def read(self, path: str, blob: Blob) -> bytes:
        """The content of a file, if it is what `blob` says."""
        for _, content in _copies(self.repo, self.commit, path, blob):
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

    def locate(self, path: str, blob: Blob) -> Path:
        """Where the cache has what `read` gives."""
        content = self.read(path, blob)
        copies = _copies(self.repo, self.commit, path, blob)
        if place := next((place for place, copy in copies if copy == content), None):
            return place
        raise MontokError(
            f"The cache cannot keep {path}. Set HF_HOME to a folder that is writable."
        )


def with_snapshot(repo: HubRepo, revision: str, use: Callable[[Snapshot], T]) -> T:
    """`use` the commit that `revision` names. Offline, use the latest one that can answer."""
    if is_commit(revision):
        with suppress(_NotCached):
            return use(Snapshot(repo, revision, cache_only=True))
    # With a cache to fall back on, nobody wants to wait for the Hub to come back.
    if _commits(repo, revision):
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
    if commit != revision and _commits(repo, revision)[:1] != [commit]:
        # A file for each commit, so that two processes cannot lose each other's.
        _write(repo, _note(repo, "revisions", revision) / commit, b"%d" % time.time_ns())
    return use(Snapshot(repo, commit))


def _offline(repo: HubRepo, revision: str, use: Callable[[Snapshot], T]) -> T:
    for age, commit in enumerate(_commits(repo, revision)):
        # A later commit may lack what an earlier one had, or make a request ambiguous.
        with suppress(_NotCached, NotFoundError, InputError):
            answer = use(Snapshot(repo, commit, cache_only=True))
            if age:
                _log.warning("Offline: using %s at %s, an earlier %s.", repo, commit, revision)
            return answer
    raise _NotCached


def _copies(repo: HubRepo, commit: str, path: str, blob: Blob) -> Iterator[tuple[Path, bytes]]:
    """What the cache has for a file, unchecked. By digest, it has those of other commits too."""
    places = [_folder(repo) / "snapshots" / commit / path]
    if re.fullmatch("[0-9a-f]+", blob.digest):
        places.append(_folder(repo) / "blobs" / blob.digest)
    for place in places:
        with suppress(OSError):
            yield place, place.read_bytes()


def _commits(repo: HubRepo, revision: str) -> list[str]:
    """Where a branch or a tag has been seen to point, the latest first."""
    seen = []
    with suppress(OSError):
        for note in _note(repo, "revisions", revision).iterdir():
            if is_commit(note.name):
                with suppress(OSError, ValueError):
                    seen.append((int(note.read_bytes()), note.name))
    return [commit for _, commit in sorted(seen, reverse=True)]


def _folder(repo: HubRepo) -> Path:
    return Path(constants.HF_HUB_CACHE).expanduser() / f"{repo.kind}s--{repo.id.replace('/', '--')}"


def _note(repo: HubRepo, group: str, name: str) -> Path:
    # A revision may hold slashes, and differ from another only in case.
    return _folder(repo) / "montok" / group / _digest(name.encode())[:16]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _write(repo: HubRepo, path: Path, content: bytes) -> None:
    # A read-only cache still serves what it has.
    with suppress(OSError, MontokError):
        # `hf cache ls` calls a repo's folder corrupt if it has no snapshots.
        (_folder(repo) / "snapshots").mkdir(parents=True, exist_ok=True)
        write_together(path.parent, {path.name: content})
