"""What a language's manifest becomes when new work joins it. These functions touch no file."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from montok_manifests.errors import InputError
from montok_manifests.manifest import Entry, Manifest, Unknown
from montok_manifests.names import Name, parse_path
from montok_manifests.unknown import keeping_unknown


class Conflict(NamedTuple):
    """A name or a target that would load other ids than it does now."""

    name: Name
    """The tokenizer that it loads now."""
    difference: str = ""
    """For a name: what was different about that tokenizer."""
    target: int | str | Name | None = None

    def message(self, place: object) -> str:
        now = f"{self.name} exists with {self.difference}"
        if self.target:
            now = f"target_tokens={self.target} loads {self.name}"
        return (
            f"In {place}, {now}. This run would change that, and models may depend on its ids. "
            "Nothing was written. Pass --overwrite to replace it."
        )


def add(old: Manifest, new: Manifest) -> Manifest:
    """Nothing is lost, apart from the `conflicts`, which `new` wins."""
    manifest = _joined(old, new, _with_all_known)
    if new.failure or new.recipe:
        manifest = dataclasses.replace(manifest, failure=new.failure, recipe=new.recipe)
    return keeping_unknown(dataclasses.replace(manifest, about=new.about or old.about), old, new)


def replace(old: Manifest, new: Manifest) -> Manifest:
    """What a fresh build would not say goes too: old scores and licences, and outdated sizes."""
    manifest = _joined(old, new, _with_all_files)
    skipped = {skip.name for skip in new.skipped}
    outdated = {t.name for t in old.targets if t.reached}
    outdated -= {t.name for t in manifest.targets if t.reached}
    entries = []
    for entry in manifest.tokenizers:
        files = entry.files
        if entry.name in outdated:
            files = tuple(file for file in files if not _is_optimal(file.path))
        if files and entry.name not in skipped:
            entries.append(dataclasses.replace(entry, files=files))
    skips = tuple(skip for skip in manifest.skipped if skip.name not in outdated)
    manifest = dataclasses.replace(
        manifest, tokenizers=tuple(entries), skipped=skips, about=new.about
    )
    return keeping_unknown(manifest.adding((), new.skipped), old, new)


def conflicts(old: Manifest, new: Manifest) -> list[Conflict]:
    """The names, and then the targets, to which `new` would give other ids."""
    entries = {entry.name: entry for entry in old.tokenizers}
    found = [
        Conflict(entry.name, difference(earlier, entry) or "other contents")
        for entry in new.tokenizers
        if (earlier := entries.get(entry.name)) and not same_bytes(earlier, entry)
    ]
    chosen = {target.identity: target.name for target in old.targets if target.reached}
    for target in new.targets:
        name = chosen.get(target.identity)
        if name and (name != target.name or not target.reached):
            found.append(Conflict(name, target=target.asked))
    return found


def difference(old: Entry, new: Entry) -> str | None:
    """What went into training `old` that did not go into `new`, apart from their names."""
    keys = old.settings | new.settings
    if changed := [key for key in keys if old.settings.get(key) != new.settings.get(key)]:
        return f"other settings ({', '.join(changed)})"
    if old.corpus.sha256 != new.corpus.sha256:
        return "other training text"
    if any(s.held_out for s in old.scores) != any(s.held_out for s in new.scores):
        return "another share of the text held out (with --eval, none is)"
    return None


def same_bytes(old: Entry | Unknown, new: Entry | Unknown) -> bool:
    """Whether they are one tokenizer. Either may have files that the other lacks."""
    hashes = {file.path: file.sha256 for file in old.files}
    agree = all(hashes.get(file.path, file.sha256) == file.sha256 for file in new.files)
    return agree and old.files[0].sha256 == new.files[0].sha256


def _joined(old: Manifest, new: Manifest, again: Callable[[Entry, Entry], Entry]) -> Manifest:
    """`again` makes the entry of a tokenizer that both have."""
    found = conflicts(old, new)
    changed = {conflict.name for conflict in found if not conflict.target}
    kept = {entry.name: entry for entry in old.tokenizers if entry.name not in changed}
    entries = [again(kept[e.name], e) if e.name in kept else e for e in new.tokenizers]
    # A target holds for the ids that it was measured with, and a recipe's digest for what it built.
    targets = tuple(target for target in old.targets if target.name not in changed)
    retrained = any(difference(kept[e.name], e) for e in entries if e.name in kept)
    recipe = None if found or retrained else old.recipe
    remaining = dataclasses.replace(old, targets=targets, recipe=recipe)
    return remaining.adding(entries, new.skipped, new.targets)


def _with_all_files(old: Entry, new: Entry) -> Entry:
    first, second = _grid_first(old, new)
    return dataclasses.replace(new, files=tuple(dict.fromkeys((*first.files, *second.files))))


def _with_all_known(old: Entry, new: Entry) -> Entry:
    first, second = _grid_first(old, new)
    new = _with_all_files(old, new)
    if old.corpus.sha256 != new.corpus.sha256:
        return new
    scored = {score.text.sha256 for score in first.scores}
    return dataclasses.replace(
        new,
        scores=(*first.scores, *(s for s in second.scores if s.text.sha256 not in scored)),
        corpus=dataclasses.replace(
            new.corpus,
            license=new.corpus.license or old.corpus.license,
            credit=new.corpus.credit or old.corpus.credit,
        ),
        license=new.license or old.license,
    )


def _grid_first(old: Entry, new: Entry) -> list[Entry]:
    """A size of the grid stays one when it also turns out to be chosen for a target."""
    return sorted((new, old), key=lambda entry: _is_optimal(entry.files[0].path))


def _is_optimal(path: str) -> bool:
    return path.endswith(".json") and parse_path(path)[1]


# These give way to `add`, `replace` and `conflicts`.
merged = add


def refuse_moved_targets(old: Manifest, new: Manifest, place: object) -> None:
    for conflict in conflicts(old, new):
        if conflict.target:
            raise InputError(conflict.message(place))
