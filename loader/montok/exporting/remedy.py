"""The command that makes a refused tokenizer again, in a form that the runtime has."""

import shlex

from montok.exporting.obstacles import in_tiktoken_table
from montok.exporting.source import ExportSource
from montok.formats import llama_cpp
from montok.formats.extension_record import RECORD_FILE
from montok.suites.folders import read_extension
from montok_manifests.manifest import Entry
from montok_manifests.tokenizer_types import TYPES


def command_for(source: ExportSource, runtime: str) -> str:
    """What is made for llama.cpp suits tiktoken too, if it is byte-level and adds no BOS."""
    words = _training(source.entry, runtime) if source.entry else _extending(source, runtime)
    words = words or ["train", "CORPUS", "--lang", "LANG"]
    return shlex.join(["montok", *words, "--for", llama_cpp.RUNTIME, "--out", "DIR"])


def _training(entry: Entry, runtime: str) -> list[str]:
    name, row = entry.name, TYPES[entry.name.type]
    runs = row.model == "BPE" and (row.byte_level or runtime == llama_cpp.RUNTIME)
    words = ["train", "CORPUS", "--lang", name.lang, "--type", name.type if runs else "bpe"]
    words += ["--vocab", str(name.vocab)]
    return [*words, "--balance", "PARALLEL_FOLDER"] if entry.settings.get("balance") else words


def _extending(source: ExportSource, runtime: str) -> list[str] | None:
    """None unless this is an extension, and one that another split or normaliser would fix."""
    if not (source.folder and (source.folder / RECORD_FILE).is_file()):
        return None
    record, file = read_extension(source.folder), source.file
    nearest = llama_cpp.nearest(file)
    if runtime == llama_cpp.RUNTIME:
        remaining = llama_cpp.lacks(nearest)
    else:
        remaining = next(in_tiktoken_table(nearest), None)
    # The added tokens of `expand` are an obstacle of their own, and `add` makes none.
    if record.method in ("trim", "swap") or (remaining and record.method != "expand"):
        return None
    words = [record.base.label, "--corpus", "CORPUS", "--add", str(len(record.tokens))]
    if record.method == "replace":
        words = ["extend", *words, "--method", "replace"]
    else:
        words = ["adapt" if source.has_weights else "extend", *words]
    needs_split = file.byte_level and not llama_cpp.split_name(file)
    return [*words, "--join-marks"] if needs_split else words
