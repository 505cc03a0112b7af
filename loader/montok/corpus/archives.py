"""The files within a zip or a tar, each as a stream. Nothing is unpacked to disk."""

import io
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, NamedTuple

from montok.corpus.compression import CHUNK, ChunkStream


class Member(NamedTuple):
    path: str
    open: Callable[[], IO[bytes]]
    """A tar's member can be opened only until the next one is asked for."""


def zip_members(stream: IO[bytes]) -> Iterator[Member]:
    """In order of path, as in a folder."""
    with zipfile.ZipFile(stream) as archive:
        # Windows PowerShell writes backslashes.
        parts = {part.filename.replace("\\", "/"): part for part in archive.infolist()}
        for path in sorted(parts):
            if not path.endswith("/"):
                yield Member(path, partial(_unzipped, archive, parts[path]))


def tar_members(stream: IO[bytes]) -> Iterator[Member]:
    """In the order in which they are stored, since a tar has no index."""
    with tarfile.open(fileobj=stream, mode="r|", bufsize=CHUNK) as archive:
        for part in archive:
            if part.isfile() and (file := archive.extractfile(part)):
                yield Member(part.name, partial(_one_way, file))
        # tarfile takes a damaged or missing header for the end, and stops before gzip's checksum.
        rest = {not c.strip(b"\0") for c in iter(partial(archive.fileobj.read, CHUNK), b"")}
        if rest != {True}:
            raise EOFError("it does not end as a tar archive does")


def _unzipped(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return archive.open(part)
    except RuntimeError:
        cause = "a file in it has a password or a rare compression, so unpack it first"
        raise OSError(0, cause) from None


def _one_way(file: IO[bytes]) -> IO[bytes]:
    """tarfile's own stream fails when it is asked whether it can seek."""
    return io.BufferedReader(ChunkStream(iter(partial(file.read, CHUNK), b"")))
