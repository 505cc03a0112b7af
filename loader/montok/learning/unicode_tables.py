"""What the scanning kernels know about each code point."""

import sys
import unicodedata
from functools import cache

import numpy as np
from numpy.typing import NDArray
from tokenizers import Regex, normalizers

from montok.learning.sequences import Bytes
from montok.pipeline import Split

# Bits, not values: under `marks`, ZWJ continues a word and also a run of other symbols.
WORD, NUMBER, OTHER, SPACE = 1, 2, 4, 8

# Above the combining class, which takes the low byte.
CHANGES = 1 << 8  # NFC replaces it wherever it stands, or may do.
JOINS_BACK = 1 << 9  # It composes with some earlier character.
JOINS_ON = 1 << 10  # Some later character may compose with it.
COMBINING_CLASS = 0xFF

# Planes 4 to 13 are empty and 15 and 16 are for private use. Leaving them out saves most of the
# time that these tables take; the tests compare every code point.
_IN_USE = np.r_[0:0xD800, 0xE000:0x40000, 0xE0000:0xE1000].astype("<u4")
_HANGUL_VOWELS, _HANGUL_FINALS = slice(0x1161, 0x1176), slice(0x11A8, 0x11C3)
_HANGUL_INITIALS, _HANGUL_SYLLABLES = slice(0x1100, 0x1113), slice(0xAC00, 0xD7A4)


@cache
def character_classes(split: Split) -> Bytes:
    """The classes of each code point, asked of the regex engine in `tokenizers` itself.

    Python's own tables follow another Unicode version, and would disagree with the saved file.
    """
    classes = np.full(sys.maxunicode + 1, OTHER, np.uint8)
    classes[_IN_USE] = 0
    characters = _IN_USE.tobytes().decode("utf-32-le")
    patterns = {WORD: split.word, NUMBER: r"\p{N}", OTHER: split.other, SPACE: r"\s"}
    for bit, pattern in patterns.items():
        members = normalizers.Replace(Regex(f"[^{pattern}]+"), "").normalize_str(characters)
        classes[np.frombuffer(members.encode("utf-32-le"), "<u4")] |= bit
    return classes


@cache
def composition_flags() -> NDArray[np.uint16]:
    """Enough to prove that text is in NFC already. `tokenizers` normalises the rest.

    Python's tables are safe for that in any version: the NFC of known characters never changes,
    and the characters that Python does not know are flagged.
    """
    flags = np.full(sys.maxunicode + 1, CHANGES, np.uint16)
    known = [c for c in _IN_USE.tobytes().decode("utf-32-le") if unicodedata.category(c) != "Cn"]
    flags[list(map(ord, known))] = list(map(unicodedata.combining, known))
    for character in filter(unicodedata.decomposition, known):
        parts = unicodedata.decomposition(character).split()
        if not unicodedata.is_normalized("NFC", character):
            flags[ord(character)] |= CHANGES
        elif not parts[0].startswith("<"):  # NFC ignores <compatibility> decompositions.
            flags[[ord(character), int(parts[0], 16)]] |= JOINS_ON
            flags[int(parts[1], 16)] |= JOINS_BACK
    # Hangul composes by arithmetic, so the tables do not list it.
    flags[np.r_[_HANGUL_INITIALS, _HANGUL_SYLLABLES]] |= JOINS_ON
    flags[np.r_[_HANGUL_VOWELS, _HANGUL_FINALS]] |= JOINS_BACK
    return flags
