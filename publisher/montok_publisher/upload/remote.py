"""What a repo holds at one commit. A publisher never falls back on what the cache last saw."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from montok.hub import client
from montok.hub.repo import MAIN, Blob, HubRepo, parse_revision
from montok.hub.snapshot import Snapshot
from montok.hub.stores import BareStore, HubStore
from montok_manifests.manifest import Manifest
from montok_manifests.names import Name


@dataclass(frozen=True)
class RemoteSuite:
    commit: str
    manifests: list[Manifest]


def read_suite(repo: str, revision: str = MAIN) -> RemoteSuite:
    """All manifests of a dataset on the Hub, and the one commit that they come from."""
    dataset = HubRepo(repo)
    commit = client.head(dataset, parse_revision(revision)).commit
    return RemoteSuite(commit, Remote(dataset, commit).manifests())


@dataclass(frozen=True)
class Remote:
    repo: HubRepo
    commit: str | None
    """None while the repo does not exist."""

    def look_up(self, paths: Iterable[str]) -> dict[str, Blob]:
        return client.look_up(self.repo, self.commit, paths) if self.commit else {}

    def read(self, path: str) -> bytes | None:
        blob = self.look_up([path]).get(path)
        return self._store.snapshot.read(path, blob) if blob else None

    def differing(self, files: Mapping[str, bytes]) -> dict[str, bytes]:
        """Those of `files` that the repo lacks, or has with other bytes."""
        there = self.look_up(files)
        return {
            path: content
            for path, content in files.items()
            if path not in there or not there[path].holds(content)
        }

    def manifest(self, lang: str) -> Manifest:
        return self._store.manifest(lang) if self.commit else Manifest(lang)

    def manifests(self) -> list[Manifest]:
        return self._store.manifests() if self.commit else []

    def bare_names(self) -> list[Name]:
        """The tokenizers that are found by path alone, for as long as there is no manifest."""
        if not self.commit or self._store.languages():
            return []
        return [e.name for m in BareStore(self._store.snapshot).manifests() for e in m.tokenizers]

    @cached_property
    def _store(self) -> HubStore:
        return HubStore(Snapshot(self.repo, str(self.commit)))
