"""Publish a suite as a dataset.

Files travel in the same commit as the manifest that lists them, so every commit is a sound suite.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from montok.hub.repo import HubRepo
from montok.runtime.files import read_if_present
from montok.runtime.progress import Progress, silent
from montok_cards.card import CARD_PATH, own_notes
from montok_manifests.changes import refuse_moved_targets
from montok_manifests.errors import InputError, ValidationError
from montok_manifests.manifest import Entry, Manifest, format_manifest
from montok_manifests.names import Name
from montok_publisher.upload import describing
from montok_publisher.upload.branch import Changes, Step
from montok_publisher.upload.remote import Difference, Remote, compare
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

FILES_IN_A_COMMIT = 100
_MOST_NAMED = 3


def publish(
    folder: str | Path,
    to: str | Destination,
    *,
    progress: Progress = silent,
    announce: Callable[[Plan], None] = lambda plan: None,
) -> Outcome:
    """Validate the suite in `folder`, `announce` what differs from the repo, and send that."""
    to = Destination(to) if isinstance(to, str) else to
    repo, store = HubRepo(to.repo), open_folder(folder)
    require_token(repo, to)
    manifests = store.manifests()
    require_valid(store.folder, progress)
    if store.manifests() != manifests:
        raise ValidationError(f"{store} is changing. Publish it when the build is over.")
    for file in (file for m in manifests for entry in m.tokenizers for file in entry.files):
        if not re.match(r"\w+_tokenizers/", file.path):
            raise InputError(f"{store} lists {file.path}. Keep files in *_tokenizers folders.")
    notes = own_notes(read_if_present(store.folder / CARD_PATH) or b"") or b""
    suite = _Suite(store.folder, manifests, notes, to.overwrite)
    return deliver(suite, repo, to, progress, announce)


@dataclass(frozen=True)
class _Suite:
    folder: Path
    manifests: list[Manifest]
    notes: bytes
    overwrite: bool

    @property
    def identity(self) -> bytes:
        return b"".join(map(format_manifest, self.manifests))

    def is_in(self, remote: Remote) -> bool:
        return not compare(self.folder, self.manifests, remote).changes

    def work(self, remote: Remote) -> Work:
        describing.refuse_foreign_index(remote)
        whole = {manifest.lang: manifest for manifest in remote.manifests()}
        difference = self._compare(self.manifests, remote)
        whole |= difference.manifests
        description = self._describe([whole[lang] for lang in sorted(whole)], remote)
        sent = (path for files in difference.files.values() for path in files)
        patterns = {f"{path.partition('/')[0]}/**" for path in sent}
        attributes = describing.attribute_changes(remote, patterns)

        steps = []
        if attributes:
            set_rules = partial(describing.attribute_changes, patterns=patterns)
            steps.append(Step("Store tokenizers as large files", set_rules))
        for batch in _batches(self.manifests, difference):
            message = f"Publish {_some([manifest.lang for manifest in batch])}"
            steps.append(Step(message, partial(self._changes, batch)))
        if steps or description:
            steps.append(Step("Write the index and the card", self._describe_all))
        notes = [
            *_shortfalls(self.manifests),
            *_hidden_by_manifests(remote, self.manifests),
            *describing.card_warnings(remote, self.notes, self.overwrite),
        ]
        changes = {**attributes, **difference.changes, **description}
        return Work(changes, steps, difference.replaced, notes)

    def _compare(self, manifests: Sequence[Manifest], remote: Remote) -> Difference:
        difference = compare(self.folder, manifests, remote)
        if difference.replaced and not self.overwrite:
            raise InputError(
                f"{remote.repo} has {_some(difference.replaced)} with other bytes, and models may "
                "depend on its ids. Choose another --repo, or pass --overwrite."
            )
        for local in () if self.overwrite else manifests:
            refuse_moved_targets(remote.manifest(local.lang), local, remote.repo)
        return difference

    def _changes(self, batch: Sequence[Manifest], remote: Remote) -> Changes:
        return self._compare(batch, remote).changes

    def _describe(self, manifests: Sequence[Manifest], remote: Remote) -> Changes:
        return describing.description_changes(remote, manifests, self.notes, self.overwrite)

    def _describe_all(self, remote: Remote) -> Changes:
        return self._describe(remote.manifests(), remote)


def _batches(manifests: Sequence[Manifest], difference: Difference) -> Iterator[list[Manifest]]:
    """Parts of the manifests, a commit's worth at a time. A language may span several commits."""
    batch: list[Manifest] = []
    room = FILES_IN_A_COMMIT
    for manifest in manifests:
        costs = [len(difference.files[entry.name]) for entry in manifest.tokenizers]
        if not any(costs) and manifest.lang not in difference.manifests:
            continue
        part: list[Entry] = []
        if room < 1 + sum(costs[:1]) and batch:
            yield batch
            batch, room = [], FILES_IN_A_COMMIT
        room -= 1
        for entry, cost in zip(manifest.tokenizers, costs, strict=True):
            if cost > room and part:
                # Targets and the recipe wait for the last part, when all tokenizers are there.
                yield [*batch, replace(manifest, tokenizers=tuple(part), targets=(), recipe=None)]
                batch, part, room = [], [], FILES_IN_A_COMMIT - 1
            part.append(entry)
            room -= cost
        batch.append(replace(manifest, tokenizers=tuple(part)))
    if batch:
        yield batch


def _shortfalls(manifests: Sequence[Manifest]) -> Iterator[str]:
    for manifest in manifests:
        if manifest.failure:
            yield (
                f"The last build of {manifest.lang} failed: {manifest.failure.rstrip('.')}. "
                "What it has is published, and the card tells of the failure."
            )
    if failed := [skip.name for m in manifests for skip in m.skipped if skip.failed]:
        yield f"Short of a quality floor, and not sent: {_some(failed)}. Earlier ones would stay."


def _hidden_by_manifests(remote: Remote, manifests: Sequence[Manifest]) -> Iterator[str]:
    ours = {entry.name for manifest in manifests for entry in manifest.tokenizers}
    if hidden := [name for name in remote.bare_names() if name not in ours]:
        yield f"Once {remote.repo} has manifests, montok.load will not find {_some(hidden)}."


def _some(names: Sequence[Name | str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
    return ", ".join(map(str, names[:_MOST_NAMED])) + more
