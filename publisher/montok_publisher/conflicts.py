"""Say how a new tokenizer is at odds with those that a suite already holds."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from montok.files import read_if_present
from montok_manifests.errors import InputError
from montok_manifests.manifest import Entry, Manifest
from montok_publisher.merging import same_bytes

_log = logging.getLogger(__name__)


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
