"""Decompress a stream, and fail on any part of it that is damaged."""

import bz2
import gzip
import io
import lzma
import sys
from collections.abc import Callable
from functools import partial
from typing import IO, Any

from montok.runtime.extras import needs_extra

_CHUNK = 1 << 16


class _Decompressed(io.RawIOBase):
    """Compressed streams end to end, as parallel compressors and Wikipedia's dumps write them.

    `bz2.open` and `lzma.open` would take a damaged later stream, or xz's padding, for the end of
    the file, and lose the rest without an error.
    """

    def __init__(self, new_decompressor: Callable[[], Any], file: IO[bytes]) -> None:
        self._new_decompressor, self._file = new_decompressor, file
        self._stream: Any = None
        self._position = 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def readinto(self, buffer: Any) -> int:
        chunk = b""
        while not chunk:
            data = b""
            if not self._stream or self._stream.eof:
                data, self._stream = self._stream.unused_data if self._stream else b"", None
                while not (data := data.lstrip(b"\0")):
                    if not (data := self._file.read(_CHUNK)):
                        return 0
                self._stream = self._new_decompressor()
            elif self._stream.needs_input and not (data := self._file.read(_CHUNK)):
                raise EOFError("the file ends in the middle of a compressed stream")
            chunk = self._stream.decompress(data, len(buffer))
        buffer[: len(chunk)] = chunk
        self._position += len(chunk)
        return len(chunk)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """For tarfile, which never seeks from the end. Going back decompresses again."""
        offset += self._position if whence == io.SEEK_CUR else 0
        if offset < self._position:
            self._stream, self._position = None, self._file.seek(0)
        while self._position < offset and self.read(min(offset - self._position, _CHUNK)):
            pass
        return self._position


def _zstd_decompressor() -> Any:
    with needs_extra("train"):
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

    # The default limit refuses files from `zstd --long=31`, such as the Reddit dumps.
    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31})


PACKED_TARS = (".tgz", ".tbz2", ".txz", ".tzst")
"""Short for `.tar.gz` and the like."""

DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    **dict.fromkeys((".gz", ".tgz"), gzip.open),
    **dict.fromkeys((".bz2", ".tbz2"), partial(_Decompressed, bz2.BZ2Decompressor)),
    **dict.fromkeys((".xz", ".txz"), partial(_Decompressed, lzma.LZMADecompressor)),
    **dict.fromkeys((".zst", ".zstd", ".tzst"), partial(_Decompressed, _zstd_decompressor)),
}
