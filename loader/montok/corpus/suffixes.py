"""What a file's name says of its format, and which files of a folder or an archive are read."""

import logging
import re
from collections.abc import Sequence
from pathlib import PurePath

from montok.corpus.compression import DECOMPRESSORS
from montok.corpus.spec import Corpus

_log = logging.getLogger(__name__)

JSON = (".jsonl", ".ndjson", ".jl", ".json")
DATA = (".txt", *JSON, ".csv", ".tsv", ".parquet")
MARKDOWN = (".md", ".markdown")
ARCHIVES = (".zip", ".tar")
SOURCE_CODE = (
    *(".asm", ".bash", ".c", ".cc", ".clj", ".cpp", ".cs", ".css", ".cu", ".cxx", ".dart", ".erl"),
    *(".ex", ".f90", ".go", ".h", ".hpp", ".hs", ".java", ".js", ".jsx", ".kt", ".lean"),
    *(".lua", ".m", ".ml", ".php", ".pl", ".ps1", ".py", ".pyi", ".r", ".rb", ".rs", ".rst"),
    *(".scala", ".sh", ".sql", ".swift", ".tex", ".toml", ".ts", ".tsx", ".vue", ".yaml", ".yml"),
)

_SHORT_FORMS = {".tgz": ".gz", ".tbz2": ".bz2", ".txz": ".xz", ".tzst": ".zst"}
# Beside a folder's text: a repo's own pages, what datasets saves, and Excel's lock files.
_NOT_TEXT = re.compile(
    r"(readme|licen[cs]e)(\.[^.]*)?|(contributing|changelog)\.md"
    r"|dataset_(infos?|dict)\.json|~\$.*\.xlsx"
)
# A download from Leipzig has these beside NAME_10K-sentences.txt, and they have columns too.
_LEIPZIG_TABLE = re.compile(r"_\d+[KM]-(co_[ns]|inv_\w+|meta|sources|words\w*)\.txt$")


def suffixes_of(name: str) -> tuple[str, str]:
    """That of the format and that of the compression, in lower case. Either may be empty."""
    path = PurePath(name.lower())
    if path.suffix in _SHORT_FORMS:
        return ".tar", _SHORT_FORMS[path.suffix]
    if path.suffix in DECOMPRESSORS:
        return PurePath(path.stem).suffix, path.suffix
    return path.suffix, ""


def is_corpus_file(name: str, kinds: Sequence[str] = DATA) -> bool:
    """Whether a file of a folder or an archive is part of the corpus."""
    suffix, compression = suffixes_of(name)
    if _NOT_TEXT.fullmatch(PurePath(name).name.lower()):
        return False
    return suffix in kinds or (not suffix and bool(compression))


def is_chosen(name: str, kinds: Sequence[str], corpus: Corpus) -> bool:
    by_column = corpus.text_field.isdecimal()
    return is_corpus_file(name, kinds) and not (by_column and _LEIPZIG_TABLE.search(name))


def kinds_in_archive(corpus: Corpus) -> Sequence[str]:
    """Among source code, JSON and tables are settings and fixtures, with no field of text."""
    if corpus.documents == "lines":
        return (*DATA, *MARKDOWN, ".xlsx")
    return (".txt", *MARKDOWN, *SOURCE_CODE)


def chosen_in(folder: str, names: Sequence[str], corpus: Corpus) -> list[str]:
    """Beside a folder's data, Markdown, spreadsheets and archives are its notes and its copies."""
    usual = DATA if corpus.documents == "lines" else kinds_in_archive(corpus)
    for kinds in (usual, (*DATA, *MARKDOWN, ".xlsx", *ARCHIVES)):
        if chosen := {name for name in names if is_chosen(name, kinds, corpus)}:
            note_left_out(folder, [name for name in names if name not in chosen], corpus)
            return sorted(chosen)
    return []


def note_left_out(place: str, names: Sequence[str], corpus: Corpus) -> None:
    if not names:
        return
    has_code = any(suffixes_of(name)[0] in SOURCE_CODE for name in names)
    advice = " To read source code, pass --documents files." * (
        has_code and corpus.documents == "lines"
    )
    _log.warning("Files left out of %s: %d, such as %s.%s", place, len(names), min(names), advice)
