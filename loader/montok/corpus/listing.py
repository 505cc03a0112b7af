"""List the files of a folder, a pattern or an archive. Nothing is unpacked to disk."""

import glob
import os
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from montok_manifests.errors import InputError

Member = tuple[str, int, Callable[[], Any]]
"""A file in an archive: its path, its size, and the function that opens it."""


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
