"""File formats: a binary stream in, numbered texts out."""

import bz2
import codecs
import csv
import gzip
import io
import json
import lzma
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from pathlib import PurePath
from typing import IO, Any

from montok.corpus.spec import MAX_DOCUMENT_BYTES, Corpus
from montok.extras import needs_extra
from montok_manifests.errors import InputError

Rows = Generator[tuple[int, bytes], None, None]
"""Texts in UTF-8, each with its line or row number. Some may be blank, or invalid."""

_BLOCK = 1 << 16
_HEADER_LINES = 30  # How far down a title may push a table's header.
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\udcfe"  # No decoded line holds this.
_CONTAINERS = {".7z", ".arrow", ".docx", ".pdf", ".rar", ".tar", ".tgz", ".xls", ".xlsx", ".zip"}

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
    if compression:
        stream = _DECOMPRESSORS[compression](stream)
    return _READERS.get(suffix, _lines)(stream, name, corpus)


def is_corpus_file(name: str) -> bool:
    """Whether a folder's file is part of the corpus, as its README and licence are not."""
    suffix, compression = _suffixes(name)
    return suffix in _READERS or (not suffix and bool(compression))


def row_word(name: str) -> str:
    return "row" if _suffixes(name)[0] == ".parquet" else "line"


def text_of(record: Mapping[str, Any], field: str, place: str) -> bytes:
    """The text in a record. A null is an empty row."""
    text = record[field if field in record else _find_field(record, field, place)]
    if not isinstance(text, str | None):
        raise InputError(
            f"{place}: the field {field!r} is of type {type(text).__name__}, not text. "
            "Name a text field with --text-field."
        )
    return (text or "").encode(errors="surrogatepass")


def _find_field(fields: Iterable[str], field: str, place: str) -> str:
    names = list(fields)
    matches = [name for name in names if name == field] or [n for n in names if _alike(n, field)]
    if len(matches) == 1:
        return matches[0]
    present = ", ".join(repr(name[:40]) for name in names[:20]) or "none"
    raise InputError(
        f"{place} has {'more than one' if matches else 'no'} field {field!r}. "
        f"Its fields are: {present}. Name the one with the text in --text-field."
    )


def _alike(name: str, field: str) -> bool:
    return name.strip().casefold() == field.strip().casefold()


def _suffixes(name: str) -> tuple[str, str]:
    path = PurePath(name.lower())
    if path.suffix in _DECOMPRESSORS:
        return PurePath(path.stem).suffix, path.suffix
    return path.suffix, ""


def _lines(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    """Lines without their endings."""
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
                lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
            yield from enumerate(lines, number)
            number += len(lines)


def too_long(place: str) -> InputError:
    return InputError(
        f"{place} is longer than {MAX_DOCUMENT_BYTES // 10**6} MB, the limit for one document. "
        "Break it into lines."
    )


def undecodable(place: str, corpus: Corpus) -> InputError:
    return InputError(
        f"{place} is not valid {corpus.encoding} text. If the file has another encoding, name it "
        "with --encoding (such as utf-16 or cp1252); otherwise mend or remove that document."
    )


def _decoded_lines(stream: IO[bytes], name: str, corpus: Corpus) -> Iterator[tuple[int, str]]:
    for number, line in _lines(stream, name, corpus):
        try:
            yield number, line.decode()
        except UnicodeDecodeError:
            raise undecodable(f"{name}, line {number}", corpus) from None


def _json_lines(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    advice = f'Every line must be one JSON object, such as {{"{corpus.text_field}": "..."}}.'
    for number, line in _decoded_lines(stream, name, corpus):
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


def _table(usual_separator: str, stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    lines = (f"{line}\n" for _, line in _decoded_lines(stream, name, corpus))
    top = list(islice(lines, _HEADER_LINES))
    if not any(map(str.strip, top)) and len(top) < _HEADER_LINES:
        return
    above, separator = _find_header(top, usual_separator, corpus.text_field)
    csv.field_size_limit(MAX_DOCUMENT_BYTES)
    rows = csv.reader(
        chain(top[above:], lines),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if corpus.quotes else csv.QUOTE_NONE,
        # Spaces after a separator are text, unless the header has them too.
        skipinitialspace=f"{separator} " in top[above],
        strict=True,
    )
    number = above + 1
    try:
        header = next(rows)
        column = header.index(_find_field(header, corpus.text_field, f"{name}, line {number}"))
        number = above + rows.line_num + 1
        for cells in rows:
            if len(cells) > column and not any(cells[len(header) :]):
                yield number, cells[column].encode()
            elif any(map(str.strip, cells)):
                raise InputError(
                    f"{name}, line {number} has {len(cells)} cells, and the header has "
                    f"{len(header)}. Mend the row; text that holds {separator!r} needs quotes."
                )
            number = above + rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {number} has broken quoting ({error}). Mend the row or, if quotes are "
            "ordinary characters in this file, pass --no-quotes."
        ) from None


def _find_header(top: list[str], usual_separator: str, field: str) -> tuple[int, str]:
    """How many lines stand above the header, and its separator.

    The header is the first line that names the field or, failing that, the first that is not blank.
    """
    headers = [
        (above, separator)
        for above, line in enumerate(top)
        for separator in usual_separator + _SEPARATORS
        if any(_alike(cell.strip().strip('"'), field) for cell in line.split(separator))
    ]
    if headers:
        above, separator = headers[0]
        # A lone column shows no separator, and a spreadsheet quotes only the one that it uses.
        # But if a later line could be the header too, this one may be a title: then be strict.
        lone = separator not in top[above] and headers[-1][0] == above
        return above, _NO_SEPARATOR if lone else separator
    above = next((i for i, line in enumerate(top) if line.strip()), 0)
    return above, max(usual_separator + _SEPARATORS, key=top[above].count)


def _parquet(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    with needs_extra("train"):
        import pyarrow.parquet

    # With a buffer, a row group is read as it is needed, and not whole.
    file = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
    field = _find_field(file.schema_arrow.names, corpus.text_field, name)
    batches = file.iter_batches(batch_size=1024, columns=[field], use_threads=False)
    for number, record in enumerate(chain.from_iterable(b.to_pylist() for b in batches), 1):
        yield number, text_of(record, field, f"{name}, row {number}")


def _unzstd(stream: IO[bytes]) -> Any:
    with needs_extra("train"):
        import pyarrow

    return pyarrow.CompressedInputStream(stream, "zstd")


_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _unzstd,
}
_READERS: dict[str, Callable[[IO[bytes], str, Corpus], Rows]] = {
    ".txt": _lines,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json_lines,
    ".csv": partial(_table, ","),
    ".tsv": partial(_table, "\t"),
    ".parquet": _parquet,
}
