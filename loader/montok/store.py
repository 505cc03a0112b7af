"""Where a suite lives: manifests and verified files."""

import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from montok.files import read_if_present
from montok_manifests.errors import InputError, NotFoundError, ValidationError
from montok_manifests.manifest import (
    MANIFEST_FOLDER,
    File,
    Manifest,
    describe_file,
    manifest_path,
    parse_manifest,
)

DEFAULT_REPO = "catherinearnett/montok"

Repo = str | os.PathLike[str]


class Store(Protocol):
    """A folder, or a repo on the Hub at one commit."""

    def languages(self) -> list[str]: ...
    def manifest(self, lang: str) -> Manifest: ...
    def manifests(self) -> list[Manifest]: ...
    def read(self, file: File) -> bytes: ...


@dataclass(frozen=True)
class FolderStore:
    folder: Path

    def __str__(self) -> str:
        return str(self.folder)

    def languages(self) -> list[str]:
        paths = (self.folder / MANIFEST_FOLDER).glob("???_????.json")
        return sorted(path.stem for path in paths if not path.name.startswith("."))

    def manifest(self, lang: str) -> Manifest:
        """Empty if the suite lacks the language."""
        path = self.folder / manifest_path(lang)
        content = read_if_present(path)
        return Manifest(lang) if content is None else manifest_of(lang, content, str(path))

    def manifests(self) -> list[Manifest]:
        return [self.manifest(lang) for lang in self.languages()]

    def read(self, file: File) -> bytes:
        """The content of a file, if it is what the manifest says."""
        path = self.folder / file.path
        content = read_if_present(path)
        if content is None or describe_file(file.path, content) != file:
            fault = "is missing" if content is None else "does not have the SHA-256 in its manifest"
            raise ValidationError(
                f"{path} {fault}. Restore it from a copy, or train it again with --overwrite."
            )
        return content


@lru_cache(256)  # Each load reads a manifest again, and a build reads all after each language.
def manifest_of(lang: str, content: bytes, origin: str) -> Manifest:
    manifest = parse_manifest(content, origin)
    if manifest.lang != lang:
        raise InputError(f"{origin} describes {manifest.lang!r}. Give it back its own name.")
    return manifest


def repo_or_default(repo: Repo | None) -> Repo:
    return repo or os.environ.get("MONTOK_REPO") or DEFAULT_REPO


def open_store(repo: Repo | None = None, revision: str | None = None) -> FolderStore:
    """The suite in a folder. This never asks the Hub; `montok.catalog.with_store` does."""
    address = os.fspath(repo_or_default(repo))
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
