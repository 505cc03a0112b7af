"""Decompress a stream, and fail on any part of it that is damaged."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable, Iterator
from typing import IO, Any

from montok.runtime.extras import needs_extra

CHUNK = 1 << 16


def decompress(file: Any, suffix: str) -> Any:
    buffered = io.BufferedReader(file)
    # A failed download leaves no bytes, which every decompressor would read as an empty corpus.
    if not buffered.peek(1):
        raise EOFError("it has no bytes")
    return DECOMPRESSORS[suffix](buffered)


class ChunkStream(io.RawIOBase):
    """A file that reads from an iterator."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._chunk = chunks, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._chunk = self._chunk or next(self._chunks, b"")
        size = min(len(buffer), len(self._chunk))
        buffer[:size], self._chunk = self._chunk[:size], self._chunk[size:]
        return size


def _decompressed(file: IO[bytes], decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """Compressed streams end to end, as parallel compressors and Wikipedia's dumps write them.

    `bz2.open` and `lzma.open` take a damaged later stream, or xz's padding, for the file's end.
    """
    left_over = b""
    while data := left_over or file.read(CHUNK):
        stream, data, left_over = decompressor(), data.lstrip(b"\0"), b""
        if not data:
            continue
        while not stream.eof:
            if stream.needs_input and not (data := data or file.read(CHUNK)):
                raise EOFError("it ends in the middle of a compressed stream")
            chunk, data = stream.decompress(data, CHUNK), b""
            if chunk:
                yield chunk
        left_over = stream.unused_data


def _unzstd(file: IO[bytes]) -> Any:
    with needs_extra("train"):
        import pyarrow

    return pyarrow.CompressedInputStream(file, "zstd")


DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": lambda file: ChunkStream(_decompressed(file, bz2.BZ2Decompressor)),
    ".xz": lambda file: ChunkStream(_decompressed(file, lzma.LZMADecompressor)),
    ".zst": _unzstd,
    ".zstd": _unzstd,
}
