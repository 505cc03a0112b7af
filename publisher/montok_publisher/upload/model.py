"""Publish one tokenizer in a model repo, for `AutoTokenizer.from_pretrained`."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from montok.formats.transformers_folder import DEFAULT_MAX_LENGTH
from montok.hub.repo import HubRepo
from montok.runtime.files import write_together
from montok.runtime.progress import Progress, silent
from montok.suites.api import OVERRIDING_FILES, pretrained_files
from montok.suites.catalog import Request, resolve
from montok.suites.stores import FolderStore
from montok_cards.card import CARD_PATH, derived_files, render_model_card
from montok_manifests.errors import InputError
from montok_manifests.manifest import Entry, Manifest, format_manifest
from montok_manifests.names import Name, parse_name
from montok_publisher.upload.branch import Changes, Step
from montok_publisher.upload.describing import card_warnings, published_notes
from montok_publisher.upload.remote import Remote
from montok_publisher.upload.transfer import (
    Destination,
    Outcome,
    Plan,
    Work,
    deliver,
    open_folder,
    require_token,
    require_valid,
)


def publish_model(
    folder: str | Path,
    name: str | Name,
    to: str | Destination,
    *,
    max_length: int = DEFAULT_MAX_LENGTH,
    progress: Progress = silent,
    announce: Callable[[Plan], None] = lambda plan: None,
) -> Outcome:
    """Send the files that `montok.fetch` writes, and a card. A model's own files stay."""
    to = Destination(to) if isinstance(to, str) else to
    repo, store = HubRepo(to.repo, "model"), open_folder(folder)
    entry = resolve(store, Request(parse_name(str(name))))
    files = pretrained_files(store, Request(entry.name), max_length)
    require_token(repo, to)
    _validate_alone(store, entry, progress)
    return deliver(_Model(entry, files, to.overwrite), repo, to, progress, announce)


def _validate_alone(store: FolderStore, entry: Entry, progress: Progress) -> None:
    """As a suite of one: validating all the others could take hours."""
    manifest = Manifest(entry.name.lang, (entry,))
    files = {file.path: store.read(file) for file in entry.files}
    files |= {manifest.path: format_manifest(manifest), **derived_files([manifest])}
    with tempfile.TemporaryDirectory() as folder:
        write_together(Path(folder), files)
        require_valid(Path(folder), progress)


@dataclass(frozen=True)
class _Model:
    entry: Entry
    files: dict[str, bytes]
    overwrite: bool

    @property
    def identity(self) -> bytes:
        return b"".join(self.files.values())

    def is_in(self, remote: Remote) -> bool:
        return not remote.differing(self.files)

    def work(self, remote: Remote) -> Work:
        changes = self._changes(remote)
        steps = [Step(f"Publish {self.entry.name}", self._changes)] if changes else []
        replaced = [self.entry.name] if remote.look_up(changes.keys() - {CARD_PATH}) else []
        return Work(changes, steps, replaced, card_warnings(remote))

    def _changes(self, remote: Remote) -> Changes:
        there = remote.look_up([*self.files, *OVERRIDING_FILES])
        deletions = dict.fromkeys(path for path in sorted(there) if path not in self.files)
        changes: Changes = {**remote.differing(self.files), **deletions}
        if not self.overwrite and (taken := [path for path in changes if path in there]):
            raise InputError(
                f"The {taken[0]} of {remote.repo} is not what would be sent, and a model may "
                "depend on it. Choose another --repo, or pass --overwrite."
            )
        notes = published_notes(remote)
        if notes is None:
            return changes
        card = render_model_card(self.entry, remote.repo.id) + notes
        return {**changes, **remote.differing({CARD_PATH: card})}
