"""What a suite holds, and which of its entries a query asks for."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Self

from montok.formats.byte_level import BYTE_ALPHABET
from montok.suites.stores import BareStore, Store, T
from montok_manifests.errors import InputError, NotFoundError
from montok_manifests.languages import parse_language
from montok_manifests.manifest import Entry, Manifest, upgrade_note
from montok_manifests.names import DEFAULT_SIZE, Family, Name, parse_target, parse_type
from montok_manifests.tokenizer_types import TYPES, types_with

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
    """Those that this release can load."""
    wanted = None if type is None else parse_type(type)
    found = (entry for manifest in manifests_in(store, lang) for entry in manifest.tokenizers)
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
    by_size: dict[str, Entry] = {}
    for entry in sorted(manifest.tokenizers, key=lambda entry: entry.name.vocab):
        spare = entry.name.vocab - wanted.vocab
        if (spare >= 0 if query.derive else spare == 0) and entry.name in query.family:
            by_size.setdefault(entry.name.size, entry)
    if not by_size:
        raise NotFoundError(" ".join(_explain_miss(store, manifest, query.family, wanted)))
    # A tokenizer that exists is taken with or without `derive`.
    exact = {size: entry for size, entry in by_size.items() if entry.name.vocab == query.vocab}
    return _of_one_size(store, by_size if DEFAULT_SIZE in by_size else exact or by_size)


def _chosen_for(store: Store, family: Family, asked: object) -> Name:
    """The size that was chosen for a target."""
    if isinstance(store, BareStore):
        raise NotFoundError(
            f"{store} has no manifests, and its names carry sizes and not targets. "
            "Give a vocabulary size; `montok list` shows them."
        )
    recorded = [target for target in store.manifest(family.lang).targets if target.name in family]
    by_size = {t.name.size: t for t in recorded if asked in (t.tokens, t.reference)}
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
    names = [entry.name for entry in manifest.tokenizers]
    can_derive = TYPES[family.type].nests and not isinstance(store, BareStore)
    largest = max((name.vocab for name in names if name in family), default=0)
    if not manifest.all_tokenizers:
        close = get_close_matches(manifest.lang, store.languages(), n=_SUGGESTIONS, cutoff=0)
        yield f"It has nothing in {manifest.lang}."
        names = [entry.name for lang in close for entry in store.manifest(lang).tokenizers]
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
