"""Tables: CSV and TSV files, and Excel workbooks. One rule finds the header in all of them."""

import csv
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from statistics import mode
from typing import IO, Any

from montok.corpus.plain_text import decoded
from montok.corpus.records import as_document, find_field, names_field
from montok.corpus.spec import MAX_DOCUMENT_BYTES, Corpus, Rows
from montok.runtime.extras import needs_extra
from montok_manifests.errors import InputError

Row = tuple[int, list[str]]
"""The number of a row's first line, and its cells."""

_TOP_LINES = 100
"""The header is looked for among this many lines."""

NO_SEPARATOR = "\udcfe"
"""No decoded line holds this character."""

_LOOKAHEAD = 1 << 20
_QUOTED_CELL = re.compile(r'"[^"]*(""[^"]*)*"')

MAX_UNPACKED_BYTES = 10**9
"""A workbook keeps its strings in one table, which is held in memory whole."""

_MAX_NOTE_ROWS = 5
"""A sheet without the text's column is taken for notes if it has no more rows than this."""
_FORMULA = re.compile(r"=([A-Z][\w.]*\(|\$?[A-Z]{1,3}\$?\d+(\W|$))")
_UNSAVED = "\0"  # Stands for a formula without a result. XML cannot hold this character.


def read_table(separators: str, stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    """Read the text's column. The last of `separators` is the one for a table of one column."""
    csv.field_size_limit(MAX_DOCUMENT_BYTES)
    with decoded(stream, corpus.encoding) as file:
        # A line such as `sep=;` is a hint for Excel.
        top = [re.sub(r"^\ufeff?(sep=.$)?", "", line) for line in islice(file, _TOP_LINES)]
        if not any(map(str.strip, top)) and len(top) < _TOP_LINES:
            return
        separator, (start, first) = _layout(top, separators, corpus)
        column, has_header = _text_column(first, corpus.text_field, f"{name}, line {start}")
        start = start if has_header else 1  # Without a header, a title cannot be told from text.
        least, most = max(_width(first), column + 1), len(first)
        rows = _rows(top[start - 1 :], file, start, separator, most, corpus.quotes)
        header = next(rows)[1] if has_header else None
        for number, cells in rows:
            if least <= len(cells) and not any(cells[most:]):
                if cells != header or least == 1:  # Tables that were joined repeat their header.
                    yield number, cells[column].encode(errors="surrogatepass")
            elif any(map(str.strip, cells)):
                raise InputError(
                    f"{name}, line {number} has {len(cells)} cells, and the table has {most} "
                    "columns. Fix the row. A separator or a line break in a cell needs quotes."
                )


def _first_full_row(top: list[Row], field: str) -> Row:
    """The first row that is as wide as most rows below it. The rows above it are a title.

    A row with a different number of cells is a title too, unless it names `field`.
    """
    for index, (number, cells) in enumerate(top[:-1]):
        below = [row for _, row in top[index + 1 :]]
        if _width(cells) >= mode(map(_width, below)) and (
            len(cells) == mode(map(len, below)) or any(names_field(c, field) for c in cells)
        ):
            return number, cells
    return top[0]


def _text_column(first: list[str], field: str, place: str) -> tuple[int, bool]:
    """The index of the text's column, and whether `first`, the first full row, is a header."""
    # pandas names columns by number if they have no other name, as in `,0,1`.
    is_name = field in first and all(map(str.isdecimal, first[1:]))
    if not field.isdecimal() or is_name:
        advice = " or, if the table has no header, give its number from 1"
        name = find_field(first, field, f"{place}, which would be the header,", advice)
        return first.index(name), True
    if not 1 <= int(field[:9]) <= len(first):
        raise InputError(
            f"{place} has no column {field}: its columns are numbered from 1 to {len(first)}. "
            "Check --text-field, or leave it out for plain text."
        )
    return int(field) - 1, False


def _width(cells: list[str]) -> int:
    """Up to the last filled cell, since spreadsheets pad a title with empty ones."""
    return max((i for i, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _layout(top: list[str], separators: str, corpus: Corpus) -> tuple[str, Row]:
    """The separator that cuts the earliest full row into columns, and that row."""

    def first_row(separator: str) -> tuple[str, Row]:
        rows = _parse(top, 1, separator, corpus.quotes, skipinitialspace=True)
        filled = [row for row in rows if _width(row[1])] or [(1, [""])]
        return separator, _first_full_row(filled, corpus.text_field)

    def is_header(row: Row) -> bool:
        return any(names_field(cell, corpus.text_field) for cell in row[1])

    tables = [table for table in map(first_row, separators) if len(table[1][1]) > 1]
    one_column = first_row(separators[-1])
    best = min(tables, key=lambda t: (t[1][0], not is_header(t[1])), default=one_column)
    # Under a header of one cell, a comma or a semicolon in the rows is text.
    return one_column if is_header(one_column[1]) and not is_header(best[1]) else best


def _rows(
    lines: list[str], rest: IO[str], number: int, separator: str, width: int, quotes: bool
) -> Iterator[Row]:
    """Parse `lines`, which start at line `number`, and then the `rest` of their file."""
    first_line = next(filter(str.strip, lines), "")
    # A space after each separator is padding if the first row has it too. Otherwise it is text.
    padded = separator != "\t" and first_line.partition(separator)[2].startswith(" ")
    if quotes and separator in "\t|":
        lines += rest.readlines(_LOOKAHEAD)
        # Lines without a quote read the same either way, so decide at the first ones that have one.
        while lines and not any('"' in line for line in lines):
            yield from _parse(lines, number, separator, False, skipinitialspace=padded)
            number, lines = number + len(lines), rest.readlines(_LOOKAHEAD)
        rows = [line.removesuffix("\n").split(separator) for line in lines if line.strip()]
        quotes = any(len(cells) != width for cells in rows) or _has_quoting(rows, first_line)
    body = chain(lines, rest)
    yield from _parse(body, number, separator, quotes, skipinitialspace=padded, strict=True)


def _has_quoting(rows: list[list[str]], first_line: str) -> bool:
    """Whether a CSV writer put the quotes in a TSV whose every line is a row. Mostly they are text.

    A writer puts a cell wholly in quotes. pandas does that to a cell with a quote, which it
    doubles; R does it to every string, the header's too; Excel does it to every cell with a comma.
    """
    cells = list(chain.from_iterable(rows))
    quoted = [cell for cell in cells if '"' in cell]
    return all(map(_QUOTED_CELL.fullmatch, quoted)) and (
        any('""' in cell for cell in quoted)
        or ('"' in first_line and 2 * len(quoted) >= len(rows))
        or all(("," in cell) == ('"' in cell) for cell in cells)
    )


def _parse(
    lines: Iterable[str], first: int, separator: str, quotes: bool, **options: Any
) -> Iterator[Row]:
    lines = (line.removeprefix("\ufeff") for line in lines)  # Joined files each have a BOM.
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader, number = csv.reader(lines, delimiter=separator, quoting=quoting, **options), first
    try:
        for cells in reader:
            yield number, cells
            number = first + reader.line_num
    except csv.Error as error:
        advice = "Fix the row or, if quotes are ordinary characters in this file, pass --no-quotes"
        # The caller puts the file's name before the reason of an OSError.
        raise OSError(0, f"line {number} has broken quoting ({error}). {advice}") from None


def read_xlsx(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    """Read the text's column in each visible sheet."""
    with needs_extra("train"):
        import openpyxl

    if sum(part.file_size for part in zipfile.ZipFile(stream).infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(f"{name} unpacks to over 1 GB, the limit for a workbook. Save it as CSV.")
    # openpyxl gives either what was typed into the cells, or the saved results of formulas.
    load = partial(openpyxl.load_workbook, stream, read_only=True, keep_links=False)
    with warnings.catch_warnings(action="ignore"):  # They concern styles, which are not read.
        typed, saved = load(), load(data_only=True)
    found, errors = False, []
    for title in (sheet.title for sheet in typed.worksheets if sheet.sheet_state == "visible"):
        rows, place = _filled_rows(typed[title], saved[title]), f"{name}, sheet {title!r}, row"
        if not (top := list(islice(rows, _TOP_LINES))):
            continue
        start, first = _first_full_row(top, corpus.text_field)
        try:
            column, has_header = _text_column(first, corpus.text_field, f"{place} {start}")
        except InputError as error:
            if len(top) > _MAX_NOTE_ROWS:
                raise InputError(f"{error} To leave a sheet out, hide it.") from None
            errors.append(error)
            continue
        found = True
        for number, cells in chain(top, rows):
            is_header = has_header and (number <= start or (cells == first and len(first) > 1))
            if is_header or len(cells) <= column:
                continue
            if cells[column] == _UNSAVED:
                raise InputError(
                    f"{place} {number} has a formula whose result was not saved. Open the workbook "
                    "in a spreadsheet program, and save it again."
                )
            yield number, as_document(cells[column])
    if errors and not found:
        raise errors[0]


def _filled_rows(typed: Any, saved: Any) -> Iterator[Row]:
    typed.reset_dimensions()  # Some programs state too few rows.
    saved.reset_dimensions()
    width = 0
    for number, (row, results) in enumerate(zip(typed.rows, saved.rows, strict=True), 1):
        cells = list(map(_text_of, row, results))
        width = max(width, len(cells))
        if any(map(str.strip, cells)):
            yield number, cells + [""] * (width - len(cells))


def _text_of(typed: Any, saved: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = None if saved.data_type == "e" else saved.value  # An error, such as #N/A, is no text.
    if typed.data_type == "f" and saved.data_type != "s":
        formula = getattr(typed.value, "text", typed.value)  # An array formula is an object.
        if not _FORMULA.match(str(formula)):  # pandas stores any text after = as a formula.
            value = formula
        elif saved.value is None and saved.data_type == "n":
            return _UNSAVED
    return "" if value is None else str(unescape(str(value))).replace("\r\n", "\n")
