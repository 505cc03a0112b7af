"""Publish a suite as a dataset.

A file goes in the same commit as the manifest that lists it, so every commit is a valid suite.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from montok.hub.repo import HubRepo
from montok.runtime.progress import Progress, silent
from montok.suites.stores import FolderStore, open_store
from montok_cards.index import INDEX_PATH, render_index
from montok_cards.plots import PLOT_PATHS
from montok_cards.suite_card import CARD_PATH, derived_files, own_notes
from montok_manifests.errors import InputError, ValidationError, first_few
from montok_manifests.manifest import Manifest, format_manifest, refuse_newer
from montok_publisher.upload.checks import check_credentials, refuse_faults
from montok_publisher.upload.difference import Difference
from montok_publisher.upload.remote import Changes, Commit, Remote
from montok_publisher.upload.transfer import Destination, Outcome, Plan, send
from montok_publisher.validation.suite import validate_suite

ATTRIBUTES_PATH = ".gitattributes"
_DERIVED_PATHS = (INDEX_PATH, CARD_PATH, *PLOT_PATHS)


def publish(
    folder: str | Path,
    to: str | Destination,
    *,
    progress: Progress = silent,
    announce: Callable[[Plan], None] = lambda plan: None,
) -> Outcome:
    """Validate the suite in `folder`, `announce` how it differs from the repo, and send that."""
    to = Destination(to) if isinstance(to, str) else to
    repo, store = HubRepo(to.repo), open_store(folder)
    check_credentials(repo, pr=to.pr, dry_run=to.dry_run)
    manifests = store.manifests()
    refuse_newer(manifests)
    refuse_faults(validate_suite(store.folder, progress=progress).faults)
    if store.manifests() != manifests:
        raise ValidationError(f"{store} is changing. Publish it when the build is over.")
    for file in (file for manifest in manifests for file in manifest.files):
        if not re.match(r"\w+_tokenizers/", file.path):
            raise InputError(f"{store} lists {file.path}. Keep files in *_tokenizers folders.")
    notes = own_notes(store.content(CARD_PATH) or b"") or b""
    suite = _SuiteUpload(store, manifests, notes, to.overwrite)
    return send(suite, repo, to, progress, announce)


@dataclass(frozen=True)
class _SuiteUpload:
    store: FolderStore
    manifests: list[Manifest]
    notes: bytes
    """What the publisher wrote below the local card."""
    overwrite: bool

    def identity(self) -> bytes:
        return b"".join(map(format_manifest, self.manifests))

    def is_in(self, remote: Remote) -> bool:
        return not any(difference.changes() for difference in self._differences(remote))

    def commits(self, remote: Remote, most_files: int) -> Iterator[Commit]:
        _refuse_foreign_index(remote)
        whole = {lang: remote.manifest(lang) for lang in remote.languages()}
        refuse_newer(whole.values())
        differences = self._differences(remote)
        if not self.overwrite:
            _refuse_other_ids(remote, differences)
        if attributes := _attribute_changes(remote, differences):
            yield Commit("Store tokenizers as large files", attributes)
        *batches, last = _batches(differences, most_files - len(_DERIVED_PATHS))
        yield from (_commit(batch, {}) for batch in batches)
        whole |= {difference.merged.lang: difference.merged for difference in differences}
        derived = remote.differing(self._derived_files(remote, [whole[k] for k in sorted(whole)]))
        if last or derived:
            yield _commit(last, derived)

    def warnings(self, remote: Remote) -> Iterator[str]:
        for manifest in self.manifests:
            if manifest.failure:
                yield (
                    f"The last build of {manifest.lang} failed: {manifest.failure.rstrip('.')}. "
                    "The tokenizers that it has are published, and the card reports the failure."
                )
        if failed := [skip.name for m in self.manifests for skip in m.skipped if skip.failed]:
            yield (
                "These tokenizers missed a quality threshold, and are not sent: "
                f"{first_few(failed)}. Versions that were published earlier stay."
            )
        differences = self._differences(remote)
        if kept := [note for difference in differences for note in difference.kept_short_names()]:
            yield (
                f"In {remote}, {first_few(kept)}, because models may depend on those ids. "
                "Load the new tokenizers by their full names, or `montok retire` the old."
            )
        offered = ((d.published, e.name) for d in differences for e in d.local.offered.tokenizers)
        if retired := [name for published, name in offered if published.is_retired(name)]:
            effect = "They are offered" if self.overwrite else "Only --overwrite offers them"
            yield f"{remote} has retired {first_few(retired)}. {effect} again."
        yield from remote.card_warnings(self.notes, self.overwrite)

    def _differences(self, remote: Remote) -> list[Difference]:
        return [Difference(self.store, local, remote, self.overwrite) for local in self.manifests]

    def _derived_files(self, remote: Remote, manifests: list[Manifest]) -> dict[str, bytes]:
        """The index, the card and its plots. Notes on the Hub take priority over local ones."""
        if (notes := remote.notes()) is None:
            return {INDEX_PATH: render_index(manifests)}
        if self.notes.strip() and (self.overwrite or not notes.strip()):
            notes = self.notes
        return derived_files(manifests, notes, str(remote), remote.card)


def _batches(differences: list[Difference], most_files: int) -> list[list[Difference]]:
    """Split the changes into one batch for each commit. A language may span several."""
    batches: list[list[Difference]] = [[]]
    room = most_files
    for difference in differences:
        costs = [len(difference.files.get(str(item.name), ())) for item in difference.items]
        if not any(costs) and difference.merged == difference.published:
            continue
        room -= 1  # For the manifest itself.
        for done, cost in enumerate(costs):
            if cost > room:
                batches[-1] += [difference.of_first(done)] if done else []
                batches.append([])
                room = most_files - 1
            room -= cost
        batches[-1].append(difference)
    return batches


def _commit(batch: list[Difference], derived: Changes) -> Commit:
    langs = first_few([difference.local.lang for difference in batch])
    changes = {path: new for difference in batch for path, new in difference.changes().items()}
    message = f"Publish {langs}" if batch else "Write the index and the card"
    return Commit(message, {**changes, **derived}, [name for d in batch for name in d.replaced])


def _refuse_other_ids(remote: Remote, differences: list[Difference]) -> None:
    if replaced := [name for difference in differences for name in difference.replaced]:
        raise InputError(
            f"{remote} has {first_few(replaced)} with other bytes, and models may depend on its "
            "ids. Choose another --repo, or pass --overwrite."
        )
    for difference in differences:
        difference.refuse_other_ids()


def _attribute_changes(remote: Remote, differences: list[Difference]) -> Changes:
    """Add rules that store tokenizers as large files. Otherwise they travel inside commits."""
    paths = (path for each in differences for files in each.files.values() for path in files)
    folders = {path.partition("/")[0] for path in paths}
    old = remote.content(ATTRIBUTES_PATH) or b""
    present = [line.split() for line in old.splitlines()]
    rules = (f"{folder}/** filter=lfs diff=lfs merge=lfs -text\n".encode() for folder in folders)
    new = b"".join(sorted(rule for rule in rules if rule.split() not in present))
    gap = b"\n" if old and not old.endswith(b"\n") else b""
    return {ATTRIBUTES_PATH: old + gap + new} if new else {}


def _refuse_foreign_index(remote: Remote) -> None:
    """Refuse a repo whose `index.jsonl` is someone's data, and not an index of tokenizers."""
    with suppress(ValueError, TypeError):
        rows = (remote.content(INDEX_PATH) or b"").splitlines()
        if not rows or {"name", "lang", "vocab", "path", "sha256"} <= set(json.loads(rows[0])):
            return
    raise InputError(
        f"The {INDEX_PATH} of {remote} was not written by montok, and would be lost. "
        "Nothing was sent. Move that file, or choose another --repo."
    )
