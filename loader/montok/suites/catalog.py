"""What a suite holds, and which of its entries answers a request."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches

from montok.formats.byte_level import BYTE_ALPHABET
from montok.suites.stores import BareStore, Store, T
from montok_manifests.errors import InputError, NotFoundError
from montok_manifests.languages import parse_language
from montok_manifests.manifest import Entry, Manifest
from montok_manifests.names import DEFAULT_SIZE, Name, parse_target, parse_type

_SUGGESTIONS = 3


@dataclass(frozen=True)
class Request:
    name: Name
    any_size: bool = False
    """No size was given: take 300mb, or else the only one there is."""
    derive: bool = False

    def __post_init__(self) -> None:
        if self.derive and self.name.type != "bpe":
            raise InputError(f"Only bpe can be derived, not {self.name.type}. Leave derive out.")


def entries(store: Store, type: str | None = None, lang: str | None = None) -> list[Entry]:
    manifests = store.manifests() if lang is None else [store.manifest(parse_language(lang))]
    wanted = None if type is None else parse_type(type)
    found = (entry for manifest in manifests for entry in manifest.tokenizers)
    return [entry for entry in found if wanted in (None, entry.name.type)]


def resolve(store: Store, request: Request) -> Entry:
    """The entry asked for or, with `derive`, the smallest that it can be cut from."""
    if isinstance(store, BareStore):
        if entry := store.find(request.name):
            return entry
        if request.derive:
            raise InputError(
                f"{store} has no manifests, so how its files were made is unknown, and no size "
                "can be cut from them. Leave derive out; `montok list` shows its sizes."
            )
    manifest = store.manifest(request.name.lang)
    by_size: dict[str, Entry] = {}
    for entry in sorted(manifest.tokenizers, key=lambda entry: entry.name.vocab):
        if _serves(entry.name, request):
            by_size.setdefault(entry.name.size, entry)
    if not by_size:
        raise NotFoundError(" ".join(_explain_miss(store, manifest, request)))
    # A tokenizer that exists is the answer with or without `derive`.
    exact = {size: e for size, e in by_size.items() if e.name.vocab == request.name.vocab}
    return _of_one_size(store, by_size if DEFAULT_SIZE in by_size else exact or by_size)


def resolve_target(store: Store, request: Request, target_tokens: int | str | Name) -> Name:
    """The optimal size for a token count, or for that of a reference tokenizer.

    The request's own vocabulary size is ignored.
    """
    asked = parse_target(target_tokens)
    if isinstance(store, BareStore):
        raise NotFoundError(
            f"{store} has no manifests, and its names carry sizes and not targets. "
            "Give a vocabulary size; `montok list` shows them."
        )
    recorded = [
        target
        for target in store.manifest(request.name.lang).targets
        if _serves(replace(target.name, vocab=request.name.vocab), request)
    ]
    by_size = {t.name.size: t for t in recorded if asked in (t.tokens, t.reference)}
    if not by_size:
        known = ", ".join(dict.fromkeys(str(t.reference or t.tokens) for t in recorded))
        raise NotFoundError(
            f"{store} has no {request.name.type} in {request.name.lang} for the target {asked}. "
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


def _serves(name: Name, request: Request) -> bool:
    wanted = request.name
    return (
        (name.type, name.scaling, name.transition)
        == (wanted.type, wanted.scaling, wanted.transition)
        and (request.any_size or name.size == wanted.size)
        and (name.vocab >= wanted.vocab if request.derive else name.vocab == wanted.vocab)
    )


def _explain_miss(store: Store, manifest: Manifest, request: Request) -> Iterator[str]:
    wanted = request.name
    spelled = str(wanted).replace(f"_{wanted.size}_", "_*_") if request.any_size else wanted
    yield f"{store} has no {spelled}."
    for skip in manifest.skipped:
        if _serves(skip.name, replace(request, derive=False)):
            yield f"{skip.name} was skipped: {skip.reason}."
    if manifest.failure:
        yield f"The last build of {manifest.lang} failed: {manifest.failure.rstrip('.')}."
    names = [entry.name for entry in manifest.tokenizers]
    can_cut = wanted.type == "bpe" and not isinstance(store, BareStore)
    derivable = can_cut and wanted.vocab > len(BYTE_ALPHABET)
    if not names:
        close = get_close_matches(wanted.lang, store.languages(), n=_SUGGESTIONS, cutoff=0)
        yield f"It has nothing in {wanted.lang}."
        names = [entry.name for lang in close for entry in store.manifest(lang).tokenizers]
        names = [name for name in names if name.lang == close[0]] or names
    elif derivable and any(_serves(name, replace(request, derive=True)) for name in names):
        yield "derive=True (--derive) cuts that size from a larger one."
    nearest = sorted(names, key=lambda name: _distance(name, request))[:_SUGGESTIONS]
    yield f"Nearest: {', '.join(map(str, nearest)) or 'none'}. `montok list` shows them all."


def _distance(name: Name, request: Request) -> tuple[float, ...]:
    wanted = request.name
    return (
        name.type != wanted.type,
        abs(math.log(name.vocab) - math.log(wanted.vocab)),
        name.scaling != wanted.scaling,
        name.size != wanted.size,
        abs((name.transition or 0) - (wanted.transition or 0)),
    )
