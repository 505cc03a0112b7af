"""Excel workbooks: the column with the text, in each sheet that has one."""

import logging
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from typing import IO, Any

from montok.corpus.fields import find_field, names_field
from montok.corpus.spec import Corpus, Rows
from montok.corpus.tables import HEADER_LINES, OR_BY_NUMBER, Cells, column_number
from montok.runtime.extras import needs_extra
from montok_manifests.errors import InputError, first_few

MAX_UNPACKED_BYTES = 10**9
"""A workbook keeps its strings in one table, which is held in memory whole."""

_log = logging.getLogger(__name__)


def read_xlsx(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    try:
        with closing(_opened(stream, name)) as workbook:
            yield from _read_sheets(workbook, name, corpus)
    except (LookupError, SyntaxError, TypeError) as error:  # A part is missing, or is not its XML.
        raise ValueError(f"it is not a whole workbook ({error})") from None


def _opened(stream: IO[bytes], name: str) -> Any:
    with needs_extra("train"):
        import openpyxl

    if sum(part.file_size for part in zipfile.ZipFile(stream).infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(f"{name} unpacks to over 1 GB, the limit for a workbook. Save it as CSV.")
    with warnings.catch_warnings(action="ignore"):  # Of styles and the like, which are not read.
        return openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)


def _read_sheets(workbook: Any, name: str, corpus: Corpus) -> Rows:
    found, lacking = False, {}
    for sheet in (sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"):
        rows = _filled_rows(sheet)
        if not (top := list(islice(rows, HEADER_LINES))):
            continue
        try:
            above, column = _find_column(top, corpus.text_field, f"{name}, sheet {sheet.title!r}")
        except InputError as error:
            lacking[sheet.title] = error
            continue
        found, header = True, top[above - 1][1] if above else []
        for number, cells in chain(top[above:], rows):
            if len(cells) > column and not (cells == header and len(header) > 1):
                yield number, cells[column].encode(errors="surrogatepass")
    if lacking and not found:
        raise next(iter(lacking.values()))
    if lacking:
        _log.warning("Sheets of %s without the text's column: %s.", name, first_few([*lacking]))


def _filled_rows(sheet: Any) -> Iterator[Cells]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some programs state too few rows.
    for number, row in enumerate(sheet.rows, 1):
        values = (None if cell.data_type == "e" else cell.value for cell in row)  # As in #N/A.
        cells = ["" if v is None else unescape(str(v)).replace("\r\n", "\n") for v in values]
        if any(map(str.strip, cells)):
            yield number, cells


def _find_column(top: list[Cells], field: str, place: str) -> tuple[int, int]:
    """How many rows come before the text, and its column. A title is narrower than the header."""
    widths = [sum(map(bool, cells)) for _, cells in top]
    widest = widths.index(max(widths))
    if number := column_number(field, top[widest][1]):
        return 0, number - 1
    # A header may leave a column without a name, but follows no row that is as full as its own.
    naming = (i for i, (_, cells) in enumerate(top) if any(names_field(c, field) for c in cells))
    above = max((i for i in naming if widths[i] > max(widths[:i], default=0)), default=widest)
    number, header = top[above]
    place = f"{place}, row {number}, taken as the header,"
    return above + 1, header.index(find_field(header, field, place, OR_BY_NUMBER))
