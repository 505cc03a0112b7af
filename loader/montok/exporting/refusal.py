"""Refuse a tokenizer that a runtime cannot run, and give a command that makes one that it can."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from montok.exporting.source import ExportSource
from montok.formats import llama_cpp
from montok.formats.extension_record import RECORD_FILE, BaseIdentity
from montok.formats.tokenizer_json import TokenizerFile
from montok.formats.transformers_folder import JSON_FILE
from montok.hub.models import MODEL_ID
from montok.runtime.files import read_if_present
from montok.runtime.shell import command_line
from montok.suites.folders import read_extension
from montok_manifests.errors import InputError
from montok_manifests.manifest import Entry
from montok_manifests.tokenizer_types import TYPES

Obstacles = Callable[[TokenizerFile, ExportSource], Iterator[str]]
"""Yields each reason why a file, with the settings of a source, would have other ids."""


def refuse_inexact(source: ExportSource, runtime: str, obstacles: Obstacles) -> None:
    file = source.file
    if reason := next(obstacles(file, source), None):
        words = _extend_command(source, obstacles) or _train_command(source.entry, runtime)
        # A byte-level tokenizer that is made for llama.cpp also suits tiktoken, unless it adds BOS.
        command = command_line(["montok", *words, "--for", llama_cpp.RUNTIME, "--out", "DIR"])
        raise InputError(
            f"{file.label} would have other ids in {runtime}: {reason}. Nothing was written. "
            f"This command makes a tokenizer that runs there: {command}"
        )


def _train_command(entry: Entry | None, runtime: str) -> list[str]:
    """The command that trains a tokenizer, like the suite's `entry` if the runtime allows that."""
    if entry is None:
        return ["train", "CORPUS", "--lang", "LANG"]
    name, row = entry.name, TYPES[entry.name.type]
    runs = row.model == "BPE" and (row.byte_level or runtime == llama_cpp.RUNTIME)
    words = ["train", "CORPUS", "--lang", name.lang, "--type", name.type if runs else "bpe"]
    words += ["--vocab", str(name.vocab)]
    return [*words, "--balance", "PARALLEL_FOLDER"] if entry.settings.get("balance") else words


def _extend_command(source: ExportSource, obstacles: Obstacles) -> list[str] | None:
    """The command that makes an extension again, or None if the new one would be refused too."""
    if not (source.folder and (source.folder / RECORD_FILE).is_file()):
        return None
    record, file = read_extension(source.folder), source.file
    if record.method == "expand":  # The advice is `add`, which makes no added tokens.
        new = {token.id for token in record.tokens}
        kept = [token for token in file.added_tokens if token["id"] not in new]
        file = TokenizerFile(json.loads(file.content) | {"added_tokens": kept})
    join_marks = record.method != "trim" and file.byte_level and not llama_cpp.split_name(file)
    try:  # Do to this tokenizer what `--for` would do to its base.
        remade = llama_cpp.base_for(file, "add", join_marks, source.fixed_pipeline)
    except InputError:
        return None
    if record.method == "swap" or any(obstacles(remade, source)):
        return None
    base = _base_argument(record.base, source.folder)
    if record.method == "trim":
        return ["trim", base, "--corpus", "CORPUS"]
    command = "adapt" if source.has_weights and record.method != "replace" else "extend"
    words = [command, base, "--corpus", "CORPUS", "--add", str(len(record.tokens))]
    words += ["--method", "replace"] if record.method == "replace" else []
    return [*words, "--join-marks"] if join_marks else words


def _base_argument(base: BaseIdentity, extension: Path) -> str:
    """A record holds only the name of a local base, so look for that base beside the extension."""
    if "/" in base.label and MODEL_ID.fullmatch(base.label):
        return base.label
    folder = extension.parent / base.label
    content = read_if_present(folder / JSON_FILE) if folder.is_dir() else None
    found = content and TokenizerFile(content).fingerprint == base.fingerprint
    return str(folder) if found else "BASE"
