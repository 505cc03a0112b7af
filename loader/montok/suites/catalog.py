"""Find the entry of a suite that a request asks for, or explain why there is none."""

import logging
import math
from collections.abc import Iterator
from contextlib import suppress

from montok.formats.byte_level import BYTE_ALPHABET
from montok.formats.tokenizer_json import TokenizerFile
from montok.suites.stores import HubStore, Repo, Store, is_unlisted, with_store
from montok_manifests.changes import difference
from montok_manifests.errors import InputError, NotFoundError, OfflineError, one_line
from montok_manifests.lookup import find_entry, find_target
from montok_manifests.manifest import Entry, Manifest, upgrade_note
from montok_manifests.names import Family, Name, parse_short_name, parse_target
from montok_manifests.tokenizer_types import TYPES, types_with

_log = logging.getLogger(__name__)

_SUGGESTIONS = 3


class Query:
    """A request for one tokenizer of a suite. The arguments are those of `montok.load`."""

    def __init__(
        self,
        type: str | Name,
        lang: str | None = None,
        vocab: int | None = None,
        size: str | None = None,
        scaling: str | None = None,
        transition: float | None = None,
        target_tokens: int | str | Name | None = None,
        derive: bool = False,
        repo: Repo | None = None,
        revision: str | None = None,
    ) -> None:
        if lang is not None and (vocab is None) != (target_tokens is None):
            family = Family(str(type), lang, size or None, scaling or "unscaled", transition)
        elif type in TYPES or any(
            field is not None for field in (lang, vocab, size, scaling, transition, target_tokens)
        ):
            raise InputError(
                'Give a type, a language and a vocabulary size, as in ("bpe", "afr_latn", 32768), '
                "or target_tokens in place of the size, or a name alone, as in bpe_afr_latn_32768."
            )
        else:
            short = parse_short_name(type)
            family, vocab = short.family, short.vocab
        if derive and not TYPES[family.type].nests:
            nesting = types_with(lambda row: row.nests)
            raise InputError(f"Only {nesting} can be derived, not {family.type}. Leave derive out.")
        self.family, self.derive, self.repo, self.revision = family, derive, repo, revision
        self.vocab = None if vocab is None else family.name(vocab).vocab
        self.target = parse_target(target_tokens) if vocab is None else 0

    def __str__(self) -> str:
        return self.family.pattern(self.vocab or "*")

    def read(self) -> tuple[bytes, Entry]:
        """Return the `tokenizer.json` that is asked for, and the entry that it came from."""
        return with_store(self.repo, self.revision, self.read_from)

    def read_from(self, store: Store) -> tuple[bytes, Entry]:
        entry = resolve(store, self)
        content = store.read(entry.files[0])
        warn_if_retired(store, entry)
        if self.vocab and self.vocab != entry.name.vocab:
            content = TokenizerFile(content).cut(self.vocab).content
        return content, entry


def resolve(store: Store, query: Query) -> Entry:
    """Return the entry asked for or, with `derive`, the entry to cut that size from."""
    family, manifest = query.family, store.manifest(query.family.lang)
    if query.vocab is None:
        return resolve(store, Query(_size_for_target(store, manifest, query)))
    wanted = family.name(query.vocab)
    entry = find_entry(manifest, family, query.vocab, query.derive)
    if entry and entry.name.vocab == query.vocab:
        return entry
    try:
        if isinstance(store, HubStore) and (unlisted := store.find_unlisted(wanted)):
            return unlisted
    except OfflineError:
        if not entry:  # A size that can be derived does not need the Hub.
            raise
    if entry:
        _check_derivable(manifest, entry, query.vocab)
        offered = (e for e in manifest.offered.tokenizers if e.name in family)
        if trained := next((e for e in offered if e.name.vocab == query.vocab), None):
            _log.warning(
                "This request keeps its ids, so it is still cut from %s. The suite now also has "
                "%s, which has other ids. Leave derive out to load that one.",
                entry.name,
                trained.name,
            )
        return entry
    # The request may leave open the size or the transition of a tokenizer without a manifest.
    with suppress(NotFoundError):  # A mirror may serve no listing.
        (manifest,) = store.manifests(family.lang)
    if entry := find_entry(manifest, family, query.vocab):
        return entry
    raise NotFoundError(" ".join(_explain_miss(store, manifest, query, wanted)))


def warn_if_retired(store: Store, entry: Entry) -> None:
    if retired := store.manifest(entry.name.lang).retirements.get(str(entry.name)):
        _log.warning("%s was %s.", entry.name, one_line(retired.notice))


def _check_derivable(manifest: Manifest, source: Entry, vocab: int) -> None:
    if deleted := manifest.retirements.get(str(source.name.family.name(vocab))):
        raise NotFoundError(f"{deleted.name} was {deleted.notice}. Earlier tags may have it.")
    # If the sizes were trained in different ways, nothing says which way a cut should match.
    for other in manifest.offered.tokenizers:
        is_sibling = other.name in source.name.family and other.arrival == source.arrival
        if is_sibling and (how := difference(other, source)):
            raise InputError(
                f"No size can be cut from {source.name}: it was trained with {how}, unlike "
                f"{other.name}. Train the size that you need, or `montok retire` the outdated ones."
            )


def _size_for_target(store: Store, manifest: Manifest, query: Query) -> Name:
    family = query.family
    target = find_target(manifest, family, query.target)
    if target is None:
        recorded = (str(each.asked) for each in manifest.offered.targets if each.name in family)
        raise NotFoundError(
            f"{store} has no {family.type} in {family.lang} for the target {query.target}. "
            f"Its targets there are: {', '.join(dict.fromkeys(recorded)) or 'none'}. "
            "Give a vocabulary size, or add the target with `montok train --target-tokens`."
        )
    if retired := manifest.retirements.get(str(target.name)):
        raise NotFoundError(
            f"The size for the target {query.target} was {retired.name}, which was "
            f"{retired.notice}. Load a tokenizer by its name."
        )
    if not target.reached:
        raise NotFoundError(
            f"The target of {target.tokens:,} tokens is out of reach: {target.name}, the largest "
            f"size that was tried, takes {target.count:,}. Ask for a higher target."
        )
    return target.name


def _explain_miss(store: Store, manifest: Manifest, query: Query, wanted: Name) -> Iterator[str]:
    """The sentences of the error for a tokenizer that the suite does not have."""
    family, offered = query.family, manifest.offered.tokenizers
    yield f"{store} has no {query}."
    for skip in manifest.skipped:
        if skip.name in family and skip.name.vocab == wanted.vocab:
            yield f"{skip.name} was skipped: {skip.reason}."
    if manifest.failure:
        yield f"The last build of {manifest.lang} failed: {manifest.failure.rstrip('.')}."
    if note := upgrade_note([manifest]):
        yield note
    larger = [
        entry for entry in offered if entry.name in family and entry.name.vocab > wanted.vocab
    ]
    if query.derive and larger:
        yield "Its larger sizes have no manifest to say how they were made, so no size can be cut."
    can_derive = TYPES[family.type].nests and str(wanted) not in manifest.retirements
    if can_derive and wanted.vocab > len(BYTE_ALPHABET) and not all(map(is_unlisted, larger)):
        yield "derive=True (--derive) cuts that size from a larger one."
    if not manifest.tokenizers:
        from difflib import get_close_matches

        yield f"It has nothing in {manifest.lang}."
        with suppress(NotFoundError):
            others = set(store.served_languages()) - {manifest.lang}
            for lang in get_close_matches(manifest.lang, others, n=1, cutoff=0):
                offered = store.manifests(lang)[0].offered.tokenizers
    nearest = sorted((entry.name for entry in offered), key=lambda name: _distance(name, wanted))
    suggestions = ", ".join(map(str, nearest[:_SUGGESTIONS]))
    yield f"Nearest: {suggestions or 'none'}. `montok list` shows all the names."


def _distance(name: Name, wanted: Name) -> tuple[float, ...]:
    return (
        name.type != wanted.type,
        abs(math.log(name.vocab) - math.log(wanted.vocab)),
        name.scaling != wanted.scaling,
        name.size != wanted.size,
        abs((name.transition or 0) - (wanted.transition or 0)),
    )
