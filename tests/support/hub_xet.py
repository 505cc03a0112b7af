"""Xet's storage service, as far as hf_xet uses it. Files travel as chunks, packed in xorbs.

The client is told not to compress, so a chunk is a header of 8 bytes and then its content.
"""

import hashlib
import struct
from dataclasses import dataclass, field

from support.hub_repos import Stored

_RECORD = 48
_END = b"\xff" * 32
_HAS_VERIFICATION, _HAS_SHA256 = 1 << 31, 1 << 30
_CHUNK_BYTES = 2**16


@dataclass
class XetStore:
    xorbs: dict = field(default_factory=dict)
    """The chunks of each, by its hash."""

    def add_xorb(self, hash, body):
        chunks = []
        while body and not body.startswith(b"XETBLOB"):  # A footer may follow.
            size, compression = int.from_bytes(body[1:4], "little"), body[4]
            assert compression == 0
            chunks.append(body[8 : 8 + size])
            body = body[8 + size :]
        self.xorbs[hash] = chunks

    def files_of(self, shard):
        """A shard says which chunks make each file."""
        records = (shard[start : start + _RECORD] for start in range(_RECORD, len(shard), _RECORD))
        while not (header := next(records)).startswith(_END):
            flags, count = struct.unpack_from("<II", header, 32)
            terms = [struct.unpack("<32s8xII", next(records)) for _ in range(count)]
            for _ in range(count * bool(flags & _HAS_VERIFICATION) + bool(flags & _HAS_SHA256)):
                next(records)
            chunks = (c for xorb, start, end in terms for c in self.xorbs[_hex(xorb)][start:end])
            yield Stored(b"".join(chunks), lfs=True)


def as_xorb(content):
    """The bytes to download, and the number of chunks in them."""
    chunks = [content[at : at + _CHUNK_BYTES] for at in range(0, len(content), _CHUNK_BYTES)]
    sizes = (len(chunk).to_bytes(3, "little") for chunk in chunks)
    packed = (b"\0%s\0%s%s" % (size, size, c) for size, c in zip(sizes, chunks, strict=True))
    return b"".join(packed), len(chunks)


def reconstruction(content, url):
    """How to put a file together from the one xorb at `url`."""
    xorb, count = as_xorb(content)
    hash, chunks = hashlib.sha256(xorb).hexdigest(), {"start": 0, "end": count}
    source = {"range": chunks, "url": url, "url_range": {"start": 0, "end": len(xorb) - 1}}
    return {
        "offset_into_first_range": 0,
        "terms": [{"hash": hash, "unpacked_length": len(content), "range": chunks}],
        "fetch_info": {hash: [source]},
    }


def _hex(hash):
    """Xet writes a hash as four little-endian words."""
    return "".join(f"{word:016x}" for word in struct.unpack("<4Q", hash))
