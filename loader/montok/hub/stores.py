"""A suite on the Hub, at one commit: with manifests, or like upstream's without."""

import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from montok.hub.repo import Blob
from montok.hub.snapshot import Snapshot
from montok.store import manifest_of
from montok_manifests.errors import InputError
from montok_manifests.manifest import (
    MANIFEST_FOLDER,
    Entry,
    File,
    Manifest,
    Text,
    Validation,
    manifest_path,
)
from montok_manifests.names import Name, format_path, parse_path

_DOWNLOADS_AT_ONCE = 8


@dataclass(frozen=True)
class HubStore:
    snapshot: Snapshot

    def __str__(self) -> str:
        return str(self.snapshot.repo)

    def languages(self) -> list[str]:
        pattern = rf"{MANIFEST_FOLDER}/([a-z]{{3}}_[a-z]{{4}})\.json"
        return sorted(match[1] for path in self._listed if (match := re.fullmatch(pattern, path)))

    def manifest(self, lang: str) -> Manifest:
        """Empty if the suite lacks the language."""
        path = manifest_path(lang)
        if path not in self._listed:
            return Manifest(lang)
        return manifest_of(lang, self.snapshot.read(path, self._listed[path]), f"{self}/{path}")

    def manifests(self) -> list[Manifest]:
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            return list(pool.map(self.manifest, self.languages()))

    def read(self, file: File) -> bytes:
        """The content of a file, if it is what the manifest says."""
        return self.snapshot.read(file.path, Blob(file.bytes, file.sha256, lfs=True))

    @cached_property
    def _listed(self) -> dict[str, Blob]:
        return self.snapshot.files(MANIFEST_FOLDER)


@dataclass(frozen=True)
class BareStore:
    """Paths are all there is. An entry has a name and a file, and nothing else in it is known."""

    snapshot: Snapshot

    def __str__(self) -> str:
        return str(self.snapshot.repo)

    def languages(self) -> list[str]:
        return sorted(self._listed)

    def manifest(self, lang: str) -> Manifest:
        return Manifest(lang).adding(self._listed.get(lang, ()))

    def manifests(self) -> list[Manifest]:
        return [self.manifest(lang) for lang in self.languages()]

    def read(self, file: File) -> bytes:
        """The content of a file, if it is what the Hub's listing says."""
        return self.snapshot.read(file.path, self._beside(file.path)[file.path])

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


def store_at(snapshot: Snapshot) -> HubStore | BareStore:
    store = HubStore(snapshot)
    return store if store.languages() else BareStore(snapshot)


def _bare_entry(name: Name, path: str, blob: Blob) -> Entry:
    file = File(path, blob.size, blob.digest if blob.lfs else "")
    return Entry(name, (file,), {}, Text((), "", 0, 0), (), Validation(passed=False, checks=()))
