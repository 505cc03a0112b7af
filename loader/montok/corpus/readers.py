"""Which parser reads a file: its suffix decides. A new format is a row of the tables here."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

from montok.corpus.compression import DECOMPRESSORS, PACKED_TARS
from montok.corpus.plain_text import read_source_code, read_text
from montok.corpus.records import read_arrow, read_json, read_parquet
from montok.corpus.spec import Corpus, EvalCorpus, Rows
from montok.corpus.tables import NO_SEPARATOR, read_table, read_xlsx
from montok.runtime.files import refuse_placeholder
from montok_manifests.errors import InputError

_Readers = dict[str, Callable[[io.BufferedReader, str, Corpus], Rows]]

# A table's separators are tried from the rarest in text. The last is for a table of one column.
_TABLES: _Readers = {
    ".csv": partial(read_table, "\t|;," + NO_SEPARATOR),
    **dict.fromkeys((".tsv", ".tab"), partial(read_table, "\t|;,\t")),
}
BINARY: _Readers = {
    **dict.fromkeys((".arrow", ".feather"), read_arrow),
    ".parquet": read_parquet,
    ".xlsx": read_xlsx,
}
_WITH_FIELDS = _TABLES | BINARY | dict.fromkeys((".jsonl", ".ndjson", ".jl", ".json"), read_json)

TEXT = ("", ".txt", ".text", ".md", ".markdown", ".rst", ".dev", ".devtest")
ARCHIVES = (".zip", ".tar")
KNOWN_FORMATS = (*TEXT, *_WITH_FIELDS, *ARCHIVES)
SOURCE_CODE = (
    *(".asm", ".bash", ".c", ".cc", ".clj", ".cpp", ".css", ".cu", ".cxx", ".dart", ".erl", ".ex"),
    *(".f90", ".go", ".h", ".hpp", ".hs", ".java", ".js", ".jsx", ".kt", ".lean", ".lua", ".m"),
    *(".php", ".ps1", ".py", ".pyi", ".r", ".rb", ".rs", ".scala", ".sh", ".sql", ".swift"),
    *(".tex", ".toml", ".tsx", ".vue", ".yaml", ".yml"),
)
_NOT_READ = (
    *(".7z", ".rar", ".doc", ".docx", ".epub", ".odt", ".pdf", ".rtf"),
    *(".numbers", ".ods", ".xls"),
)
_NEEDS_RANDOM_ACCESS = (".parquet", ".feather", ".xlsx", ".zip")
_START_BYTES = 1 << 16  # `peek` gives this much of a file, to check what the file holds.


def format_of(name: str) -> str:
    """The suffix that names a file's format, in lower case: `.txt` for `a.TXT.gz`. May be empty."""
    path = PurePath(name.lower())
    if path.suffix in PACKED_TARS:
        return ".tar"
    return PurePath(path.stem).suffix if path.suffix in DECOMPRESSORS else path.suffix


def unpacked(file: Any, name: str) -> io.BufferedReader:
    """The content of the file called `name`, decompressed if its suffix says so."""
    suffix, decompress = format_of(name), DECOMPRESSORS.get(PurePath(name.lower()).suffix)
    # Reading ahead in Parquet would run on into other columns, such as audio.
    stream = io.BufferedReader(file, 1 << 10 if suffix == ".parquet" else _START_BYTES)
    refuse_placeholder(name, stream.peek())
    if suffix in _NEEDS_RANDOM_ACCESS and (decompress or not stream.seekable()):
        raise InputError(f"{name} cannot be read as a stream. Unpack it, and give the file itself.")
    if not decompress:
        return stream
    if not stream.peek():  # A failed download, which any decompressor would read as empty text.
        raise EOFError("the file has no bytes")
    return io.BufferedReader(decompress(stream), _START_BYTES)


def read_rows(stream: io.BufferedReader, name: str, corpus: Corpus) -> Rows:
    suffix = format_of(name)
    if suffix in (*_NOT_READ, *ARCHIVES):
        kind = "an archive within an archive" if suffix in ARCHIVES else f"a {suffix} file"
        raise InputError(
            f"{name} is {kind}, which montok does not read. Unpack it, or save it as text, JSON "
            "Lines, CSV, TSV, Parquet or .xlsx."
        )
    start = "" if suffix in BINARY else stream.peek().decode(corpus.encoding, "replace")
    # UTF-16 in Latin, Cyrillic or Thai script is valid UTF-8 too, but is full of NULs.
    if start.count("\0") > max(2, len(start) // 200):
        raise InputError(
            f"{name} is full of NUL bytes, so it is not {corpus.encoding} text. If the file has "
            "another encoding, name it with --encoding (such as utf-16 or utf-16-le). If it is "
            "compressed or a spreadsheet, give it the suffix that says so."
        )
    reader = _WITH_FIELDS.get(suffix, read_source_code if suffix in SOURCE_CODE else read_text)
    if corpus.text_field.isdecimal() and suffix in (".tsv", ".tab"):
        reader = partial(read_table, "\t")  # With no header to confirm it, a comma is only text.
    elif corpus.text_field.isdecimal() and reader is read_text:
        is_plain = isinstance(corpus, EvalCorpus) and "\t" not in start.partition("\n")[0]
        reader = read_text if is_plain else partial(read_table, "\t|;\t")
    return reader(stream, name, corpus)


def refuse_unused_options(names: Sequence[str], corpus: Corpus) -> None:
    """An option that no file's parser can use shows that the files are not what the user thinks."""
    found = set(map(format_of, names))
    has_archives = not found.isdisjoint(ARCHIVES)  # Their files are not yet known.
    has_plain_text = not found.issubset(_WITH_FIELDS)
    as_table = corpus.text_field.isdecimal() or has_archives
    has_fields = as_table or not found.isdisjoint(_WITH_FIELDS)
    has_tables = (as_table and has_plain_text) or not found.isdisjoint(_TABLES)
    has_split = any(PurePath(name).match(f"{corpus.split}/*.arrow") for name in names)
    for option, is_given, applies, formats in (
        ("--text-field", corpus.text_field != Corpus.text_field, has_fields, "tables and records"),
        ("--no-quotes", not corpus.quotes, has_tables, "CSV and TSV files"),
        ("--documents", corpus.documents != Corpus.documents, has_plain_text, "plain text"),
        ("--split", corpus.split, has_split, "datasets"),
        ("--config", corpus.config, False, "datasets given as hf://datasets/ORG/NAME"),
    ):
        if is_given and not applies and not isinstance(corpus, EvalCorpus):
            raise InputError(
                f"{option} applies only to {formats}, and {corpus} has none. Leave the option out "
                "or, if a file's suffix does not name its format, correct the suffix."
            )
