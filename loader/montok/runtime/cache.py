"""What is slow to make and the same in every run: compiled code and Unicode tables."""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from montok.runtime.files import write_together
from montok_manifests.errors import MontokError

_log = logging.getLogger(__name__)

_DIGEST_BYTES = 32


def kept(name: str, key: object, make: Callable[[], bytes]) -> bytes:
    """What `make` gave in an earlier run with a `key` of the same `repr`, or else gives now.

    A file that a crash or a full disk has damaged counts as missing: its code could crash us.
    """
    file = f"{name}-{_digest(repr(key).encode()).hex()[:32]}"
    for folder in _folders():
        with suppress(OSError):
            stored = (folder / file).read_bytes()
            if stored[:_DIGEST_BYTES] == _digest(content := stored[_DIGEST_BYTES:]):
                return content
    content = make()
    for folder in _folders():
        with suppress(MontokError):
            write_together(folder, {file: _digest(content) + content})
            return content
    _warn_of_no_cache()
    return content


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _folders() -> list[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "montok")]
    users = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [Path(__file__).with_name("__pycache__"), Path(users, "montok")]


@cache
def _warn_of_no_cache() -> None:
    _log.warning(
        "There is no place to keep compiled code, so every run compiles it again. "
        "Set NUMBA_CACHE_DIR to a folder that you can write."
    )
