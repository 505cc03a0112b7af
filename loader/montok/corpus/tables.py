"""Formats with named fields, one of which holds the text: JSON Lines, Parquet, CSV and TSV."""

import csv
import json
import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import IO, Any

from montok.corpus.spec import MAX_DOCUMENT_BYTES, Corpus, Rows
from montok.runtime.extras import needs_extra
from montok_manifests.errors import InputError

_log = logging.getLogger(__name__)

Lines = Iterator[tuple[int, str]]
"""With their numbers, and without their endings."""

_HEADER_LINES = 30  # How far down a title may push the header.
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\udcfe"  # No decoded line holds this.
# Spreadsheets do leave out empty cells at the end of a row, so this is no error.
_SHORT_ROW = (
    "%s, line %d has %d of the header's %d cells. Such rows are read as they are: check that the "
    "file is not cut short, and that text with a line break is in quotes."
)


def read_json_lines(lines: Lines, name: str, corpus: Corpus) -> Rows:
    advice = f'Every line must be one JSON object, such as {{"{corpus.text_field}": "..."}}.'
    for number, line in lines:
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


def read_parquet(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    with needs_extra("train"):
        import pyarrow.parquet

    # With a buffer, a row group is read as it is needed, and not whole.
    file = pyarrow.parquet.ParquetFile(
        stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
    )
    field = _find_field(file.schema_arrow.names, corpus.text_field, name)
    batches = file.iter_batches(batch_size=1024, columns=[field], use_threads=False)
    for number, record in enumerate(chain.from_iterable(b.to_pylist() for b in batches), 1):
        yield number, text_of(record, field, f"{name}, row {number}")


def read_csv(usual_separator: str, numbered: Lines, name: str, corpus: Corpus) -> Rows:
    """As spreadsheets save it: with any separator, and perhaps a title."""
    lines = (f"{line}\n" for _, line in numbered)
    top = list(islice(lines, _HEADER_LINES))
    if not any(map(str.strip, top)) and len(top) < _HEADER_LINES:
        return
    csv.field_size_limit(MAX_DOCUMENT_BYTES)
    above, separator = _find_header(top, usual_separator + _SEPARATORS, corpus.text_field)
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
        among = f" among the first {_HEADER_LINES} lines" * (len(top) == _HEADER_LINES)
        header, place = next(rows), f"{name}, line {number}, taken as the header{among},"
        column = header.index(_find_field(header, corpus.text_field, place))
        number = above + rows.line_num + 1
        named, warned = max(i for i, title in enumerate(header, 1) if title.strip()), False
        for cells in rows:
            if cells == header and named > 1:
                pass  # Tables were joined end to end.
            elif len(cells) > column and not any(cells[len(header) :]):
                if len(cells) < named and cells[column].strip() and not warned:
                    _log.warning(_SHORT_ROW, name, number, len(cells), named)
                    warned = True
                yield number, cells[column].encode()
            elif any(map(str.strip, cells)):
                raise InputError(
                    f"{name}, line {number} has {len(cells)} cells, and the header has "
                    f"{len(header)}. Fix the row; text that holds {separator!r} needs quotes."
                )
            number = above + rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {number} has broken quoting ({error}). Fix the row or, if quotes are "
            "ordinary characters in this file, pass --no-quotes."
        ) from None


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
    exact = [name for name in names if name == field]
    matches = exact or [name for name in names if _names_field(name, field)]
    if len(matches) == 1:
        return matches[0]
    present = ", ".join(repr(name[:40]) for name in names[:20]) or "none"
    raise InputError(
        f"{place} has {'more than one' if matches else 'no'} field {field!r}. "
        f"Its fields are: {present}. Name the one with the text in --text-field."
    )


def _names_field(name: str, field: str) -> bool:
    return name.strip().casefold() == field.strip().casefold()


def _find_header(top: list[str], separators: str, field: str) -> tuple[int, str]:
    """How many lines stand above the header, and its separator."""
    naming = [
        (above, separator)
        for above, line in enumerate(top)
        for separator in separators
        if any(_names_field(cell, field) for cell in _cells(line, separator))
    ]
    if naming:
        above, separator = naming[0]
        if not any(_could_head(earlier, top[above]) for earlier in top[:above]):
            # One column shows no separator, and a spreadsheet quotes only the one that it uses.
            # But if a later line names the field too, this one may be a title: then stay strict.
            one_column = separator not in top[above] and naming[-1][0] == above
            return above, _NO_SEPARATOR if one_column else separator
    # The field is missing. The first line with anything in it shows what there is instead.
    above = next((i for i, line in enumerate(top) if line.strip()), 0)
    return above, max(separators, key=top[above].count)


def _could_head(earlier: str, line: str) -> bool:
    """Whether `earlier` is no title but a header, under which `line` is a row of data."""
    for separator in _SEPARATORS:
        cells = _cells(earlier, separator)
        # pandas leaves the name of the first column empty.
        if len(cells) == len(_cells(line, separator)) > 1 and all(map(str.strip, cells[1:])):
            return True
    return False


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
