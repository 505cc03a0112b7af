"""The two places that a suite can be in: a folder, or a dataset on the Hub."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

from montok.hub.repo import MAIN, PREFIX, HubRepo, is_repo_id, parse_revision
from montok.hub.snapshots import Snapshot, with_snapshot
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


@dataclass(frozen=True)
class FolderStore:
    folder: Path

    def __str__(self) -> str:
        return str(self.folder)

    def languages(self) -> list[str]:
        """The languages that have a manifest."""
        paths = (self.folder / MANIFEST_FOLDER).glob("???_????.json")
        return sorted(path.stem for path in paths if not path.name.startswith("."))

    served_languages = languages  # In a folder, only a tokenizer with a manifest can be loaded.

    def content(self, path: str) -> bytes | None:
        return read_if_present(self.folder / path)

    def manifest(self, lang: str) -> Manifest:
        """The language's manifest, or an empty one if the suite has none."""
        return _parsed(lang, self.content(manifest_path(lang)), str(self))

    def manifests(self, lang: str | None = None) -> list[Manifest]:
        return [self.manifest(each) for each in ([lang] if lang else self.languages())]

    def read(self, file: File) -> bytes:
        """The content of a manifest's file, after checking its hash."""
        content = self.content(file.path)
        if content is None or describe_file(file.path, content) != file:
            fault = "is missing" if content is None else "does not have the SHA-256 in its manifest"
            raise ValidationError(
                f"{self.folder / file.path} {fault}. "
                "Restore the file from a copy, or train it again with --overwrite."
            )
        return content

    def locate(self, file: File) -> Path:
        """The path of a manifest's file, after checking its hash."""
        self.read(file)
        return (self.folder / file.path).absolute()


class HubStore:
    """A dataset on the Hub at one commit. It has the methods of `FolderStore`.

    It may hold *unlisted* tokenizers, which have a file at the usual path but no manifest entry.
    All of MonTok's are unlisted. Nothing is known about them but their names.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.content = snapshot, snapshot.read

    def __str__(self) -> str:
        return str(self.snapshot.repo)

    def languages(self) -> list[str]:
        pattern = re.compile(rf"{MANIFEST_FOLDER}/([a-z]{{3}}_[a-z]{{4}})\.json")
        matches = map(pattern.fullmatch, self.snapshot.files())
        return sorted(match[1] for match in matches if match)

    def served_languages(self) -> list[str]:
        """The languages that have a manifest or an unlisted tokenizer."""
        return sorted({*self.languages(), *self._files_by_name})

    def manifest(self, lang: str) -> Manifest:
        return _parsed(lang, self.content(manifest_path(lang)), str(self))

    def manifests(self, lang: str | None = None) -> list[Manifest]:
        """All that can be loaded, by language, with an entry for each unlisted tokenizer."""
        from concurrent.futures import ThreadPoolExecutor  # `load` has no need of it.

        served = self.served_languages()
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            manifests = pool.map(self.manifest, [lang] if lang else served)
            return [manifest.adding(self.unlisted(manifest)) for manifest in manifests]

    def read(self, file: File) -> bytes:
        return self.snapshot.checked(file.path, file.sha256)[1]

    def locate(self, file: File) -> Path:
        return self.snapshot.checked(file.path, file.sha256)[0]

    def unlisted(self, manifest: Manifest) -> list[Entry]:
        """The tokenizers in the manifest's language that the manifest does not list."""
        listed = {entry.name for entry in manifest.tokenizers}
        files = self._files_by_name.get(manifest.lang, {})
        return [entry for name, entry in files.items() if name not in listed]

    def find_unlisted(self, name: Name) -> Entry | None:
        """Ask for the two paths that a name may have. Listing MonTok takes many more requests."""
        for path in (format_path(name), format_path(name, optimal=True)):
            if copy := self.snapshot.find(path):
                return _unlisted_entry(name, path, copy.stat().st_size)
        return None

    @cached_property
    def _files_by_name(self) -> dict[str, dict[Name, Entry]]:
        """For each language, the files in the repo's listing whose paths are a tokenizer's."""
        found: dict[str, dict[Name, Entry]] = defaultdict(dict)
        for path, blob in self.snapshot.files().items():
            with suppress(InputError):
                name, is_optimal = parse_path(path)
                if not is_optimal or name not in found[name.lang]:  # As in `find_unlisted`.
                    found[name.lang][name] = _unlisted_entry(name, path, blob.size)
        return dict(found)


Store = FolderStore | HubStore


def is_unlisted(entry: Entry) -> bool:
    return not entry.files[0].sha256


def _unlisted_entry(name: Name, path: str, size: int) -> Entry:
    file, no_text = File(path, size, sha256=""), Text((), "", 0, 0)
    return Entry(name, (file,), {}, no_text, (), Validation(passed=False, checks=()))


@lru_cache(256)  # Each load reads a manifest again, and a build reads all after each language.
def _parsed(lang: str, content: bytes | None, suite: str) -> Manifest:
    origin = f"{suite}/{manifest_path(lang)}"
    manifest = Manifest(lang) if content is None else parse_manifest(content, origin)
    if manifest.lang != lang:
        raise InputError(
            f"{origin} describes {manifest.lang!r}. A manifest must be named after its language."
        )
    return manifest


def with_store(repo: Repo | None, revision: str | None, use: Callable[[Store], T]) -> T:
    """Call `use` with the suite at `repo`, else at `$MONTOK_REPO`, else with MonTok.

    Offline, `use` may be called several times, to find a cached commit that has what it needs.
    """
    if repo == "":  # An unset shell variable gives this. The default suite could hold other ids.
        raise InputError("The suite has no name. Give a folder or ORG/NAME, or leave --repo out.")
    address = repo or os.environ.get("MONTOK_REPO") or DEFAULT_REPO
    if not is_on_hub(address):
        return use(open_store(address, revision))
    dataset, revision = _parse_address(str(address), revision)
    return with_snapshot(dataset, revision, lambda snapshot: use(HubStore(snapshot)))


def open_store(folder: Repo, revision: str | None = None) -> FolderStore:
    """Open the suite in a folder. Unlike `with_store`, this never asks the Hub."""
    # An unset shell variable gives "", which as a path would mean the current folder.
    if not folder:
        raise InputError("The suite has no name. Give its folder.")
    address = os.fspath(folder)
    store = FolderStore(Path(os.path.expanduser(address)))
    if not os.path.isdir(store.folder):
        raise NotFoundError(
            f"{address} is not a folder. Check the path. `montok train --out` makes a suite."
        )
    if revision is not None:
        raise InputError(f"{store} is a folder, and has no revisions. Leave the revision out.")
    if not store.languages():
        raise NotFoundError(
            f"{store} is not a suite: it has no {MANIFEST_FOLDER}/<lang>.json. "
            "Name the folder that `montok train --out` wrote."
        )
    return store


def open_published(address: str, revision: str | None = None) -> HubStore:
    """Open a suite as the Hub has it now. Unlike `with_store`, this never works offline."""
    from montok.hub.client import resolve_commit

    dataset, revision = _parse_address(address, revision)
    return HubStore(Snapshot(dataset, resolve_commit(dataset, revision)))


def is_on_hub(address: Repo) -> bool:
    if not isinstance(address, str):
        return False
    is_url = address.startswith(("hf://", "http://", "https://"))
    return is_url or (is_repo_id(address) and not os.path.isdir(address))


def _parse_address(address: str, revision: str | None) -> tuple[HubRepo, str]:
    revision = MAIN if revision is None else parse_revision(revision)
    return HubRepo(address.removeprefix(PREFIX)), revision
