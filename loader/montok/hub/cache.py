"""The client's cache, and notes beside it on what that forgets: listings, and where names pointed.

The notes lie in the repo's own cache folder, so that they are copied and deleted with it.
"""

import hashlib
import json
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

from huggingface_hub import constants

from montok.hub.repo import Blob, HubRepo, is_commit


def copies(repo: HubRepo, commit: str, path: str, blob: Blob) -> Iterator[bytes]:
    """What the cache has for a file, unchecked. By digest, it has those of other commits too."""
    places = [_folder(repo) / "snapshots" / commit / path]
    if re.fullmatch("[0-9a-f]+", blob.digest):
        places.append(_folder(repo) / "blobs" / blob.digest)
    for place in places:
        with suppress(OSError):
            yield place.read_bytes()


def listing(repo: HubRepo, commit: str, folder: str) -> dict[str, Blob] | None:
    with suppress(OSError, ValueError):
        check, _, note = _note(repo, commit, folder).read_bytes().partition(b"\n")
        # A damaged listing could make a sound file look wrong for ever.
        if check.decode() == _digest(note):
            return {path: Blob(*fields) for path, fields in json.loads(note).items()}
    return None


def note_listing(repo: HubRepo, commit: str, folder: str, files: dict[str, Blob]) -> None:
    note = json.dumps({path: astuple(blob) for path, blob in files.items()}).encode()
    _write(repo, _note(repo, commit, folder), b"%s\n%s" % (_digest(note).encode(), note))


def commits(repo: HubRepo, revision: str) -> list[str]:
    """Where a branch or a tag has been seen to point, the latest first."""
    seen = []
    with suppress(OSError):
        for note in _note(repo, "revisions", revision).iterdir():
            if is_commit(note.name):
                with suppress(OSError, ValueError):
                    seen.append((int(note.read_bytes()), note.name))
    return [commit for _, commit in sorted(seen, reverse=True)]


def note_commit(repo: HubRepo, revision: str, commit: str) -> None:
    """A file for each commit, so that two processes cannot lose each other's."""
    if commits(repo, revision)[:1] != [commit]:
        _write(repo, _note(repo, "revisions", revision) / commit, b"%d" % time.time_ns())


def _folder(repo: HubRepo) -> Path:
    return Path(constants.HF_HUB_CACHE).expanduser() / f"{repo.kind}s--{repo.id.replace('/', '--')}"


def _note(repo: HubRepo, group: str, name: str) -> Path:
    # A revision may hold slashes, and differ from another only in case.
    return _folder(repo) / "montok" / group / _digest(name.encode())[:16]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _write(repo: HubRepo, path: Path, content: bytes) -> None:
    # A read-only cache still serves what it has.
    with suppress(OSError):
        # `hf cache ls` calls a repo's folder corrupt if it has no snapshots.
        (_folder(repo) / "snapshots").mkdir(parents=True, exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}")
        draft.write_bytes(content)
        draft.replace(path)
