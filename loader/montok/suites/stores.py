"""Where a suite lives: a folder, or a repo on the Hub with or without manifests."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Protocol, TypeVar

from montok.hub.cache import Snapshot, with_snapshot
from montok.hub.repo import MAIN, PREFIX, Blob, HubRepo, is_repo_id, parse_revision
from montok.runtime.files import read_if_present
from montok_manifests.errors import InputError, NotFoundError, ValidationError
from montok_manifests.manifest import (
    MANIFEST_FOLDER,
    Entry,
    File,
    Manifest,
    Text,
    Validation,
    describe_file,
    manifest_path,
    parse_manifest,
)
from montok_manifests.names import Name, format_path, parse_path

DEFAULT_REPO = "catherinearnett/montok"

Repo = str | os.PathLike[str]

_DOWNLOADS_AT_ONCE = 8

T = TypeVar("T")


class Store(Protocol):
    """A folder, or a repo on the Hub at one commit."""

    def languages(self) -> list[str]: ...

    def manifest(self, lang: str) -> Manifest:
        """Empty if the suite lacks the language."""

    def read(self, file: File) -> bytes:
        """The content of a file, if it has the hash that is listed for it."""

    def locate(self, file: File) -> Path:
        """Where on this machine a copy lies that `read` accepts."""

    def manifests(self) -> list[Manifest]:
        return [self.manifest(lang) for lang in self.languages()]


@dataclass(frozen=True)
class FolderStore(Store):
    folder: Path

    def __str__(self) -> str:
        return str(self.folder)

    def languages(self) -> list[str]:
        paths = (self.folder / MANIFEST_FOLDER).glob("???_????.json")
        return sorted(path.stem for path in paths if not path.name.startswith("."))

    def manifest(self, lang: str) -> Manifest:
        path = self.folder / manifest_path(lang)
        content = read_if_present(path)
        return Manifest(lang) if content is None else _parsed(lang, content, str(path))

    def read(self, file: File) -> bytes:
        path = self.folder / file.path
        content = read_if_present(path)
        if content is None or describe_file(file.path, content) != file:
            fault = "is missing" if content is None else "does not have the SHA-256 in its manifest"
            raise ValidationError(
                f"{path} {fault}. Restore it from a copy, or train it again with --overwrite."
            )
        return content

    def locate(self, file: File) -> Path:
        self.read(file)
        return (self.folder / file.path).absolute()


@lru_cache(256)  # Each load reads a manifest again, and a build reads all after each language.
def _parsed(lang: str, content: bytes, origin: str) -> Manifest:
    manifest = parse_manifest(content, origin)
    if manifest.lang != lang:
        raise InputError(f"{origin} describes {manifest.lang!r}. Give it back its own name.")
    return manifest


def open_store(folder: Repo, revision: str | None = None) -> FolderStore:
    """The suite in a folder. This never asks the Hub; `with_store` does."""
    # An unset shell variable gives "", which as a path would mean the current folder.
    if not folder:
        raise InputError("The suite has no name. Give its folder.")
    address = os.fspath(folder)
    store = FolderStore(Path(os.path.expanduser(address)))
    if not os.path.isdir(store.folder):
        raise NotFoundError(
            f"{address} is not a folder. Check the path; `montok train --out` makes a suite."
        )
    if revision is not None:
        raise InputError(f"{store} is a folder, and has no revisions. Leave the revision out.")
    if not store.languages():
        raise NotFoundError(
            f"{store} is not a suite: it has no {MANIFEST_FOLDER}/<lang>.json. "
            "Name the folder that `montok train --out` wrote."
        )
    return store


@dataclass(frozen=True)
class HubStore(Store):
    snapshot: Snapshot

    def __str__(self) -> str:
        return str(self.snapshot.repo)

    def languages(self) -> list[str]:
        pattern = rf"{MANIFEST_FOLDER}/([a-z]{{3}}_[a-z]{{4}})\.json"
        return sorted(match[1] for path in self._listed if (match := re.fullmatch(pattern, path)))

    def manifest(self, lang: str) -> Manifest:
        path = manifest_path(lang)
        if path not in self._listed:
            return Manifest(lang)
        return _parsed(lang, self.snapshot.read(path, self._listed[path]), f"{self}/{path}")

    def manifests(self) -> list[Manifest]:
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            return list(pool.map(self.manifest, self.languages()))

    def read(self, file: File) -> bytes:
        return self.snapshot.read(file.path, Blob(file.bytes, file.sha256, lfs=True))

    def locate(self, file: File) -> Path:
        return self.snapshot.locate(file.path, Blob(file.bytes, file.sha256, lfs=True))

    @cached_property
    def _listed(self) -> dict[str, Blob]:
        return self.snapshot.files(MANIFEST_FOLDER)


@dataclass(frozen=True)
class BareStore(Store):
    """Paths are all there is. An entry has a name and a file, and nothing else in it is known."""

    snapshot: Snapshot

    def __str__(self) -> str:
        return str(self.snapshot.repo)

    def languages(self) -> list[str]:
        return sorted(self._listed)

    def manifest(self, lang: str) -> Manifest:
        return Manifest(lang).adding(self._listed.get(lang, ()))

    def read(self, file: File) -> bytes:
        return self.snapshot.read(file.path, self._beside(file.path)[file.path])

    def locate(self, file: File) -> Path:
        return self.snapshot.locate(file.path, self._beside(file.path)[file.path])

    def find(self, name: Name) -> Entry | None:
        """Look only where the name says: the whole of upstream's listing takes many requests."""
        for path in (format_path(name), format_path(name, optimal=True)):
            if blob := self._beside(path).get(path):
                return _bare_entry(name, path, blob)
        return None

    def _beside(self, path: str) -> dict[str, Blob]:
        return self.snapshot.files(path.rpartition("/")[0])

    @cached_property
    def _listed(self) -> dict[str, list[Entry]]:
        entries = defaultdict(list)
        # Of two paths for a name the later wins, and `find` takes the grid's.
        files = sorted(self.snapshot.files().items(), key=lambda file: "_optimal_" not in file[0])
        for path, blob in files:
            with suppress(InputError):
                name, _ = parse_path(path)
                entries[name.lang].append(_bare_entry(name, path, blob))
        return dict(entries)


def _bare_entry(name: Name, path: str, blob: Blob) -> Entry:
    file = File(path, blob.size, blob.digest if blob.lfs else "")
    return Entry(name, (file,), {}, Text((), "", 0, 0), (), Validation(passed=False, checks=()))


def with_store(repo: Repo | None, revision: str | None, use: Callable[[Store], T]) -> T:
    """`use` the suite at `repo`, else at `$MONTOK_REPO`, else upstream's.

    It takes a function since, offline, several cached commits may have to be tried.
    """
    if repo == "":  # As an unset shell variable gives. Another suite could hold the same names.
        raise InputError("The suite has no name. Give a folder or ORG/NAME, or leave --repo out.")
    address = repo or os.environ.get("MONTOK_REPO") or DEFAULT_REPO
    if not is_on_hub(address):
        return use(open_store(address, revision))

    def at(snapshot: Snapshot) -> T:
        store = HubStore(snapshot)
        return use(store if store.languages() else BareStore(snapshot))

    revision = MAIN if revision is None else parse_revision(revision)
    return with_snapshot(HubRepo(str(address).removeprefix(PREFIX)), revision, at)


def is_on_hub(address: Repo) -> bool:
    if not isinstance(address, str):
        return False
    is_url = address.startswith(("hf://", "http://", "https://"))
    return is_url or (is_repo_id(address) and not os.path.isdir(address))
