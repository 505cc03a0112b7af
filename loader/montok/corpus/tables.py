"""CSV and TSV as spreadsheets save them: with any separator, and perhaps a title or no header."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice
from typing import IO, Any

from montok.corpus.fields import find_field, names_field
from montok.corpus.plain_text import decoded_lines
from montok.corpus.spec import MAX_DOCUMENT_BYTES, Corpus, Rows
from montok_manifests.errors import InputError

_log = logging.getLogger(__name__)

Cells = tuple[int, list[str]]
"""A row, with the number of its first line."""

HEADER_LINES = 30  # How far down a title may push the header.
OR_BY_NUMBER = " or, if there is no header, give its number from 1"

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\udcfe"  # No decoded line holds this.
# Spreadsheets do leave out empty cells at the end of a row, so this is no error.
_SHORT_ROW = (
    "%s, line %d has %d of the header's %d cells. Such rows are read as they are: check that the "
    "file is not cut short, and that text with a line break is in quotes."
)


def read_csv(usual_separator: str, stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    lines = (f"{line}\n" for _, line in decoded_lines(stream, name, corpus))
    top, separators = list(islice(lines, HEADER_LINES)), usual_separator + _SEPARATORS
    if not any(map(str.strip, top)) and len(top) < HEADER_LINES:
        return
    csv.field_size_limit(MAX_DOCUMENT_BYTES)
    if corpus.text_field.isdecimal():
        separator, first = _usual_row(top, separators, corpus)
        if number := column_number(corpus.text_field, first):
            rests = (line.partition(separator)[2] for line in top)
            spaced = {rest[0] for rest in rests if rest.strip()} == {" "}
            rows = _rows(chain(top, lines), 0, name, corpus, separator, spaced)
            yield from _without_header(rows, number - 1, len(first), name, separator)
            return
    above, separator = _find_header(top, separators, corpus.text_field)
    # Spaces after a separator are text, unless the header has them too.
    spaced = f"{separator} " in top[above]
    rows = _rows(chain(top[above:], lines), above, name, corpus, separator, spaced)
    number, header = next(rows)
    among = f" among the first {HEADER_LINES} lines" * (len(top) == HEADER_LINES)
    place = f"{name}, line {number}, taken as the header{among},"
    column = header.index(find_field(header, corpus.text_field, place, OR_BY_NUMBER))
    yield from _under_header(rows, column, header, name, separator)


def column_number(field: str, first_row: list[str]) -> int | None:
    """The column that `field` counts to, from 1. pandas writes headers such as `,0,1`: a name."""
    if not field.isdecimal() or len(field) > 6 or not 1 <= int(field) <= len(first_row):
        return None
    is_header = field in first_row and all(map(str.isdecimal, first_row[1:]))
    return None if is_header else int(field)


def _rows(
    lines: Iterable[str], above: int, name: str, corpus: Corpus, separator: str, spaced: bool
) -> Iterator[Cells]:
    rows, number = (
        _reader(lines, corpus, separator, skipinitialspace=spaced, strict=True),
        above + 1,
    )
    try:
        for cells in rows:
            yield number, cells
            number = above + rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {number} has broken quoting ({error}). Fix the row or, if quotes are "
            "ordinary characters in this file, pass --no-quotes."
        ) from None


def _reader(lines: Iterable[str], corpus: Corpus, separator: str, **options: Any) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if corpus.quotes else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=separator, quoting=quoting, **options)


def _under_header(
    rows: Iterator[Cells], column: int, header: list[str], name: str, separator: str
) -> Rows:
    named, warned = max(i for i, title in enumerate(header, 1) if title.strip()), False
    for number, cells in rows:
        if cells == header and named > 1:
            pass  # Tables were joined end to end.
        elif len(cells) > column and not any(cells[len(header) :]):
            if len(cells) < named and cells[column].strip() and not warned:
                _log.warning(_SHORT_ROW, name, number, len(cells), named)
                warned = True
            yield number, cells[column].encode()
        elif any(map(str.strip, cells)):
            raise _uneven_row((number, cells), f"the header has {len(header)}", name, separator)


def _without_header(
    rows: Iterator[Cells], column: int, width: int, name: str, separator: str
) -> Rows:
    """Narrower rows at the top are a title. Any later one would leave its columns in doubt."""

    def is_title(row: Cells) -> bool:
        return len(row[1]) < width or bool(re.fullmatch("sep=.?", "".join(row[1])))

    for number, cells in dropwhile(is_title, rows):
        if len(cells) >= width and not any(cells[width:]):
            yield number, cells[column].encode()
        elif any(map(str.strip, cells)):
            raise _uneven_row((number, cells), f"most rows have {width}", name, separator)


def _uneven_row(row: Cells, expected: str, name: str, separator: str) -> InputError:
    return InputError(
        f"{name}, line {row[0]} has {len(row[1])} cells, and {expected}. Fix the row; text that "
        f"holds {separator!r} needs quotes."
    )


def _usual_row(top: list[str], separators: str, corpus: Corpus) -> tuple[str, list[str]]:
    """The separator that gives the most rows one number of cells, and the first of those rows."""
    tables = []
    for separator in (*separators, _NO_SEPARATOR):
        parsed = _reader(top, corpus, separator, skipinitialspace=True)
        rows = [cells for cells in parsed if any(map(str.strip, cells))]
        for width, alike in Counter(map(len, rows)).most_common(1):
            first = next(cells for cells in rows if len(cells) == width)
            if width > 1 or separator == _NO_SEPARATOR:
                tables.append((alike * (width > 1), separator, first))
    _, separator, first = max(tables, key=lambda table: table[0], default=(0, _NO_SEPARATOR, []))
    return separator, first


def _find_header(top: list[str], separators: str, field: str) -> tuple[int, str]:
    """How many lines stand above the header, and its separator."""
    naming = [
        (above, separator)
        for above, line in enumerate(top)
        for separator in separators
        if any(names_field(cell, field) for cell in _cells(line, separator))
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
    return above, "\t" if "\t" in top[above] else max(separators, key=top[above].count)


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
