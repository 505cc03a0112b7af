"""Check a whole suite again: its files, their hashes and what is derived from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from montok.corpus import Corpus
from montok.corpus.sample import read_sample
from montok.runtime.files import read_if_present
from montok.runtime.progress import Progress, silent
from montok.runtime.workers import Resources, side_by_side
from montok.suites.stores import FolderStore, open_store
from montok_cards.card import CARD_PATH
from montok_cards.index import INDEX_PATH, render_index
from montok_manifests.errors import InputError, ValidationError
from montok_manifests.manifest import Entry, Manifest
from montok_publisher.checkers import check_apart


@dataclass(frozen=True)
class Report:
    tokenizers: int
    faults: list[str]
    """Each names its file. The suite is valid if there are none."""


def validate_suite(
    folder: str | Path, eval: Corpus | None = None, progress: Progress = silent
) -> Report:
    """Check every file again. A suite stores no text, so only `eval` adds to the hard strings."""
    store = open_store(folder)
    manifests, unreadable = [], []
    for lang in store.languages():
        try:
            manifests.append(store.manifest(lang))
        except InputError as error:
            unreadable.append(str(error))
    documents = read_sample(eval).documents if eval else []
    entries = [entry for manifest in manifests for entry in manifest.tokenizers]
    faults: list[str] = []
    check = partial(_entry_faults, store, documents)
    for done, found in enumerate(side_by_side(check, entries, Resources().checkers()), 1):
        progress("Validating", done, len(entries))
        faults += found
    # With a manifest unread, its files and rows would all look like strays.
    return Report(len(entries), [*faults, *(unreadable or _suite_faults(store, manifests))])


def _entry_faults(store: FolderStore, documents: Sequence[str], entry: Entry) -> list[str]:
    try:
        content, *others = [store.read(file) for file in entry.files]
    except ValidationError as error:
        return [str(error)]
    verdict = check_apart(
        content,
        entry.name,
        entry.settings.get("normalize", ""),
        documents,
        model=others[0] if others else None,
        byte_fallback=entry.settings.get("byte_fallback", True),
    )
    return [f"{store.folder / entry.files[0].path} fails {fault}" for fault in verdict.faults]


def _suite_faults(store: FolderStore, manifests: list[Manifest]) -> Iterator[str]:
    index, card = store.folder / INDEX_PATH, store.folder / CARD_PATH
    # Line by line: git may check the index out with other line endings.
    if (read_if_present(index) or b"").splitlines() != render_index(manifests).splitlines():
        yield f"{index} does not match the manifests. `montok card` writes it again."
    if not card.is_file():
        yield f"{card} is missing. `montok card` writes it again."
    listed = {f.path for m in manifests for entry in m.tokenizers for f in entry.files}
    for path in sorted(store.folder.glob("*_tokenizers/**/[!.]*")):
        is_tokenizer = path.suffix in (".json", ".model")
        if is_tokenizer and path.relative_to(store.folder).as_posix() not in listed:
            yield f"{path} is in no manifest. Train it again, or move it out of the suite."
