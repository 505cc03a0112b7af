"""What a suite holds, and which of its entries a query asks for."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Self

from montok.formats.byte_level import BYTE_ALPHABET
from montok.suites.stores import BareStore, Store, T
from montok_manifests.changes import difference
from montok_manifests.errors import InputError, NotFoundError, one_line
from montok_manifests.languages import parse_language
from montok_manifests.manifest import Entry, Manifest, upgrade_note
from montok_manifests.names import DEFAULT_SIZE, Family, Name, parse_target, parse_type
from montok_manifests.tokenizer_types import TYPES, types_with

_log = logging.getLogger(__name__)

_SUGGESTIONS = 3


@dataclass(frozen=True)
class Query:
    family: Family
    """If it leaves the corpus size open: 300mb, or else the only one there is."""
    vocab: int | None
    target: int | str | Name | None = None
    """In place of `vocab`: a token count, or a reference tokenizer whose count it is."""
    derive: bool = False
    """A larger size will do, to cut this one from."""

    def __post_init__(self) -> None:
        if self.vocab is None:
            object.__setattr__(self, "target", parse_target(self.target))
        else:
            object.__setattr__(self, "vocab", self.family.name(self.vocab).vocab)
        if self.derive and not TYPES[self.family.type].nests:
            nesting = types_with(lambda row: row.nests)
            raise InputError(
                f"Only {nesting} can be derived, not {self.family.type}. Leave derive out."
            )

    def __str__(self) -> str:
        return self.family.pattern(self.vocab or "*")

    @classmethod
    def of(cls, name: Name, derive: bool = False) -> Self:
        return cls(name.family, name.vocab, derive=derive)


def entries(store: Store, type: str | None = None, lang: str | None = None) -> list[Entry]:
    """Those that this release can load, and that are not retired."""
    wanted = None if type is None else parse_type(type)
    found = (entry for m in manifests_in(store, lang) for entry in m.offered.tokenizers)
    return [entry for entry in found if wanted in (None, entry.name.type)]


def manifests_in(store: Store, lang: str | None) -> list[Manifest]:
    return store.manifests() if lang is None else [store.manifest(parse_language(lang))]


def resolve(store: Store, query: Query) -> Entry:
    """The entry asked for or, with `derive`, the smallest that it can be cut from."""
    if query.vocab is None:
        return resolve(store, Query.of(_chosen_for(store, query.family, query.target)))
    wanted = query.family.name(query.vocab)
    if isinstance(store, BareStore):
        if entry := store.find(wanted):
            return entry
        if query.derive:
            raise InputError(
                f"{store} has no manifests, so how its files were made is unknown, and no size "
                "can be cut from them. Leave derive out; `montok list` shows its sizes."
            )
    manifest = store.manifest(wanted.lang)
    offered = _candidates(manifest.offered, query.family, wanted.vocab, query.derive)
    # A tokenizer that exists is taken with or without `derive`, and even if it is retired.
    exact = _candidates(manifest.offered, query.family, wanted.vocab)
    existing = _candidates(manifest, query.family, wanted.vocab)
    if not offered and not existing:
        raise NotFoundError(" ".join(_explain_miss(store, manifest, query.family, wanted)))
    if DEFAULT_SIZE in existing or DEFAULT_SIZE in offered:
        entry = (offered | existing)[DEFAULT_SIZE]
    else:
        entry = _of_one_size(store, exact or existing or offered)
    if entry.name.vocab != wanted.vocab:
        if deleted := manifest.retirements.get(str(entry.name.family.name(wanted.vocab))):
            raise NotFoundError(f"{deleted.name} was {deleted.notice}. Earlier tags may have it.")
        _refuse_mixed_family(manifest, entry)
    return entry


def warn_if_retired(store: Store, entry: Entry) -> None:
    if isinstance(store, BareStore):  # It retires nothing, and its listing takes many requests.
        return
    if retired := store.manifest(entry.name.lang).retirements.get(str(entry.name)):
        _log.warning("%s was %s.", entry.name, one_line(retired.notice))


def _candidates(
    manifest: Manifest, family: Family, vocab: int, or_larger: bool = False
) -> dict[str, Entry]:
    """For each corpus size, the smallest that will do."""
    by_size: dict[str, Entry] = {}
    for entry in sorted(manifest.tokenizers, key=lambda entry: entry.name.vocab):
        spare = entry.name.vocab - vocab
        if (spare >= 0 if or_larger else spare == 0) and entry.name in family:
            by_size.setdefault(entry.name.size, entry)
    return by_size


def _refuse_mixed_family(manifest: Manifest, source: Entry) -> None:
    """Where sizes differ in more than size, nothing says which of them a cut should match."""
    for other in manifest.offered.tokenizers:
        if other.name in source.name.family and (how := difference(other, source)):
            raise InputError(
                f"No size can be cut from {source.name}: it was trained with {how}, unlike "
                f"{other.name}. Train the size that you need, or `montok retire` the outdated ones."
            )


def _chosen_for(store: Store, family: Family, asked: object) -> Name:
    """The size that was chosen for a target."""
    if isinstance(store, BareStore):
        raise NotFoundError(
            f"{store} has no manifests, and its names carry sizes and not targets. "
            "Give a vocabulary size; `montok list` shows them."
        )
    manifest = store.manifest(family.lang)
    matching = [
        t for t in manifest.targets if t.name in family and asked in (t.tokens, t.reference)
    ]
    recorded = [target for target in manifest.offered.targets if target.name in family]
    by_size = {target.name.size: target for target in matching if target in recorded}
    if matching and not by_size:
        retired = manifest.retirements[str(matching[0].name)]
        raise NotFoundError(
            f"The size for the target {asked} was {retired.name}, which was {retired.notice}. "
            "Load a tokenizer by its name."
        )
    if not by_size:
        known = ", ".join(dict.fromkeys(str(target.asked) for target in recorded))
        raise NotFoundError(
            f"{store} has no {family.type} in {family.lang} for the target {asked}. "
            f"Its targets there are: {known or 'none'}. `montok train --target-tokens` adds one."
        )
    target = _of_one_size(store, by_size)
    if not target.reached:
        raise NotFoundError(
            f"The target of {target.tokens:,} tokens is out of reach: {target.name}, the largest "
            f"that was tried, takes {target.count:,}. Ask for a higher target."
        )
    return target.name


def _of_one_size(store: Store, by_size: dict[str, T]) -> T:
    size, *others = [DEFAULT_SIZE] if DEFAULT_SIZE in by_size else by_size
    if others:
        raise InputError(
            f"{store} has that tokenizer for several corpus sizes: {', '.join(by_size)}. "
            f"Choose one, as in size={size!r}."
        )
    return by_size[size]


def _explain_miss(store: Store, manifest: Manifest, family: Family, wanted: Name) -> Iterator[str]:
    yield f"{store} has no {family.pattern(wanted.vocab)}."
    for skip in manifest.skipped:
        if skip.name in family and skip.name.vocab == wanted.vocab:
            yield f"{skip.name} was skipped: {skip.reason}."
    if manifest.failure:
        yield f"The last build of {manifest.lang} failed: {manifest.failure.rstrip('.')}."
    if note := upgrade_note([manifest]):
        yield note
    names = [entry.name for entry in manifest.offered.tokenizers]
    can_derive = TYPES[family.type].nests and not isinstance(store, BareStore)
    can_derive &= str(wanted) not in manifest.retirements
    largest = max((name.vocab for name in names if name in family), default=0)
    if not manifest.all_tokenizers:
        close = get_close_matches(manifest.lang, store.languages(), n=_SUGGESTIONS, cutoff=0)
        yield f"It has nothing in {manifest.lang}."
        names = [entry.name for lang in close for entry in store.manifest(lang).offered.tokenizers]
        names = [name for name in names if name.lang == close[0]] or names
    elif can_derive and len(BYTE_ALPHABET) < wanted.vocab < largest:
        yield "derive=True (--derive) cuts that size from a larger one."
    nearest = sorted(names, key=lambda name: _distance(name, wanted))[:_SUGGESTIONS]
    yield f"Nearest: {', '.join(map(str, nearest)) or 'none'}. `montok list` shows them all."


def _distance(name: Name, wanted: Name) -> tuple[float, ...]:
    return (
        name.type != wanted.type,
        abs(math.log(name.vocab) - math.log(wanted.vocab)),
        name.scaling != wanted.scaling,
        name.size != wanted.size,
        abs((name.transition or 0) - (wanted.transition or 0)),
    )
