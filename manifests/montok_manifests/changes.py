"""What a language's manifest becomes when new work joins it. These functions touch no file."""

import dataclasses
import re
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, TypeVar

from montok_manifests.manifest import (
    SECTIONS,
    About,
    Entry,
    File,
    LanguageScore,
    Manifest,
    Retirement,
    Score,
    Skip,
    Target,
    Text,
    Unknown,
)
from montok_manifests.names import Name, parse_path
from montok_manifests.records import Record, to_json
from montok_manifests.roles import CONFIG_KEYS

R = TypeVar("R", bound=Record)


class Conflict(NamedTuple):
    """A name or a target that would load other ids than it does now."""

    name: Name | str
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
    manifest = dataclasses.replace(manifest, about=new.about or old.about)
    return _keeping_unknown(_retiring(manifest, old, new), old, new)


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
    return _keeping_unknown(_retiring(manifest.adding((), new.skipped), old, new), old, new)


def reinstate(old: Manifest, new: Manifest) -> Manifest:
    """`old` without the retirements of the tokenizers that `new` offers."""
    offered = {str(entry.name) for entry in new.offered.tokenizers}
    return dataclasses.replace(old, retired=tuple(r for r in old.retired if r.name not in offered))


def conflicts(old: Manifest, new: Manifest) -> list[Conflict]:
    """The names, and then the targets, to which `new` would give other ids."""
    entries = {entry.name: entry for entry in old.tokenizers}
    found = [
        Conflict(entry.name, difference(earlier, entry) or "other contents")
        for entry in new.tokenizers
        if (earlier := entries.get(entry.name)) and not _same_tokenizer(earlier, entry)
    ]
    deleted = {each.name: each.sha256 for each in old.retired if each.deleted}
    for entry in new.tokenizers if deleted else ():
        if deleted.get(str(entry.name)) not in (None, entry.files[0].sha256):
            found.append(Conflict(entry.name, "other contents, which were retired"))
    chosen = {target.identity: target.name for target in old.targets if target.reached}
    for target in new.targets:
        name = chosen.get(target.identity)
        if name and (name != target.name or not target.reached):
            found.append(Conflict(name, target=target.asked))
    return [*found, *_moved_unknown_targets(old, new)]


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
    return agree and [f.sha256 for f in old.files[:1]] == [f.sha256 for f in new.files[:1]]


def _same_tokenizer(old: Entry, new: Entry) -> bool:
    """A role or a chat template changes the ids that a model is given, but no file."""
    same_config = all(old.settings.get(key) == new.settings.get(key) for key in CONFIG_KEYS)
    return same_config and same_bytes(old, new)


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


def _retiring(manifest: Manifest, old: Manifest, new: Manifest) -> Manifest:
    """`manifest`, with the retirements of both that are of the bytes which it has.

    A deleted tokenizer leaves a skip with its training key, so that no build makes it again.
    """
    entries = {str(entry.name): entry for entry in manifest.tokenizers}
    retired: dict[str, Retirement] = {}
    for each in (*old.retired, *new.retired):
        entry, earlier = entries.get(each.name), retired.get(each.name)
        if earlier and earlier.deleted and earlier.sha256 == each.sha256:
            each = dataclasses.replace(each, deleted=True)
        is_elsewhere = each.deleted or any(
            u.name == each.name for u in (*old.unknown, *new.unknown)
        )
        if entry.files[0].sha256 == each.sha256 if entry else is_elsewhere:
            retired[each.name] = each
    deleted = {name: each for name, each in retired.items() if each.deleted}
    asked: list[Skip | Entry] = [*manifest.skipped, *manifest.tokenizers]
    skips = [
        Skip(made.name, f"it was {deleted[str(made.name)].notice}", key=made.key)
        for made in asked
        if str(made.name) in deleted
    ]
    return dataclasses.replace(
        manifest,
        tokenizers=tuple(entry for name, entry in entries.items() if name not in deleted),
        retired=tuple(retired[name] for name in sorted(retired)),
    ).adding((), skips)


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


def _keeping_unknown(manifest: Manifest, old: Manifest, new: Manifest) -> Manifest:
    """`manifest`, which was made from `old` and `new`, with the unknown entries and keys of both.

    A key stays for as long as its record describes the same thing: that of a tokenizer, for
    example, until the tokenizer's bytes are replaced.
    """
    for source in (old, new):
        if source.about and source.about.extra and not manifest.about:
            manifest = dataclasses.replace(manifest, about=About())
        manifest = _with_keys_of(source, manifest)
    return dataclasses.replace(manifest, unknown=_joined_unknown(old, new))


def _with_keys_of(old: Any, new: R) -> R:
    """`new`, with the unknown keys of `old` at every depth, if both describe the same thing."""
    if old is new or old is None or _subject(old) != _subject(new):
        return new
    changes: dict[str, Any] = {"extra": new.extra | old.extra}
    for key in new.stored_keys():
        earlier, value = getattr(old, key), getattr(new, key)
        if isinstance(value, Record):
            changes[key] = _with_keys_of(earlier, value)
        elif isinstance(value, tuple) and value and isinstance(value[0], Record):
            by_subject = {_subject(item): item for item in earlier}
            changes[key] = tuple(_with_keys_of(by_subject.get(_subject(v)), v) for v in value)
    # Equal training keys mean equal known settings, so any other setting is unknown.
    if isinstance(new, Entry) and new.key and new.key == old.key:
        changes["settings"] = new.settings | old.settings
    return dataclasses.replace(new, **changes)


def _subject(record: Record) -> Hashable:
    match record:
        case Entry():
            return record.name, record.files[0].sha256
        case File():
            return record.path, record.sha256
        case Text():
            return record.sha256
        case Score():
            return record.text.sha256
        case Skip() | Retirement():
            return record.name
        case LanguageScore():
            return record.lang
        case Target():
            return record.name, record.asked
    return None  # There is one of its kind in what holds it.


def _joined_unknown(old: Manifest, new: Manifest) -> tuple[Unknown, ...]:
    """By the rules for known entries. New replaces old, but the same bytes keep both's files."""
    if not new.unknown:
        return old.unknown
    joined = {_identity(entry): entry for entry in old.unknown}
    changed = set()
    for entry in new.unknown:
        earlier = joined.get(_identity(entry))
        if earlier and earlier.files and same_bytes(earlier, entry):
            files = to_json(tuple({f.path: f for f in (*earlier.files, *entry.files)}.values()))
            entry = dataclasses.replace(
                entry, values=earlier.values | entry.values | {"files": files}
            )
        elif earlier and earlier.files:
            changed.add(entry.name)
        joined[_identity(entry)] = entry
    made = {entry.name for entry in joined.values() if entry.section == "tokenizers"}

    def is_outdated(entry: Unknown) -> bool:
        if entry.section == "targets":  # It holds for the ids that it was measured with.
            return entry.name in changed and entry not in new.unknown
        return entry.section == "skipped" and entry.name in made

    kept = (entry for entry in joined.values() if not is_outdated(entry))
    return tuple(sorted(kept, key=lambda entry: SECTIONS.index(entry.section)))


def _moved_unknown_targets(old: Manifest, new: Manifest) -> Iterator[Conflict]:
    reached = {_identity(t): t for t in old.unknown_in("targets") if t.values.get("reached")}
    for target in new.unknown_in("targets"):
        earlier = reached.get(_identity(target))
        if earlier and (earlier.name != target.name or not target.values.get("reached")):
            yield Conflict(earlier.name, target=_asked(earlier))


def _identity(entry: Unknown) -> Hashable:
    """A manifest has one entry for each."""
    if entry.section != "targets":
        return entry.section, entry.name
    around_vocab = re.split(r"_[0-9]+_", entry.name, maxsplit=1)
    return *around_vocab, _asked(entry)


def _asked(target: Unknown) -> str:
    return str(target.values.get("reference") or target.values.get("tokens"))
