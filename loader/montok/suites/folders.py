"""A tokenizer's folder on disk: reading it, and putting a new tokenizer in the place of an old."""

import glob
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from montok.formats.extension_record import RECORD_FILE, Extension, parse_extension
from montok.formats.transformers_folder import (
    SETTINGS_FILES,
    TOKENIZER_FILES,
    Settings,
    parse_settings,
    superseded,
)
from montok.runtime.files import parse_json, read_if_present, undo_killed_writes, write_together
from montok_manifests.errors import InputError


def files_in(folder: Path, patterns: Sequence[str] = TOKENIZER_FILES) -> list[str]:
    """The names that match, in the order of the patterns. A folder that is missing has none."""
    found = (name for pattern in patterns for name in sorted(glob.glob(pattern, root_dir=folder)))
    return list(dict.fromkeys(Path(name).as_posix() for name in found))


def real_paths_in(folder: Path) -> frozenset[str]:
    """Those of its tokenizer's files, whichever links or relative paths lead to them."""
    return frozenset(os.path.realpath(folder / name) for name in files_in(folder))


def read_files(folder: Path, patterns: Sequence[str]) -> dict[str, bytes]:
    """By name. JSON is checked, and put in the one encoding that every library can read."""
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
    """Those of a folder, or of a transformers tokenizer in memory. With neither there are none."""
    if pretrained is not None:
        with tempfile.TemporaryDirectory() as saved:
            pretrained.save_pretrained(saved)
            return read_settings(Path(saved))
    return parse_settings(read_files(folder, SETTINGS_FILES), str(folder)) if folder else Settings()


def read_extension(folder: str | os.PathLike[str]) -> Extension:
    """The record in a folder that `montok extend` wrote."""
    path = Path(os.path.expanduser(folder), RECORD_FILE)
    content = read_if_present(path)
    if content is None:
        raise InputError(f"{path} does not exist. Give a folder that `montok extend` wrote.")
    return parse_extension(content, str(path))


def refuse_other_tokenizer(folder: Path, own: Mapping[str, bytes] | None = None) -> None:
    """Refuse a folder with any file of a tokenizer, unless that is just what `own` would write."""
    undo_killed_writes(folder)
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
    """Write a tokenizer's files, and leave nothing of the tokenizer that was there before."""
    write_together(folder, files, remove=superseded(files_in(folder), files))
