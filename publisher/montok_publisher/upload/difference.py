"""Compare one language of a local suite with what a repo has of that language."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from montok.suites.stores import FolderStore
from montok_manifests import changes
from montok_manifests.errors import InputError
from montok_manifests.lookup import find_entry, rank
from montok_manifests.manifest import Entry, Manifest, Retirement, format_manifest
from montok_manifests.names import Name, ShortName, format_path
from montok_publisher.upload.remote import Changes, OnDisk, Remote


class Difference:
    """What must change in a repo for it to hold the manifest `local` as well as what it has.

    With `overwrite`, a name that is retired only on the Hub is offered again.
    """

    def __init__(self, store: FolderStore, local: Manifest, remote: Remote, overwrite: bool):
        self._store, self.local, self._remote, self._overwrite = store, local, remote, overwrite
        self.published = published = remote.manifest(local.lang)
        start = changes.reinstate(published, local) if overwrite else published
        self.merged = changes.add(start, local)
        self.replaced: list[Name] = []
        """The names whose bytes change."""
        old = {entry.name: entry for entry in published.tokenizers}
        kept = {entry.name for entry in self.merged.tokenizers}  # A retirement deletes the others.
        self.files = {str(name): self._deletion(old[name]) for name in old if name not in kept}
        """For each tokenizer, its files to send and to delete."""
        for entry in (entry for entry in local.tokenizers if entry.name in kept):
            self._compare(entry, old.get(entry.name))
        # The first commit with a match decides what a short name loads, so that match goes first.
        self.items: list[Entry | Retirement] = [*sorted(local.tokenizers, key=rank)]
        """The tokenizers and the deletions, in the order in which to send them."""
        self.items += (retirement for retirement in local.retired if retirement.deleted)

    def changes(self) -> Changes:
        files = {path: new for some in self.files.values() for path, new in some.items()}
        if self.merged == self.published:
            return files
        return {**files, self.merged.path: format_manifest(self.merged)}

    def of_first(self, count: int) -> "Difference":
        """The difference for the first `items` alone. Targets and the recipe come with the last."""
        items = self.items[:count]
        entries = tuple(item for item in items if isinstance(item, Entry))
        retired = tuple(each for each in self.local.retired if not each.deleted or each in items)
        part = replace(self.local, tokenizers=entries, retired=retired, targets=(), recipe=None)
        return Difference(self._store, part, self._remote, self._overwrite)

    def refuse_other_ids(self) -> None:
        """Refuse to change the ids of a target, or of a short name of an unlisted tokenizer."""
        if found := changes.conflicts(self.published, self.local):
            raise InputError(found[0].message(self._remote))
        # A short name prefers a manifest's entry, so it would stop loading an unlisted file.
        for unlisted in self._remote.unlisted(self.published):
            short = _short_name(unlisted)
            matches = [entry.name for entry in self.merged.tokenizers if entry.name in short]
            was_hidden = any(entry.name in short for entry in self.published.tokenizers)
            if not was_hidden and matches not in ([], [unlisted.name]):
                raise InputError(
                    f"{self._remote} serves {unlisted.name} without a manifest. After this "
                    f"publish, {short} would load another tokenizer, and models may depend on its "
                    "ids. Nothing was sent. Choose another --repo, or pass --overwrite."
                )

    def kept_short_names(self) -> Iterator[str]:
        """The short names that will load another tokenizer from the Hub than from the folder."""
        shorts = map(_short_name, self.local.tokenizers if self.merged != self.published else ())
        for short in dict.fromkeys(shorts):
            with suppress(InputError):  # The short name is ambiguous, so it loads nothing.
                ours = find_entry(self.local, short.family, short.vocab)
                theirs = find_entry(self.merged, short.family, short.vocab)
                if ours and theirs and ours.name != theirs.name:
                    yield f"{short} keeps loading {theirs.name}"

    def _compare(self, entry: Entry, old: Entry | None) -> None:
        """Note a tokenizer's files to send and to delete, and whether its name gets other bytes."""
        remote, own = self._remote, {file.path: OnDisk(self._store, file) for file in entry.files}
        files = remote.differing(own)
        # Without a manifest entry, the repo may still serve the name from either of two paths.
        paths = [] if old else [format_path(entry.name), format_path(entry.name, optimal=True)]
        unlisted = remote.differing(dict.fromkeys(paths, own[entry.files[0].path]))
        is_replaced = any(path in remote.files for path in (*files, *unlisted))
        if old and not changes.same_bytes(old, entry):
            # Another copy of the old tokenizer would leave the name with two meanings.
            stale = {path: None for path in self._deletion(old) if path not in own}
            files, is_replaced = {**files, **stale}, True
        self.files[str(entry.name)] = files
        self.replaced += [entry.name] * is_replaced

    def _deletion(self, entry: Entry) -> Changes:
        """Delete the entry's files that bear its name. A forged entry may list any other file."""
        own = rf"\w+_tokenizers/{re.escape(str(entry.name))}[./]"
        paths = (file.path for file in entry.files if re.match(own, file.path))
        return dict.fromkeys(sorted(path for path in paths if path in self._remote.files))


def _short_name(entry: Entry) -> ShortName:
    return ShortName(replace(entry.name.family, size=None, transition=None), entry.name.vocab)
