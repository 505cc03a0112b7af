"""List the files of a folder, a pattern or an archive, and choose those that are to be read.

Nothing is unpacked to disk.
"""

import glob
import logging
import os
import re
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any

from montok.corpus.readers import KNOWN_FORMATS, SOURCE_CODE, TEXT, format_of
from montok.corpus.spec import Corpus
from montok_manifests.errors import InputError, first_few

_log = logging.getLogger(__name__)

Member = tuple[str, int, Callable[[], Any]]
"""A file in an archive: its path, its size, and the function that opens it."""

# These are source code only under `--documents files`, since train.pl is more often Polish.
_CODE_OR_LANGUAGE = (".cs", ".ml", ".pl", ".ts")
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


def files_in(folder: str) -> list[str]:
    """The files that are not hidden, at any depth, in order of path."""
    return _in_order(str(Path(parent, name)) for parent, names in _walk(folder) for name in names)


def matches_of(pattern: str) -> list[str]:
    """Like `glob`, whose `**` would skip unreadable folders and follow links in circles."""
    parts = Path(pattern).parts
    if "**" not in parts:
        return _in_order(glob.glob(pattern))
    before, after = parts[: parts.index("**")], parts[parts.index("**") + 1 :] or ("*",)
    roots = filter(os.path.isdir, glob.glob(str(Path(*before))))
    folders = (glob.escape(folder) for root in roots for folder, _ in _walk(root))
    found = {path for folder in folders for path in matches_of(str(Path(folder, *after)))}
    return _in_order(path for path in found if after != ("*",) or not os.path.isdir(path))


def _in_order(paths: Iterable[str]) -> list[str]:
    """The same order on every system, although Windows's backslash sorts after the digits."""
    return sorted(paths, key=lambda path: path.replace(os.sep, "/"))


def _walk(root: str) -> Iterator[tuple[str, list[str]]]:
    """Follow links, but enter each folder once. An unreadable folder is an error."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read the folder {error.filename}: {error.strerror}.")

    seen = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        is_new = os.path.realpath(folder) not in seen
        seen.add(os.path.realpath(folder))
        subfolders[:] = sorted(name for name in subfolders if is_new and name[0] != ".")
        if is_new:
            yield folder, [name for name in names if name[0] != "."]


def zip_members(stream: IO[bytes]) -> Iterator[Member]:
    """In order of path, as in a folder. A path that occurs twice gives two files."""
    archive = zipfile.ZipFile(stream)
    for part in archive.infolist():
        part.filename = part.filename.replace("\\", "/")  # Windows PowerShell writes backslashes.
    for part in sorted(archive.infolist(), key=lambda part: part.filename):
        opener = _link if stat.S_ISLNK(part.external_attr >> 16) else partial(archive.open, part)
        if not part.is_dir():
            yield part.filename, part.file_size, opener


def tar_members(stream: IO[bytes]) -> Iterator[Member]:
    """In stored order, since a compressed tar can only be read quickly from front to back."""
    archive = tarfile.TarFile(fileobj=stream)
    for part in archive:
        opener = partial(archive.extractfile, part) if part.isfile() else _link
        if not part.isdir():
            yield part.name.removeprefix("./"), part.size, opener
    # tarfile takes a damaged or missing header for the end, and stops before gzip's checksum.
    rest_is_zero = {not chunk.strip(b"\0") for chunk in iter(partial(stream.read, 1 << 16), b"")}
    if rest_is_zero != {True}:
        raise EOFError("the file does not end as a tar archive does")


def _link() -> None:
    raise OSError(0, "the archive holds only a link to this file, so unpack the archive first")


def is_no_corpus(name: str) -> bool:
    """Whether a file is plainly something else, such as a licence or a checksum."""
    return bool(_NO_CORPUS.search(Path(name).name))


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
        return {path for path in paths if format_of(path) in suffixes}

    if corpus.documents == "files" and (bulk := with_suffix(*SOURCE_CODE, *_CODE_OR_LANGUAGE)):
        chosen = bulk | with_suffix(*TEXT)  # A repository's JSON and tables are its fixtures.
        advice = "With --documents files, a folder of source code gives only code and plain text."
    else:
        chosen = bulk = with_suffix(*KNOWN_FORMATS)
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
