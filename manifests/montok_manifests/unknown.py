"""What a later release wrote in a manifest, carried over when this release changes the rest."""

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from montok_manifests.errors import first_few, one_line
from montok_manifests.manifest import (
    SECTIONS,
    About,
    Entry,
    File,
    Manifest,
    Score,
    Skip,
    Target,
    Text,
    Unknown,
    same_bytes,
)
from montok_manifests.records import Record, stored, to_json

R = TypeVar("R", bound=Record)


def keeping_unknown(manifest: Manifest, old: Manifest, new: Manifest) -> Manifest:
    """`manifest`, which was made from `old` and `new`, with the unknown entries and keys of both.

    A key stays for as long as its record describes the same thing: that of a tokenizer, for
    example, until the tokenizer's bytes are replaced.
    """
    for source in (old, new):
        if source.about and source.about.extra and not manifest.about:
            manifest = replace(manifest, about=About())
        manifest = _with_keys_of(source, manifest)
    return replace(manifest, unknown=_joined(old, new))


def moved_targets(old: Manifest, new: Manifest) -> Iterator[tuple[str, str]]:
    """The name and the target, wherever `new` would change the size for an unknown target."""
    reached = {_place(t): t for t in old.unknown_in("targets") if t.values.get("reached")}
    for target in new.unknown_in("targets"):
        earlier = reached.get(_place(target))
        if earlier and (earlier.name != target.name or not target.values.get("reached")):
            yield earlier.name, _asked(earlier)


def upgrade_note(manifests: Iterable[Manifest]) -> str | None:
    """For whoever lists, checks or publishes a suite that has tokenizers of a later release."""
    names = [one_line(entry.name) for m in manifests for entry in m.unknown_in("tokenizers")]
    if not names:
        return None
    return f"A later release made {first_few(names)}. Upgrade montok to load or check that."


def _with_keys_of(old: Any, new: R) -> R:
    """`new`, with the unknown keys of `old` at every depth, if both describe the same thing."""
    if old is new or old is None or _subject(old) != _subject(new):
        return new
    changes: dict[str, Any] = {"extra": new.extra | old.extra}
    for key in stored(type(new)):
        earlier, value = getattr(old, key), getattr(new, key)
        if isinstance(value, Record):
            changes[key] = _with_keys_of(earlier, value)
        elif isinstance(value, tuple) and value and isinstance(value[0], Record):
            by_subject = {_subject(item): item for item in earlier}
            changes[key] = tuple(_with_keys_of(by_subject.get(_subject(v)), v) for v in value)
    # Equal training keys mean equal known settings, so any other setting is unknown.
    if isinstance(new, Entry) and new.key and new.key == old.key:
        changes["settings"] = new.settings | old.settings
    return replace(new, **changes)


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
        case Skip():
            return record.name
        case Target():
            return record.name, record.asked
    return None  # There is one of its kind in what holds it.


def _joined(old: Manifest, new: Manifest) -> tuple[Unknown, ...]:
    """By the rules for known entries. New replaces old, but the same bytes keep both's files."""
    if not new.unknown:
        return old.unknown
    joined = {_place(entry): entry for entry in old.unknown}
    changed = set()
    for entry in new.unknown:
        earlier = joined.get(_place(entry))
        if earlier and earlier.files and same_bytes(earlier, entry):
            files = to_json(tuple({f.path: f for f in (*earlier.files, *entry.files)}.values()))
            entry = replace(entry, values=earlier.values | entry.values | {"files": files})
        elif earlier and earlier.files:
            changed.add(entry.name)
        joined[_place(entry)] = entry
    made = {entry.name for entry in joined.values() if entry.section == "tokenizers"}

    def is_outdated(entry: Unknown) -> bool:
        if entry.section == "targets":  # It holds for the ids that it was measured with.
            return entry.name in changed and entry not in new.unknown
        return entry.section == "skipped" and entry.name in made

    kept = (entry for entry in joined.values() if not is_outdated(entry))
    return tuple(sorted(kept, key=lambda entry: SECTIONS.index(entry.section)))


def _place(entry: Unknown) -> Hashable:
    """A manifest has one entry for each."""
    if entry.section != "targets":
        return entry.section, entry.name
    around_vocab = re.split(r"_[0-9]+_", entry.name, maxsplit=1)
    return *around_vocab, _asked(entry)


def _asked(target: Unknown) -> str:
    return str(target.values.get("reference") or target.values.get("tokens"))
