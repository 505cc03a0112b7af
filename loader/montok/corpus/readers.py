"""File formats: a binary stream in, numbered texts out."""

import json
import logging
import re
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import PurePath
from typing import IO

from montok.corpus.compression import DECOMPRESSORS, decompress
from montok.corpus.fields import find_field, text_of
from montok.corpus.lines import Rows, decoded_lines, read_lines
from montok.corpus.spec import Corpus
from montok.corpus.tables import read_table
from montok.runtime.extras import needs_extra
from montok.runtime.files import refuse_placeholder
from montok_manifests.errors import InputError

_log = logging.getLogger(__name__)

_CONTAINERS = {
    *(".7z", ".rar", ".tar", ".tgz", ".zip", ".arrow", ".feather"),
    *(".doc", ".docx", ".epub", ".odt", ".pdf", ".rtf", ".numbers", ".ods", ".xls", ".xlsx"),
}
_FLORES_SUFFIXES = (".dev", ".devtest")


def read_rows(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    """Read the file called `name`, in the format that its suffixes give."""
    suffix, compression = _suffixes(name)
    if suffix in _CONTAINERS:
        raise InputError(
            f"{name} is a {suffix} file, which montok does not read. Unpack it, or save it as "
            "text, JSON Lines, CSV, TSV or Parquet."
        )
    if suffix and suffix not in (*_READERS, *_FLORES_SUFFIXES):
        _log.warning("Reading %s as plain text, with a document a line.", name)
    if compression:
        stream = decompress(stream, compression)
    return _READERS.get(suffix, read_lines)(stream, name, corpus)


def check_start(name: str, start: bytes) -> None:
    """Any text passes for plain text, so a file that is something else would go unnoticed."""
    refuse_placeholder(name, start)
    is_plain = _READERS.get(_suffixes(name)[0], read_lines) is read_lines
    if is_plain and re.match(rb'\{ ?"\w+" ?:', start):
        _log.warning("%s looks like JSON Lines, which needs the suffix .jsonl to be parsed.", name)


def is_corpus_file(name: str) -> bool:
    """Whether a folder's file is part of the corpus, as its README and licence are not."""
    suffix, compression = _suffixes(name)
    if PurePath(name).stem.lower() in ("readme", "license", "licence"):
        return False
    return suffix in _READERS or (not suffix and bool(compression))


def row_word(name: str) -> str:
    return "row" if _suffixes(name)[0] == ".parquet" else "line"


def _suffixes(name: str) -> tuple[str, str]:
    path = PurePath(name.lower())
    if path.suffix in DECOMPRESSORS:
        return PurePath(path.stem).suffix, path.suffix
    return path.suffix, ""


def _json_lines(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    advice = f'Every line must be one JSON object, such as {{"{corpus.text_field}": "..."}}.'
    for number, line in decoded_lines(stream, name, corpus):
        if not line.strip():
            continue
        place = f"{name}, line {number}"
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            raise InputError(f"{place} is not valid JSON ({reason}). {advice}") from None
        if not isinstance(record, dict):
            raise InputError(f"{place} is not a JSON object. {advice}")
        yield number, text_of(record, corpus.text_field, place)


def _parquet(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    with needs_extra("train"):
        import pyarrow.parquet

    # With a buffer, a row group is read as it is needed, and not whole.
    file = pyarrow.parquet.ParquetFile(
        stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
    )
    field = find_field(file.schema_arrow.names, corpus.text_field, name)
    batches = file.iter_batches(batch_size=1024, columns=[field], use_threads=False)
    for number, record in enumerate(chain.from_iterable(b.to_pylist() for b in batches), 1):
        yield number, text_of(record, field, f"{name}, row {number}")


_READERS: dict[str, Callable[[IO[bytes], str, Corpus], Rows]] = {
    ".txt": read_lines,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".jl": _json_lines,
    ".json": _json_lines,
    ".csv": partial(read_table, ","),
    ".tsv": partial(read_table, "\t"),
    ".parquet": _parquet,
}
SUFFIXES = tuple(_READERS)
