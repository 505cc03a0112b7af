"""Change a suite on disk: all of a change or none of it, and one writer at a time."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from montok.runtime.files import (
    STAGING_PREFIX,
    cannot_write,
    created_on_trial,
    read_if_present,
    write_together,
)
from montok.suites.stores import FolderStore, open_store
from montok_cards.card import CARD_PATH, derived_files, own_notes
from montok_cards.index import INDEX_PATH
from montok_cards.plots import PLOT_PATHS
from montok_manifests.changes import merged, rebuilt, refuse_moved_targets, same_bytes
from montok_manifests.errors import InputError
from montok_manifests.manifest import Entry, Manifest, format_manifest

LOCK_PATH = ".montok.lock"

_log = logging.getLogger(__name__)


def check_destination(folder: Path) -> None:
    """Refuse a folder where writing would destroy something, before the work is done."""
    _notes(folder)
    is_suite = FolderStore(folder).manifests() or (folder / CARD_PATH).exists()
    if not is_suite and (folder / INDEX_PATH).exists():
        raise InputError(_not_ours(folder / INDEX_PATH))


def add_to_suite(
    folder: Path, new: Manifest, files: Mapping[str, bytes], overwrite: bool = False
) -> None:
    """Add validated tokenizers, and their `files` by path."""
    with _locked(folder):
        old = FolderStore(folder).manifest(new.lang)
        known = {entry.name: entry for entry in old.tokenizers}
        if not overwrite:
            for entry in new.tokenizers:
                refuse_to_replace(folder, entry, known.get(entry.name), files)
            refuse_moved_targets(old, new, folder)
        manifest = merged(old, new)
        _save(folder, old, manifest, files, _derived_with(folder, manifest))
    for entry in new.tokenizers:
        warn_of_unlike_sizes(manifest, entry)


def rebuild_in_suite(folder: Path, new: Manifest, files: Mapping[str, bytes]) -> None:
    """Add tokenizers in place of any that they outdate. Index and card wait for `conclude`."""
    with _locked(folder):
        old = FolderStore(folder).manifest(new.lang)
        listed = {file.path for entry in old.tokenizers for file in entry.files}
        for path in sorted(files.keys() - listed):
            if read_if_present(folder / path) not in (None, files[path]):
                raise InputError(
                    f"{folder / path} is in no manifest, and would be lost. "
                    "Move it, or choose another --out."
                )
        _save(folder, old, rebuilt(old, new), files, {})


def conclude(folder: Path, ending: Manifest) -> None:
    """Record a language's `failure` or `recipe`, and bring the index and the card up to date."""
    with _locked(folder):
        old = FolderStore(folder).manifest(ending.lang)
        manifest = merged(old, ending)
        _save(folder, old, manifest, {}, _derived_with(folder, manifest))


def refresh_card(folder: str | Path) -> None:
    """Write the index and the card again from the manifests."""
    store = open_store(folder)
    with _locked(store.folder):
        write_together(store.folder, derived_files(store.manifests(), _notes(store.folder)))


def _save(
    folder: Path,
    old: Manifest,
    new: Manifest,
    files: Mapping[str, bytes],
    derived: Mapping[str, bytes],
) -> None:
    """Write what differs. In this order, a manifest never points at a file that is yet to come."""
    wanted = {**files, new.path: format_manifest(new), **derived}
    changed = {path: c for path, c in wanted.items() if read_if_present(folder / path) != c}
    old_paths, new_paths = ({f.path for e in m.tokenizers for f in e.files} for m in (old, new))
    plots = set(PLOT_PATHS if derived else ())
    if changed:
        write_together(folder, changed, remove=sorted(old_paths - new_paths | plots - set(derived)))


def _derived_with(folder: Path, new: Manifest) -> dict[str, bytes]:
    """The plots, the index and the card, once `new` is its language's manifest."""
    by_lang = {manifest.lang: manifest for manifest in (*FolderStore(folder).manifests(), new)}
    return derived_files([by_lang[lang] for lang in sorted(by_lang)], _notes(folder))


def _notes(folder: Path) -> bytes:
    card = read_if_present(folder / CARD_PATH)
    notes = own_notes(card) if card else b""
    if notes is None:
        raise InputError(_not_ours(folder / CARD_PATH))
    return notes


def _not_ours(path: Path) -> str:
    return f"{path} was not written by montok, and would be lost. Move it, or choose another --out."


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(created_on_trial(folder))
            stack.enter_context(FileLock(folder / LOCK_PATH))
        except OSError as error:
            raise cannot_write(folder, error) from None
        # With the lock held, these can only be left over from a run that was killed.
        for leftover in folder.glob(f"{STAGING_PREFIX}*"):
            shutil.rmtree(leftover, ignore_errors=True)
        try:
            yield
        finally:
            # A waiter sees that its file is gone and starts again. Windows removes it by itself.
            with suppress(OSError):
                (folder / LOCK_PATH).unlink()


def refuse_to_replace(
    folder: Path, entry: Entry, known: Entry | None, files: Mapping[str, bytes]
) -> None:
    for file in entry.files:
        on_disk = read_if_present(folder / file.path)
        if (known and not same_bytes(known, entry)) or on_disk not in (None, files[file.path]):
            raise InputError(
                f"{folder / file.path} exists with {_difference(known, entry)}, and models may "
                "depend on its ids. Nothing was written. Choose another --out, or pass --overwrite."
            )


def _difference(old: Entry | None, new: Entry) -> str:
    if old is None or same_bytes(old, new):
        return "contents that no manifest describes"
    if settings := _changed_settings(old, new):
        return f"other settings ({settings})"
    if old.corpus.sha256 != new.corpus.sha256:
        return "other training text"
    return "another share of the text held out (with --eval, none is)"


def _changed_settings(old: Entry, new: Entry) -> str:
    return ", ".join(key for key, value in new.settings.items() if old.settings.get(key) != value)


def warn_of_unlike_sizes(manifest: Manifest, new: Entry) -> None:
    """Sizes of one name are expected to nest, and `derive` cuts from whichever is next."""
    for old in manifest.tokenizers:
        alike_in_name = replace(old.name, vocab=new.name.vocab) == new.name
        if alike_in_name and (settings := _changed_settings(old, new)):
            _log.warning("%s has other settings than %s: %s.", new.name, old.name, settings)
            return
