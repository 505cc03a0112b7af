"""Read what a repo holds at one commit, and describe changes to that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from montok.hub.repo import MAIN, HubAddress
from montok.hub.snapshots import Snapshot
from montok.suites.stores import FolderStore, HubStore, open_published
from montok_cards.suite_card import CARD_PATH, END_OF_CARD, own_notes
from montok_manifests.manifest import File, Manifest
from montok_manifests.names import Name


class OnDisk(NamedTuple):
    """A file of a suite, which is not read until it is sent."""

    store: FolderStore
    file: File


Changes = Mapping[str, bytes | OnDisk | None]
"""The new content of each path. None deletes the file."""


class Commit(NamedTuple):
    message: str
    changes: Changes
    replaced: Sequence[Name] = ()
    """The names whose bytes change."""


@dataclass(frozen=True)
class RemoteSuite:
    commit: str
    manifests: list[Manifest]


def read_suite(repo: str, revision: str = MAIN) -> RemoteSuite:
    """Read all manifests of a dataset on the Hub, from one commit."""
    store = open_published(repo, revision)
    return RemoteSuite(store.snapshot.commit, list(map(store.manifest, store.languages())))


class Remote(HubStore):
    """A repo at one commit, as a publisher sees it. `commit` is empty if there is no repo yet."""

    def __init__(self, repo: HubAddress, commit: str) -> None:
        super().__init__(Snapshot(repo, commit))
        self.files = self.snapshot.files()

    @property
    def card(self) -> bytes:
        return self.content(CARD_PATH) or b""

    def holds(self, path: str, content: bytes | OnDisk) -> bool:
        if (blob := self.files.get(path)) is None:
            return False
        if isinstance(content, bytes):
            return blob.holds(content)
        store, file = content
        return blob.digest == file.sha256 if blob.lfs else blob.holds(store.read(file))

    def differing(self, files: Mapping[str, bytes | OnDisk]) -> Changes:
        """The `files` that the repo lacks, or has with other bytes."""
        return {path: new for path, new in files.items() if not self.holds(path, new)}

    def notes(self) -> bytes | None:
        """What a person wrote below the card, or None if montok did not write the README."""
        return own_notes(self.card) if self.card.strip() else b""

    def card_warnings(self, notes: bytes = b"", overwrite: bool = False) -> list[str]:
        """Say why the card, or the local `notes` below it, will not be sent."""
        published = self.notes()
        if published is None:
            return [
                f"montok did not write the {CARD_PATH} of {self}, and leaves it alone. For a "
                f"generated card, delete it, or put this line above the text to keep: {END_OF_CARD}"
            ]
        if not overwrite and notes.strip() and published.strip() not in (b"", notes.strip()):
            return [f"{self} keeps its own notes below the card. --overwrite sends yours."]
        return []
