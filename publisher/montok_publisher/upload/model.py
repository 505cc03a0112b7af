"""Publish one tokenizer in a model repo, for `AutoTokenizer.from_pretrained`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from montok.formats.transformers_folder import superseded
from montok.hub.repo import HubRepo
from montok.runtime.progress import Progress, silent
from montok.suites.catalog import Query
from montok.suites.folders import pretrained_files
from montok.suites.stores import open_store
from montok_cards.suite_card import CARD_PATH, render_model_card
from montok_manifests.errors import InputError
from montok_manifests.manifest import Entry
from montok_manifests.names import Name
from montok_publisher.upload.checks import check_credentials, refuse_faults
from montok_publisher.upload.remote import Commit, Remote
from montok_publisher.upload.transfer import Destination, Outcome, Plan, send
from montok_publisher.validation.suite import entry_faults


def publish_model(
    folder: str | Path,
    name: str | Name,
    to: str | Destination,
    *,
    max_length: int | None = None,
    progress: Progress = silent,
    announce: Callable[[Plan], None] = lambda plan: None,
) -> Outcome:
    """Upload the files that `montok.fetch` writes, and a card. The repo's other files stay."""
    to = Destination(to) if isinstance(to, str) else to
    repo, store = HubRepo(to.repo, "model"), open_store(folder)
    files, entry = pretrained_files(store, Query(name), max_length)
    check_credentials(repo, pr=to.pr, dry_run=to.dry_run)
    progress("Validating", 0, 1)
    refuse_faults(entry_faults(store, entry))  # The whole suite could take hours.
    return send(_ModelUpload(entry, files, to.overwrite), repo, to, progress, announce)


@dataclass(frozen=True)
class _ModelUpload:
    entry: Entry
    files: dict[str, bytes]
    overwrite: bool

    def identity(self) -> bytes:
        return b"".join(self.files.values())

    def is_in(self, remote: Remote) -> bool:
        return not remote.differing(self.files)

    def commits(self, remote: Remote, most_files: int) -> Iterator[Commit]:
        deletions = dict.fromkeys(superseded(remote.files, self.files))
        changes = {**remote.differing(self.files), **deletions}
        if (taken := [path for path in changes if path in remote.files]) and not self.overwrite:
            raise InputError(
                f"The {taken[0]} of {remote} is not what would be sent, and a model may depend on "
                "that file. Choose another --repo, or pass --overwrite."
            )
        if (notes := remote.notes()) is not None:
            card = render_model_card(self.entry, str(remote), remote.card) + notes
            changes |= remote.differing({CARD_PATH: card})
        if changes:
            yield Commit(f"Publish {self.entry.name}", changes, [self.entry.name] if taken else [])

    def warnings(self, remote: Remote) -> list[str]:
        return remote.card_warnings()
