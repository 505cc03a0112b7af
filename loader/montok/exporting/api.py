"""`montok.export` and `montok.load_tiktoken`."""

import logging
import os
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unicodedata import is_normalized

from montok.corpus import CorpusSpec, Reading, as_corpus
from montok.exporting import gguf
from montok.exporting.comparison import Encode, bytes_lacking, edge_cases, first_difference
from montok.exporting.source import ExportSource
from montok.formats.transformers_folder import GENERATION_FILE
from montok.opening.lookup import TokenizerSpec, open_tokenizer
from montok.runtime.extras import needs_extra
from montok.runtime.files import check_writable, staged
from montok.runtime.progress import Progress, labelled, silent
from montok.suites.catalog import Query
from montok.suites.stores import Repo
from montok_manifests.errors import InputError, ValidationError
from montok_manifests.names import Name

if TYPE_CHECKING:
    from tiktoken import Encoding

_log = logging.getLogger(__name__)

RUNTIMES = {"gguf": "llama.cpp", "tiktoken": "tiktoken", "tokenizers-1": "tokenizers"}
"""The program that reads each format."""


@dataclass(frozen=True)
class Exported:
    files: list[Path]
    runtime: str
    compared: int
    """How many texts had the same ids in the runtime. 0 for an unchecked export."""


def export(
    source: TokenizerSpec,
    out: str | os.PathLike[str],
    to: str = "gguf",
    *,
    corpus: CorpusSpec | None = None,
    llama_cpp: str | os.PathLike[str] | None = None,
    unchecked: bool = False,
    overwrite: bool = False,
    repo: Repo | None = None,
    revision: str | None = None,
    progress: Progress = silent,
) -> Exported:
    """Write a tokenizer for another runtime, and keep the file only if it gives the same ids.

    >>> export("bpe_hin_deva_32768_300mb_unscaled", "vocab.gguf", repo="suite")

    The ids are compared in the real runtime, on edge cases and on `corpus`, unless `unchecked` is
    set. If `llama_cpp` names a clone of llama.cpp, the GGUF file also gets the model's weights.
    """
    if (to := to.lower()) not in RUNTIMES:
        raise InputError(f"{to!r} is not a format. Choose {', '.join(RUNTIMES)}.")
    if llama_cpp is not None and to != "gguf":
        raise InputError("--llama-cpp converts a model's weights, which only --to gguf can hold.")
    if unchecked and corpus is not None:
        raise InputError("--corpus gives text for the check that --unchecked skips. Give only one.")
    converter = None if llama_cpp is None else gguf.find_converter(llama_cpp)
    comparing = labelled(progress, "Comparing")
    reading = None if corpus is None else Reading(as_corpus(corpus), progress=comparing)
    opened = ExportSource(open_tokenizer(source, repo, revision, [GENERATION_FILE]))
    files, runtime = _destinations(os.fspath(out), to, overwrite, opened), RUNTIMES[to]
    with staged(files[0].parent, last=[files[0].name]) as staging:
        path = staging / files[0].name
        if to == "gguf":
            encode = gguf.write(opened, path, converter, unchecked, progress)
        elif to == "tiktoken":
            from montok.exporting import tiktoken

            encode = tiktoken.write(opened, path)
        else:
            with needs_extra("train"):
                from montok.exporting import byte_split

            encode = byte_split.write(opened.file, path)
        progress("Comparing")
        compared = 0 if unchecked else _compare(opened, encode, reading, runtime)
    if lacking := bytes_lacking(opened.file):
        _log.warning(
            f"{opened.file.label} has no token for {len(lacking)} bytes, such as "
            f"0x{lacking[0]:02X}, and drops them. On text with those bytes, {runtime} may give "
            "other ids or fail."
        )
    return Exported(files, runtime, compared)


def load_tiktoken(
    type: str | Name, lang: str | None = None, vocab: int | None = None, **options: Any
) -> "Encoding":
    """Load a tokenizer as a `tiktoken.Encoding` with the same ids. The arguments are `load`'s."""
    from montok.exporting.tiktoken import ExactEncoding

    query = Query(type, lang, vocab, **options)
    return ExactEncoding(query.read()[0], str(query))


def _destinations(out: str, to: str, overwrite: bool, source: ExportSource) -> list[Path]:
    path = os.path.expanduser(out)
    paths = [Path(path), Path(f"{path}.json")] if to == "tiktoken" else [Path(path)]
    if not os.path.basename(path) or any(map(os.path.isdir, paths)):  # noqa: PTH119 (a last slash)
        raise InputError(f"{out!r} does not name a file. Give one with --out, such as vocab.{to}.")
    if own := next(filter(source.owns, paths), None):
        raise InputError(f"Writing {own} would change the source itself. Choose another --out.")
    if not overwrite and (present := next(filter(os.path.lexists, paths), None)):
        raise InputError(f"{present} exists already. Choose another --out, or pass --overwrite.")
    check_writable(paths[0].parent)
    return paths


def _compare(source: ExportSource, encode: Encode, corpus: Reading | None, runtime: str) -> int:
    """Return the number of texts compared. Raise if the runtime gives other ids for one."""
    texts = edge_cases(source.file)
    if source.keeps_nfc:
        texts = [text for text in texts if is_normalized("NFC", text)]
    documents = (text.decode() for batch in corpus or () for text in batch.documents)
    if found := first_difference(source.file, encode, chain(texts, documents)):
        advice = f"A newer {runtime} may know more characters; otherwise please report this"
        if source.keeps_nfc and not is_normalized("NFC", found.text):
            advice = f"This {runtime} does not apply NFC, so normalise your text to NFC first"
        raise ValidationError(
            f"{source.file.label} has other ids in {runtime}: {found}. Nothing was written. "
            f"{advice}."
        )
    return len(texts) + (corpus.digest.documents if corpus else 0)
