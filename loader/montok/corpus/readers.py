"""File formats: a binary stream in, numbered texts out. A new one is a row of `_READERS`."""

import io
import logging
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import IO

from montok.corpus import archives, records, suffixes, tables
from montok.corpus.compression import decompress
from montok.corpus.fields import names_field
from montok.corpus.plain_text import read_text, undecodable
from montok.corpus.spec import Corpus, Rows
from montok.corpus.spreadsheets import read_xlsx
from montok_manifests.errors import InputError

_log = logging.getLogger(__name__)

_Reader = Callable[[IO[bytes], str, Corpus], Rows]

_READERS: dict[str, _Reader] = {
    **dict.fromkeys((".txt", ".dev", ".devtest", "", *suffixes.MARKDOWN), read_text),
    **dict.fromkeys(suffixes.JSON, records.read_json_lines),
    ".csv": partial(tables.read_csv, ","),
    ".tsv": partial(tables.read_csv, "\t"),
    ".parquet": records.read_parquet,
    ".xlsx": read_xlsx,
}
_ARCHIVES = {".zip": archives.zip_members, ".tar": archives.tar_members}
_INDEXED = (".parquet", ".xlsx", ".zip")
"""These are read from their end first."""
_NOT_READ = {
    *(".7z", ".rar", ".arrow", ".feather"),
    *(".doc", ".docx", ".epub", ".odt", ".pdf", ".rtf", ".numbers", ".ods", ".xls"),
}
_COLUMNS = re.compile(r"\t|(^\d+[,;|].*\n){2}", re.MULTILINE)
"""A column's number also reaches `--eval`, whose text may be plain."""
# Any text passes for plain text, so a file that is something else would go unnoticed.
_MARKUP = {
    r'\{ ?"\w+" ?:': "%s looks like JSON Lines, which needs the suffix .jsonl to be parsed.",
    r'<doc id="': "%s looks like WikiExtractor's output, and its <doc> lines are read as text. "
    "To drop them from unpacked FILES: grep -hvE '^</?doc[ >]' FILES > wiki.txt",
    r"(#.*\n)*1(-\d+)?(\t[^\t\n]*){9}\n": "%s looks like CoNLL-U, and its annotations are read as "
    "text. To keep the sentences of unpacked FILES: sed -n 's/^# text = //p' FILES > sentences.txt",
    r"(\d+\t.*\n\s*){2}": "%s has numbered lines, as Leipzig's corpora do, and the numbers are "
    "read as text. To read the sentences alone, pass --text-field 2 --no-quotes.",
}
_TABLE = "%s looks like a table, which needs the suffix .tsv for one column to be read."
_CODE = (
    "%s is source code, and each line is a document, so no token will hold a newline. "
    "Pass --documents files to keep newlines and indentation."
)
_UNKNOWN = "Reading %s as plain text, with a document a line."


def read_rows(stream: IO[bytes], name: str, corpus: Corpus, noted: set[str]) -> Rows:
    """Read the file called `name`, in the format that its suffixes give.

    `noted` gathers the notes that were given: a folder may hold thousands of files of one kind.
    """
    suffix, compression = suffixes.suffixes_of(name)
    if suffix in _NOT_READ:
        raise InputError(
            f"{name} is a {suffix} file, which montok does not read. Unpack it, or save it as "
            "text, JSON Lines, CSV, TSV, Parquet or .xlsx."
        )
    if compression:
        stream = decompress(stream, compression)
    if suffix in _INDEXED and not stream.seekable():
        raise InputError(f"{name} cannot be read as a stream. Unpack it, and give the file itself.")
    if suffix in _ARCHIVES:
        return _read_members(_ARCHIVES[suffix](stream), name, corpus, noted)
    if suffix in _INDEXED:
        return _READERS[suffix](stream, name, corpus)
    buffered = io.BufferedReader(stream)  # type: ignore[type-var]
    start = buffered.peek().decode(corpus.encoding, "ignore").lstrip("\ufeff \r\n")
    start, reader = re.sub("\r\n?", "\n", start), _READERS.get(suffix, read_text)
    if suffix in suffixes.JSON and re.match(r"\[|\{ *\n", start) and "\0" not in start:
        reader = records.read_json
    elif reader is read_text and corpus.text_field.isdecimal() and _COLUMNS.search(start):
        reader = _READERS[".tsv"]
    elif reader is read_text and (note := _note_on(start, suffix, corpus)) and note not in noted:
        noted.add(note)
        _log.warning(note, name)
    return reader(buffered, name, corpus)


def row_word(name: str) -> str:
    words = {".parquet": "row", ".xlsx": "row"} | dict.fromkeys(_ARCHIVES, "document")
    return words.get(suffixes.suffixes_of(name)[0], "line")


def _note_on(start: str, suffix: str, corpus: Corpus) -> str | None:
    """What to say of a file that is about to be read as plain text."""
    by_lines = corpus.documents == "lines"
    if suffix in suffixes.SOURCE_CODE:
        return _CODE if by_lines else None
    if markup := next((note for form, note in _MARKUP.items() if re.match(form, start)), None):
        return markup
    header = start.partition("\n")[0].split("\t")
    if header[1:] and any(names_field(cell, corpus.text_field) for cell in header):
        return _TABLE
    return _UNKNOWN if by_lines and suffix not in _READERS else None


def _read_members(
    members: Iterator[archives.Member], name: str, corpus: Corpus, noted: set[str]
) -> Rows:
    kinds, numbers, left_out = suffixes.kinds_in_archive(corpus), count(1), []
    for member in members:
        if re.search(r"(^|/)\.[^./]", member.path):  # Hidden, as macOS's ._ copies are.
            continue
        if not suffixes.is_chosen(member.path, kinds, corpus):
            left_out.append(member.path)
            continue
        inner = f"{name}/{member.path.removeprefix('./')}"
        with member.open() as stream:
            for number, text in read_rows(stream, inner, corpus, noted):
                try:  # Here it is still known which file the text came from.
                    text.decode()
                except UnicodeDecodeError:
                    raise undecodable(f"{inner}, {row_word(inner)} {number}", corpus) from None
                yield next(numbers), text
    suffixes.note_left_out(name, left_out, corpus)
