"""Check a whole suite again: its tokenizers, their hashes, the index and the card."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from montok.corpus import CorpusSpec
from montok.corpus.sample import in_language, read_sample
from montok.runtime.progress import Progress, silent
from montok.runtime.workers import Resources, side_by_side
from montok.suites.stores import FolderStore, HubStore, Store, is_on_hub, open_published, open_store
from montok_cards.front_matter import split_card
from montok_cards.index import INDEX_PATH, index_matches
from montok_cards.suite_card import CARD_PATH, LAYOUT, derived_files, own_notes
from montok_manifests.errors import AccessError, InputError, NotFoundError, ValidationError
from montok_manifests.manifest import Entry, Manifest, upgrade_note
from montok_publisher.validation.tokenizer import check_tokenizer

_log = logging.getLogger(__name__)

_REPUBLISH = "Publishing the suite again restores it."


@dataclass(frozen=True)
class ValidationReport:
    tokenizers: int
    faults: list[str]
    """Each fault names its file. The suite is valid if there are none."""


def validate_suite(
    folder: str | Path,
    eval: CorpusSpec | None = None,
    progress: Progress = silent,
    *,
    revision: str | None = None,
    full: bool = False,
) -> ValidationReport:
    """Check every tokenizer of a suite again, as `montok validate` does.

    A suite stores no text, so round trips are tested on edge-case strings and on `eval`, if given.
    From a folder of parallel text, each language reads its own files.

    `folder` may be ORG/NAME, a suite on the Hub at `revision`. Its files are checked against the
    hashes that the Hub lists, and are downloaded only with `full` or `eval`.
    """
    store = _published(str(folder), revision) if is_on_hub(folder) else open_store(folder, revision)
    manifests, unreadable = [], []
    for lang in store.languages():
        try:
            manifests.append(store.manifest(lang))
        except InputError as error:
            unreadable.append(str(error))
    if note := upgrade_note(manifests):
        _log.warning("%s The index and the card were not checked.", note)
    read = cache(lambda corpus: read_sample(corpus).documents)
    entries = [entry for manifest in manifests for entry in manifest.tokenizers]
    langs = dict.fromkeys(entry.name.lang for entry in entries)
    documents = {lang: () if eval is None else read(in_language(eval, lang)) for lang in langs}
    faults: list[str] = []

    def check(entry: Entry) -> list[str]:
        if isinstance(store, HubStore):
            listed = list(_listing_faults(store, entry))
            if listed or not (full or eval):
                return listed
        return entry_faults(store, entry, documents[entry.name.lang])

    for done, found in enumerate(side_by_side(check, entries, Resources().checkers()), 1):
        progress("Validating", done, len(entries))
        faults += found
    if unreadable or note:  # The files and index rows of unread entries would look like faults.
        faults += unreadable
    else:
        faults += _suite_faults(store, manifests)
    return ValidationReport(len(entries), faults)


def entry_faults(store: Store, entry: Entry, documents: Sequence[str] = ()) -> list[str]:
    """What is wrong with one tokenizer of a suite."""
    try:
        contents = {file.path: store.read(file) for file in entry.files}
    except ValidationError as error:
        return [str(error)]
    results = check_tokenizer(
        contents[entry.files[0].path],
        entry.name,
        entry.settings.get("normalize", ""),
        documents,
        model=next((c for path, c in contents.items() if path.endswith(".model")), None),
        byte_fallback=entry.settings.get("byte_fallback", True),
    )
    return [f"{store}/{entry.files[0].path} fails {fault}" for fault in results.faults]


def _published(address: str, revision: str | None) -> HubStore:
    """The suite as the Hub has it now, and never an older cached commit."""
    try:
        store = open_published(address, revision)
    except NotFoundError as error:  # The address may be a mistyped path.
        raise type(error)(f"{address} is not a folder. {error}") from None
    if not store.languages():
        raise NotFoundError(f"{store} has no manifests to check it against. Check the name.")
    return store


def _listing_faults(store: HubStore, entry: Entry) -> Iterator[str]:
    for file in entry.files:
        blob = store.snapshot.files().get(file.path)
        if blob is None:
            yield f"{store}/{file.path} is missing. {_REPUBLISH}"
        elif blob.is_masked:
            raise AccessError(f"{store} is gated, and hides its hashes. Run `hf auth login`.")
        elif blob.size != file.bytes or (blob.lfs and blob.digest != file.sha256):
            yield (
                f"{store}/{file.path} does not have the SHA-256 in its manifest. "
                "Publishing the suite with --overwrite restores it."
            )
        elif not blob.lfs:  # The Hub lists only git's hash, so the file must be downloaded.
            try:
                store.read(file)
            except ValidationError as error:
                yield str(error)


def _suite_faults(store: Store, manifests: list[Manifest]) -> Iterator[str]:
    """What is wrong with the files that no manifest lists."""
    remedy = _REPUBLISH if isinstance(store, HubStore) else "`montok card` writes it again."
    index, card = (store.content(path) or b"" for path in (INDEX_PATH, CARD_PATH))
    if not index_matches(index, manifests):
        yield f"{store}/{INDEX_PATH} does not match the manifests. {remedy}"
    if not card.strip():
        yield f"{store}/{CARD_PATH} is missing. {remedy}"
    elif isinstance(store, HubStore):
        for path in _outdated_card_files(store, manifests, card):
            yield f"{store}/{path} does not match the manifests. {remedy}"
    if isinstance(store, FolderStore):
        listed = {store.folder / file.path for manifest in manifests for file in manifest.files}
        for file in sorted(store.folder.glob("*_tokenizers/**/[!.]*")):
            if file.suffix in (".json", ".model") and file not in listed:
                yield f"{file} is in no manifest. Train it again, or move it out of the suite."


def _outdated_card_files(store: HubStore, manifests: list[Manifest], card: bytes) -> Iterator[str]:
    if (notes := own_notes(card)) is None or LAYOUT.encode() not in card:
        _log.warning("This montok did not write the card of %s, and cannot check it.", store)
        return
    current, listing = derived_files(manifests, notes, str(store), card), store.snapshot.files()
    # The Hub's editor reformats the front matter, so compare it after parsing.
    if split_card(current.pop(CARD_PATH)) != split_card(card):
        yield CARD_PATH
    for plot in sorted(current.keys() - {INDEX_PATH}):
        if plot not in listing or not listing[plot].holds(current[plot]):
            yield plot
