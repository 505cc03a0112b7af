"""File formats: a binary stream in, numbered texts out. A new one is a row of `_READERS`."""

import codecs
import io
import logging
import re
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import IO

from montok.corpus import tables
from montok.corpus.compression import DECOMPRESSORS, decompress
from montok.corpus.spec import MAX_DOCUMENT_BYTES, Corpus, Rows
from montok.runtime.files import refuse_placeholder
from montok_manifests.errors import InputError

_log = logging.getLogger(__name__)

_Reader = Callable[[IO[bytes], str, Corpus], Rows]

_CONTAINERS = {
    *(".7z", ".rar", ".tar", ".tgz", ".zip", ".arrow", ".feather"),
    *(".doc", ".docx", ".epub", ".odt", ".pdf", ".rtf", ".numbers", ".ods", ".xls", ".xlsx"),
}
_FLORES_SUFFIXES = (".dev", ".devtest")
_BLOCK = 1 << 16

# An undecodable byte becomes a lone surrogate, which is invalid in UTF-8. So the error comes at
# the document that holds it, with its line, and not from read-ahead beyond the byte budget.
codecs.register_error("montok", lambda error: ("\udcff", error.end))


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
    return _READERS.get(suffix, _read_text)(stream, name, corpus)


def check_start(name: str, start: bytes) -> None:
    """Any text passes for plain text, so a file that is something else would go unnoticed."""
    refuse_placeholder(name, start)
    is_plain = _READERS.get(_suffixes(name)[0], _read_text) is _read_text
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


def too_long(place: str) -> InputError:
    return InputError(
        f"{place} is longer than {MAX_DOCUMENT_BYTES // 10**6} MB, the limit for one document. "
        "Break it into lines."
    )


def undecodable(place: str, corpus: Corpus) -> InputError:
    return InputError(
        f"{place} is not valid {corpus.encoding} text. If the file has another encoding, name it "
        "with --encoding (such as utf-16, utf-16-le or cp1252). If it is compressed, give it the "
        "suffix that says so. Otherwise fix or remove that document."
    )


def _suffixes(name: str) -> tuple[str, str]:
    path = PurePath(name.lower())
    if path.suffix in DECOMPRESSORS:
        return PurePath(path.stem).suffix, path.suffix
    return path.suffix, ""


def _read_text(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    lines = _read_lines(stream, name, corpus)
    return lines if corpus.documents == "lines" else _joined(lines, name, corpus.documents)


def _joined(lines: Rows, name: str, documents: str) -> Rows:
    """Paragraphs or a whole file, each with the number of its first line."""
    first, text = 0, bytearray()
    for number, line in lines:
        if line.strip() or (text and documents == "files"):
            first = first if text else number
            text += line + b"\n"
            if len(text) > MAX_DOCUMENT_BYTES:
                raise too_long(f"{name}, line {first}")
        elif text:
            yield first, bytes(text.rstrip(b"\n"))
            text.clear()
    yield first, bytes(text.rstrip(b"\n"))


def _read_lines(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    """Bytes in any encoding to lines of UTF-8, without their endings."""
    # Latin-1 carries UTF-8 through as it is, at a fraction of the cost of decoding and encoding it.
    is_utf8 = codecs.lookup(corpus.encoding).name == "utf-8"
    theirs, ours = ("latin-1", "latin-1") if is_utf8 else (corpus.encoding, "utf-8")
    number = 1
    with io.TextIOWrapper(stream, theirs, errors="montok") as text:
        # The limit keeps a file without line breaks from being read to its end.
        while block := text.read(_BLOCK) + text.readline(MAX_DOCUMENT_BYTES):
            lines = block.removesuffix("\n").encode(ours, "surrogatepass").split(b"\n")
            if len(lines[-1]) >= MAX_DOCUMENT_BYTES:
                raise too_long(f"{name}, line {number + len(lines) - 1}")
            if number == 1:
                _refuse_binary(block, name, corpus)
                lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
            yield from enumerate(lines, number)
            number += len(lines)


def _refuse_binary(start: str, name: str, corpus: Corpus) -> None:
    """UTF-16 in Latin, Cyrillic or Thai script is valid UTF-8 too. Text may have a stray NUL."""
    if start.count("\0") > max(2, len(start) // 200):
        raise InputError(
            f"{name} is full of NUL bytes, so it is not {corpus.encoding} text. If it has another "
            "encoding, name it with --encoding (such as utf-16 or utf-16-le). If it is compressed "
            "or a spreadsheet, save its text. Otherwise remove them."
        )


def _by_lines(parse: Callable[[tables.Lines, str, Corpus], Rows]) -> _Reader:
    return lambda stream, name, corpus: parse(_decoded_lines(stream, name, corpus), name, corpus)


def _decoded_lines(stream: IO[bytes], name: str, corpus: Corpus) -> tables.Lines:
    """For structured formats, where a BOM before a line is left from joining files, not text."""
    for number, line in _read_lines(stream, name, corpus):
        try:
            yield number, line.removeprefix(codecs.BOM_UTF8).decode()
        except UnicodeDecodeError:
            raise undecodable(f"{name}, line {number}", corpus) from None


_READERS: dict[str, _Reader] = {
    ".txt": _read_text,
    **dict.fromkeys((".jsonl", ".ndjson", ".jl", ".json"), _by_lines(tables.read_json_lines)),
    ".csv": _by_lines(partial(tables.read_csv, ",")),
    ".tsv": _by_lines(partial(tables.read_csv, "\t")),
    ".parquet": tables.read_parquet,
}
SUFFIXES = tuple(_READERS)
