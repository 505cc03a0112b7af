"""Check a whole suite again: its files, their hashes and what is derived from them."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from montok.corpus import CorpusSpec
from montok.corpus.sample import in_language, read_sample
from montok.runtime.files import read_if_present
from montok.runtime.progress import Progress, silent
from montok.runtime.workers import Resources, side_by_side
from montok.suites.stores import FolderStore, open_store
from montok_cards.card import CARD_PATH
from montok_cards.index import INDEX_PATH, index_matches
from montok_manifests.errors import InputError, ValidationError
from montok_manifests.manifest import Entry, Manifest, Unknown, upgrade_note
from montok_publisher.steps.checks import check_apart

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ValidationReport:
    tokenizers: int
    faults: list[str]
    """Each names its file. The suite is valid if there are none."""


def validate_suite(
    folder: str | Path, eval: CorpusSpec | None = None, progress: Progress = silent
) -> ValidationReport:
    """Check every file again. A suite stores no text, so only `eval` adds to the edge-case strings.

    Of a folder of parallel text, each language takes its own files.
    """
    store = open_store(folder)
    manifests, unreadable = [], []
    for lang in store.languages():
        try:
            manifests.append(store.manifest(lang))
        except InputError as error:
            unreadable.append(str(error))
    if note := upgrade_note(manifests):
        _log.warning("%s", note)
    read = cache(lambda corpus: read_sample(corpus).documents)
    scored = [m.lang for m in manifests if m.tokenizers]
    documents = {} if eval is None else {lang: read(in_language(eval, lang)) for lang in scored}
    entries = [entry for manifest in manifests for entry in manifest.all_tokenizers]
    faults: list[str] = []

    def check(entry: Entry | Unknown) -> list[str]:
        own = documents.get(entry.name.lang, ()) if isinstance(entry, Entry) else ()
        return entry_faults(store, entry, own)

    for done, found in enumerate(side_by_side(check, entries, Resources().checkers()), 1):
        progress("Validating", done, len(entries))
        faults += found
    # With a manifest unread, its files and rows would all look like strays.
    faults += unreadable or _suite_faults(store, manifests)
    return ValidationReport(len(entries), faults)


def entry_faults(
    store: FolderStore, entry: Entry | Unknown, documents: Sequence[str] = ()
) -> list[str]:
    """What is wrong with one tokenizer of a suite."""
    try:
        contents = {file.path: store.read(file) for file in entry.files}
    except ValidationError as error:
        return [str(error)]
    if isinstance(entry, Unknown):  # Its hashes are all that this release can check.
        return []
    results = check_apart(
        contents[entry.files[0].path],
        entry.name,
        entry.settings.get("normalize", ""),
        documents,
        model=next((c for path, c in contents.items() if path.endswith(".model")), None),
        byte_fallback=entry.settings.get("byte_fallback", True),
    )
    return [f"{store.folder / entry.files[0].path} fails {fault}" for fault in results.faults]


def _suite_faults(store: FolderStore, manifests: list[Manifest]) -> Iterator[str]:
    index, card = store.folder / INDEX_PATH, store.folder / CARD_PATH
    if not index_matches(read_if_present(index) or b"", manifests):
        yield f"{index} does not match the manifests. `montok card` writes it again."
    if not card.is_file():
        yield f"{card} is missing. `montok card` writes it again."
    listed = {file.path for manifest in manifests for file in manifest.files}
    for path in sorted(store.folder.glob("*_tokenizers/**/[!.]*")):
        is_tokenizer = path.suffix in (".json", ".model")
        if is_tokenizer and path.relative_to(store.folder).as_posix() not in listed:
            yield f"{path} is in no manifest. Train it again, or move it out of the suite."
