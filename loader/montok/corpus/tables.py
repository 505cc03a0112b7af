"""CSV and TSV, as spreadsheets save them: with any separator, and perhaps a title."""

import csv
import logging
from itertools import chain, islice
from typing import IO

from montok.corpus.fields import find_field, names_field
from montok.corpus.lines import Rows, decoded_lines
from montok.corpus.spec import MAX_DOCUMENT_BYTES, Corpus
from montok_manifests.errors import InputError

_log = logging.getLogger(__name__)

_HEADER_LINES = 30  # How far down a title may push the header.
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\udcfe"  # No decoded line holds this.
# Spreadsheets do leave out empty cells at the end of a row, so this is no error.
_SHORT_ROW = (
    "%s, line %d has %d of the header's %d cells. Such rows are read as they are: check that the "
    "file is not cut short, and that text with a line break is in quotes."
)


def read_table(usual_separator: str, stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    lines = (f"{line}\n" for _, line in decoded_lines(stream, name, corpus))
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
        column = header.index(find_field(header, corpus.text_field, place))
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
                    f"{len(header)}. Mend the row; text that holds {separator!r} needs quotes."
                )
            number = above + rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {number} has broken quoting ({error}). Mend the row or, if quotes are "
            "ordinary characters in this file, pass --no-quotes."
        ) from None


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
