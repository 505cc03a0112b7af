"""How well a text comes back from encoding and decoding."""

import unicodedata
from collections.abc import Callable
from enum import IntEnum

from montok.evaluation.characters import nfc


class Fidelity(IntEnum):
    EXACT = 0
    EQUIVALENT = 1
    """The same in NFC, which Unicode holds to be the same text."""
    ALTERED = 2
    """The same but for case, spacing, invisible characters and compatibility forms."""
    LOST = 3


def comes_back(text: str, decoded: str, normalize: Callable[[str], str]) -> bool:
    return text == decoded or normalize(text) == normalize(decoded)


def fidelity(text: str, decoded: str) -> Fidelity:
    if text == decoded:
        return Fidelity.EXACT
    if comes_back(text, decoded, nfc):
        return Fidelity.EQUIVALENT
    # Most of what differs, differs in spacing alone, and that is the quicker thing to see.
    if "".join(text.split()) == "".join(decoded.split()) or _gist(text) == _gist(decoded):
        return Fidelity.ALTERED
    return Fidelity.LOST


class _Invisible(dict[int, int | None]):
    """For `str.translate`. U+2581 is among them because SentencePiece reads it as a space."""

    def __missing__(self, point: int) -> int | None:
        invisible = unicodedata.category(chr(point)) in ("Cc", "Cf", "Zs", "Zl", "Zp")
        self[point] = None if invisible or point == 0x2581 else point
        return self[point]


_INVISIBLE = _Invisible()


def _gist(text: str) -> str:
    return nfc(unicodedata.normalize("NFKD", text).casefold().translate(_INVISIBLE))
