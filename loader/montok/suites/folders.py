"""Read a tokenizer's folder from disk, and write a new tokenizer in place of an old one."""

import glob
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from montok.formats.extension_record import RECORD_FILE, Extension, parse_extension
from montok.formats.tokenizer_json import parse_tokenizer
from montok.formats.transformers_folder import (
    JSON_FILE,
    SENTENCEPIECE_FILE,
    SETTINGS_FILES,
    TOKENIZER_FILES,
    Settings,
    default_companions,
    parse_settings,
    superseded,
)
from montok.runtime.files import parse_json, read_if_present, write_together
from montok.suites.catalog import Query
from montok.suites.stores import Store
from montok_manifests.errors import InputError
from montok_manifests.manifest import Entry


def files_in(folder: Path, patterns: Sequence[str] = TOKENIZER_FILES) -> list[str]:
    """The names that match, in the order of the patterns. The folder may be missing."""
    found = (name for pattern in patterns for name in sorted(glob.glob(pattern, root_dir=folder)))
    return list(dict.fromkeys(Path(name).as_posix() for name in found))


def real_paths_in(folder: Path) -> frozenset[str]:
    """The paths of the folder's tokenizer files, with links and relative parts resolved."""
    return frozenset(os.path.realpath(folder / name) for name in files_in(folder))


def read_files(folder: Path, patterns: Sequence[str]) -> dict[str, bytes]:
    """The content of each matching file, by name. JSON is checked, and converted to UTF-8."""
    files = {}
    for name in files_in(folder, patterns):
        if (content := read_if_present(folder / name)) is None:
            continue
        if name.endswith(".json"):
            parse_json(content, folder / name)
            content = content.decode(json.detect_encoding(content), "replace").encode()
        files[name] = content
    return files


def read_settings(folder: Path | None, pretrained: Any = None) -> Settings:
    """The settings of a folder, or of a transformers tokenizer in memory, or empty settings."""
    if pretrained is not None:
        with tempfile.TemporaryDirectory() as saved:
            pretrained.save_pretrained(saved)
            return read_settings(Path(saved))
    return parse_settings(read_files(folder, SETTINGS_FILES), str(folder)) if folder else Settings()


def read_extension(folder: str | os.PathLike[str]) -> Extension:
    """Read the record in a folder that `montok extend` wrote."""
    path = Path(os.path.expanduser(folder), RECORD_FILE)
    content = read_if_present(path)
    if content is None:
        raise InputError(f"{path} does not exist. Give a folder that `montok extend` wrote.")
    return parse_extension(content, str(path))


def pretrained_files(
    store: Store, query: Query, max_length: int | None
) -> tuple[dict[str, bytes], Entry]:
    """A suite's tokenizer as a folder, with the `.model` of a SentencePiece type, and its entry."""
    content, entry = query.read_from(store)
    tokenizer = parse_tokenizer(content, str(entry.name))
    files = {JSON_FILE: content, **default_companions(tokenizer, max_length, entry.settings)}
    for file in entry.files:
        if file.path.endswith(".model"):
            files[SENTENCEPIECE_FILE] = store.read(file)
    return files, entry


def refuse_other_tokenizer(folder: Path, own: Mapping[str, bytes] | None = None) -> None:
    """Refuse a folder that holds a tokenizer's files, unless they equal the files in `own`."""
    present = files_in(folder)
    if own is not None:
        changed = [n for n in own if read_if_present(folder / n) not in (None, own[n])]
        present = changed + superseded(present, own)
    if present:
        raise InputError(
            f"{folder / present[0]} exists already, and belongs to another tokenizer. "
            "Choose another --out, or pass --overwrite."
        )


def write_tokenizer(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write a tokenizer's files, and delete those of the tokenizer that was there before."""
    write_together(folder, files, remove=superseded(files_in(folder), files))
