"""What a file's name says of its format, and which files of a folder or an archive are read."""

import logging
import re
from collections.abc import Mapping
from pathlib import PurePath

from montok.corpus.compression import DECOMPRESSORS
from montok.corpus.spec import Corpus
from montok_manifests.errors import InputError, first_few

_log = logging.getLogger(__name__)

TEXT = ("", ".txt", ".text", ".md", ".markdown", ".rst", ".dev", ".devtest")
JSON = (".jsonl", ".ndjson", ".jl", ".json")
TABLES = (".csv", ".tsv", ".tab")
BINARY = (".arrow", ".feather", ".parquet", ".xlsx")
WITH_FIELDS = (*JSON, *TABLES, *BINARY)
ARCHIVES = (".zip", ".tar")
NOT_READ = (
    *(".7z", ".rar", ".doc", ".docx", ".epub", ".odt", ".pdf", ".rtf"),
    *(".numbers", ".ods", ".xls"),
)
SOURCE_CODE = (
    *(".asm", ".bash", ".c", ".cc", ".clj", ".cpp", ".css", ".cu", ".cxx", ".dart", ".erl", ".ex"),
    *(".f90", ".go", ".h", ".hpp", ".hs", ".java", ".js", ".jsx", ".kt", ".lean", ".lua", ".m"),
    *(".php", ".ps1", ".py", ".pyi", ".r", ".rb", ".rs", ".scala", ".sh", ".sql", ".swift"),
    *(".tex", ".toml", ".tsx", ".vue", ".yaml", ".yml"),
)
# These are source code only under `--documents files`, since train.pl is more often Polish.
_CODE_OR_LANGUAGE = (".cs", ".ml", ".pl", ".ts")

_SHORT_FORMS = {".tgz": ".gz", ".tbz2": ".bz2", ".txz": ".xz", ".tzst": ".zst"}
_NO_CORPUS = re.compile(
    r"""(^|/)(
        \.[^./].* | __pycache__/.* | ~\$.*\.xlsx | thumbs\.db | desktop\.ini
        | (readme|licen[cs]e|copying)([-_](mit|apache|code|data|..))?(\.[^./]*)?
        | (notice|authors|citation|contributing|changelog|makefile|dockerfile)(\.md|\.rst)?
        | notes\.md | requirements\.txt | (md5|sha\d+)sums(\.txt)?
        # What `datasets` saves beside its Arrow files, and Spark beside its Parquet files.
        | dataset_(infos?|dict)\.json | state\.json | cache-\w+\.arrow
        | _(success|(common_)?metadata|(committed|started)_\d+)
        # The word lists that a download from Leipzig has beside NAME_10K-sentences.txt.
        | .*_\d+[km]-(co_[ns]|inv_\w+|meta|sources|words\w*)\.txt | .*-import\.sql
        # Pictures, sound, checksums and settings.
        | .*\.(png|jpe?g|gif|svg|webp|ico|wav|mp3|flac|ogg|opus|m4a|mp4|webm
            |md5|sha\d+|crc|lock|cff|cfg|ini|ipynb|pyc)
    )$""",
    re.VERBOSE | re.IGNORECASE,
)
_DATASET_DICT = re.compile(r"(.*/|)dataset_dict\.json")
_MANIFEST = re.compile(r"(.*/|)manifests/[a-z]{3}_[a-z]{4}\.json")
_NAME_THE_FILES = "To choose the files yourself, give a pattern such as 'folder/**/*.txt'."


def suffixes_of(name: str) -> tuple[str, str]:
    """The suffixes of the format and of the compression, in lower case. Either may be empty."""
    path = PurePath(name.lower())
    if path.suffix in _SHORT_FORMS:
        return ".tar", _SHORT_FORMS[path.suffix]
    if path.suffix in DECOMPRESSORS:
        return PurePath(path.stem).suffix, path.suffix
    return path.suffix, ""


def is_no_corpus(name: str) -> bool:
    """Whether a file is plainly something else, such as a licence or a checksum."""
    return bool(_NO_CORPUS.search(PurePath(name).name))


def has_known_format(name: str) -> bool:
    return suffixes_of(name)[0] in (*TEXT, *WITH_FIELDS, *ARCHIVES)


def choose_files(folder: str, sizes: Mapping[str, int], corpus: Corpus) -> set[str]:
    """The paths to read from a folder or an archive. Leaving out possible text is an error.

    `sizes` has the bytes of each file, by its path from `folder` with forward slashes.
    """
    paths = _without_montok_output([path for path in sizes if not _NO_CORPUS.search(path)])
    # `DatasetDict.save_to_disk` writes a subfolder for each split, and only one is meant.
    for root in (match[1] for match in map(_DATASET_DICT.fullmatch, sizes) if match):
        splits = {p: p.removeprefix(root).partition("/")[0] for p in paths if p.startswith(root)}
        if (split := corpus.split or "train") not in splits.values():
            names = ", ".join(sorted(set(splits.values())))
            raise InputError(f"{folder} has the splits {names}. Choose one with --split.")
        paths -= {path for path in splits if splits[path] != split}

    def with_suffix(*suffixes: str) -> set[str]:
        return {path for path in paths if suffixes_of(path)[0] in suffixes}

    if corpus.documents == "files" and (bulk := with_suffix(*SOURCE_CODE, *_CODE_OR_LANGUAGE)):
        chosen = bulk | with_suffix(*TEXT)  # A repository's JSON and tables are its fixtures.
        advice = "With --documents files, a folder of source code gives only code and plain text."
    else:
        chosen = bulk = with_suffix(*TEXT, *WITH_FIELDS, *ARCHIVES)
        advice = "To read source code, pass --documents files."
        if unknown := sorted(paths - chosen - with_suffix(*SOURCE_CODE)):
            raise InputError(
                f"{folder} holds files whose format montok does not know: {first_few(unknown)}. "
                f"Move them away. {_NAME_THE_FILES}"
            )
    left_out = sorted(paths - chosen)
    if sum(sizes[path] for path in left_out) > sum(sizes[path] for path in bulk):
        raise InputError(
            f"Most of {folder} would be left out: {first_few(left_out)}. {advice} {_NAME_THE_FILES}"
        )
    if not chosen:
        raise InputError(f"{folder} holds no file with text. Check the path. {_NAME_THE_FILES}")
    if left_out:
        _log.warning("Not reading %s in %s. %s", first_few(left_out), folder, advice)
    return chosen


def _without_montok_output(paths: list[str]) -> set[str]:
    """Drop suites and tokenizers' subfolders, which `--out` may have put within the corpus."""
    suites = {re.escape(match[1]) for match in map(_MANIFEST.fullmatch, paths) if match}
    outputs = [rf"{suite}(index\.jsonl$|manifests/|\w+_tokenizers/)" for suite in suites]
    configs = (path for path in paths if path.endswith("/tokenizer_config.json"))
    outputs += [re.escape(path.removesuffix("tokenizer_config.json")) for path in configs]
    return {path for path in paths if not any(re.match(output, path) for output in outputs)}
