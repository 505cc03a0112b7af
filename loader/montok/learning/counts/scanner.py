"""Kernels that split valid UTF-8 and check its NFC, and the Unicode tables that they use."""

import sys
import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Regex, normalizers

from montok.learning.jit import LANES, kernel, lowest_bit, matches, step
from montok.learning.sequences import Bytes, Int64s, Sequences
from montok.text.splits import QwenSplit, Split

_UNLIMITED = 2**62
_BLANK, _APOSTROPHE = b" '"
_AFTER_PUNCTUATION = tuple(b"\r\n/")
_LINE_BREAKS = tuple(b"\r\n")
_ZERO, _NINE = b"09"
_LOWER_CASE = 0x20  # The bit that an ASCII capital lacks.
_LONG_S = 0x17F  # It is an "s" where case is ignored.
_ONE_LETTER_ENDINGS = tuple(b"stmd")
_TWO_LETTER_ENDINGS = tuple(int.from_bytes(ending) for ending in (b"re", b"ve", b"ll"))
# The first bytes of non-ASCII whitespace. Some punctuation shares them, which lengthens chunks.
_TWO_BYTE_SPACE = 0xC2
_THREE_BYTE_SPACES = (0xE19A, 0xE280, 0xE281, 0xE380)

# A character may have several classes: under `marks`, ZWJ continues both words and other symbols.
WORD, NUMBER, OTHER, SPACE = 1, 2, 4, 8

# The bits of `composition_flags`. The low byte holds the combining class.
CHANGES = 1 << 8  # NFC replaces it wherever it stands, or may do.
JOINS_BACK = 1 << 9  # It composes with some earlier character.
JOINS_ON = 1 << 10  # Some later character may compose with it.
COMBINING_CLASS = 0xFF

# Planes 4 to 13 are empty and 15 and 16 are for private use. Leaving them out saves most of the
# time that these tables take; the tests compare every code point.
_IN_USE = np.r_[0:0xD800, 0xE000:0x40000, 0xE0000:0xE1000].astype("<u4")
_HANGUL_VOWELS, _HANGUL_FINALS = slice(0x1161, 0x1176), slice(0x11A8, 0x11C3)
_HANGUL_INITIALS, _HANGUL_SYLLABLES = slice(0x1100, 0x1113), slice(0xAC00, 0xD7A4)


class Rules(NamedTuple):
    """A `Split`, in the form that kernels take."""

    classes: Bytes
    max_digits: int
    contractions: bool
    qwen: bool


def rules_of(split: Split) -> Rules:
    digits, qwen = split.max_digits or _UNLIMITED, isinstance(split, QwenSplit)
    return Rules(character_classes(split), digits, split.contractions, qwen)


@kernel
def cut_pretokens(strings: Sequences, rules: Rules, bounds: Int64s, weights: Int64s) -> int:
    """Write the bounds of the pre-tokens, and the weight of each one's string. Returns how many."""
    text, documents, _ = strings
    found, bounds[0] = 0, documents[0]
    for i in range(len(documents) - 1):
        at, stop = documents[i], documents[i + 1]
        while at < stop:
            if rules.qwen:
                at = _qwen_pretoken_end(text, at, stop, rules)
            else:
                at = _pretoken_end(text, at, stop, rules)
            weights[np.uint64(found)], bounds[np.uint64(found + 1)] = strings.weights[i], at
            found += 1
    return found


@step
def _pretoken_end(text: Bytes, start: int, stop: int, rules: Rules) -> int:
    """Return the end of the pre-token at `start`, trying `Split.pattern`'s branches in order."""
    if rules.contractions and _byte(text, start) == _APOSTROPHE:
        if start + 1 < stop and text[start + 1] in _ONE_LETTER_ENDINGS:
            return start + 2
        if start + 2 < stop and text[start + 1] << 8 | text[start + 2] in _TWO_LETTER_ENDINGS:
            return start + 3
    first = start + 1 if _byte(text, start) == _BLANK and start + 1 < stop else start
    code_point, second = decode(text, first)
    classes = rules.classes[np.uint64(code_point)]
    if classes & WORD:
        return _run_end(text, second, stop, rules.classes, WORD, _UNLIMITED)
    if classes & NUMBER:
        return _run_end(text, second, stop, rules.classes, NUMBER, rules.max_digits - 1)
    if classes & OTHER:
        return _run_end(text, second, stop, rules.classes, OTHER, _UNLIMITED)
    end = _run_end(text, second, stop, rules.classes, SPACE, _UNLIMITED)
    return _whitespace_end(text, start, end, stop)


@step
def _qwen_pretoken_end(text: Bytes, start: int, stop: int, rules: Rules) -> int:
    """Like `_pretoken_end`, for `QwenSplit.pattern`."""
    first, second = decode(text, start)
    classes = rules.classes[np.uint64(first)]
    if classes & NUMBER or second == stop:
        return second
    following, third = decode(text, second)
    if first == _APOSTROPHE:
        letter = following | _LOWER_CASE
        if letter in _ONE_LETTER_ENDINGS or following == _LONG_S:
            return third
        if third < stop and letter << 8 | _byte(text, third) | _LOWER_CASE in _TWO_LETTER_ENDINGS:
            return third + 1
    next_classes = rules.classes[np.uint64(following)]
    if next_classes & WORD and first not in _LINE_BREAKS:
        return _run_end(text, third, stop, rules.classes, WORD, _UNLIMITED)
    if classes & WORD:
        return second
    if classes & OTHER or (first == _BLANK and next_classes & OTHER):
        end = _run_end(text, second, stop, rules.classes, OTHER, _UNLIMITED)
        while end < stop and _byte(text, end) in _LINE_BREAKS:
            end += 1
        return end
    end = _run_end(text, second, stop, rules.classes, SPACE, _UNLIMITED)
    for at in range(end, start, -1):
        if _byte(text, at - 1) in _LINE_BREAKS:
            return at
    return _whitespace_end(text, start, end, stop)


@step
def _whitespace_end(text: Bytes, start: int, end: int, stop: int) -> int:
    """A run of whitespace leaves its last character to the next pre-token, if it has several."""
    last = end - 1
    while text[last] & 0xC0 == 0x80:
        last -= 1
    return last if start < last and end < stop else end


@kernel
def cut_phrases(
    text: Bytes,
    documents: Int64s,
    rules: Rules,
    joins_blank: NDArray[np.bool_],
    words: Int64s,
    phrases: Int64s,
) -> tuple[int, int]:
    """Cut text into SuperBPE's pre-tokens, here called phrases, and cut the phrases into words.

    Writes the words' bounds in the text and the phrases' bounds in the words, and returns both
    numbers. A word starts with each phrase, and at each space unless `joins_blank` is true for the
    byte before the space.
    """
    found = whole = phrases[0] = 0
    words[0] = documents[0]
    for i in range(len(documents) - 1):
        at, stop = documents[i], documents[i + 1]
        while at < stop:
            end = _isolated_end(text, at, stop, rules)
            isolated = end > at
            while not isolated:
                # Letters are skipped, since a match never starts with one.
                end = _run_end(text, decode(text, end)[1], stop, rules.classes, WORD, _UNLIMITED)
                if end == stop or _isolated_end(text, end, stop, rules) > end:
                    break
                if _byte(text, end) == _BLANK and not joins_blank[_byte(text, end - 1)]:
                    found += 1
                    words[found] = end
            found, whole, at = found + 1, whole + 1, end
            words[found], phrases[whole] = end, found
    return found, whole


@step
def _isolated_end(text: Bytes, start: int, stop: int, rules: Rules) -> int:
    """Return the end of a match of `Split.superword_pattern` at `start`, or else `start`."""
    if rules.qwen:
        return _digit_group_end(text, start, stop, rules)
    blank = _byte(text, start) == _BLANK
    if blank and start + 1 == stop:
        return stop
    code_point, second = decode(text, start + blank)
    classes = rules.classes[np.uint64(code_point)]
    if classes & WORD:
        return start
    if classes & NUMBER:
        return _run_end(text, second, stop, rules.classes, NUMBER, rules.max_digits - 1)
    if classes & OTHER:
        end = _run_end(text, second, stop, rules.classes, OTHER, _UNLIMITED)
        if end == second:
            return start
        while end < stop and text[end] in _AFTER_PUNCTUATION:
            end += 1
        return end
    end = start
    while end < stop and text[end] == _BLANK:
        end += 1
    # Blanks leave their last one to a word that follows them.
    is_before_word = end < stop and blank and not rules.classes[decode(text, end)[0]] & SPACE
    return end - 1 if is_before_word else end


@step
def _digit_group_end(text: Bytes, start: int, stop: int, rules: Rules) -> int:
    """Return the end of a group of digits. Groups of three are counted from the right."""
    at = start
    while at < stop:
        code_point, after = decode(text, at)
        if not rules.classes[np.uint64(code_point)] & NUMBER:
            break
        at = end = after
        while end < stop and _ZERO <= _byte(text, end) <= _NINE:
            end += 1
        if end - at >= 3:
            return at + (end - at) % 3
    return at


@step
def _run_end(text: Bytes, at: int, stop: int, classes: Bytes, wanted: int, most: int) -> int:
    while at < stop and most > 0:
        code_point, after = decode(text, at)
        if not classes[np.uint64(code_point)] & wanted:
            break
        at = after
        most -= 1
    return at


@kernel
def cut_chunks(text: Bytes, documents: Int64s, bounds: Int64s) -> int:
    """Cut before each space that does not follow whitespace. Returns the number of chunks."""
    found = bounds[0] = 0
    for i in range(len(documents) - 1):
        start, stop = documents[i], documents[i + 1]
        for block in range(start + 1, stop, LANES):
            blanks = blanks_in(text, block, stop)
            while blanks:
                at = bounds[np.uint64(found + 1)] = block + lowest_bit(blanks)
                found += not _may_follow_space(text, at)
                blanks &= blanks - 1
        found += 1
        bounds[found] = stop
    return found


@step
def blanks_in(text: Bytes, block: int, stop: int) -> int:
    """Return a bit for each space among the `LANES` bytes from `block`, up to `stop`."""
    return matches(text, block, _BLANK) & ~(-2 << min(stop - block - 1, LANES - 1))


@step
def _may_follow_space(text: Bytes, at: int) -> bool:
    """Whether the character before `at` may be whitespace.

    This has no branch, because text that mixes character widths would cause a misprediction at
    every word.
    """
    pair = text[at - 3] << 8 | text[at - 2]
    is_wide_space = text[at - 2] == _TWO_BYTE_SPACE
    for start in _THREE_BYTE_SPACES:
        is_wide_space |= pair == start
    return bool((text[at - 1] <= _BLANK) | is_wide_space)


@kernel
def flag_unnormalized(
    text: Bytes, documents: Int64s, flags: NDArray[np.uint16], flagged: NDArray[np.bool_]
) -> None:
    """Flag every document that NFC changes. A few that NFC leaves alone are flagged too."""
    for i in range(len(documents) - 1):
        flagged[i] = _may_change(text, documents[i], documents[i + 1], flags)


@step
def _may_change(text: Bytes, at: int, stop: int, flags: NDArray[np.uint16]) -> bool:
    """Unicode's quick check, with its "maybe" narrowed to starters that can compose at all."""
    starter = previous_class = 0
    while at < stop:
        code_point, at = decode(text, at)
        own = flags[np.uint64(code_point)]
        combining_class = own & COMBINING_CLASS
        out_of_order = (combining_class > 0) & (combining_class < previous_class)
        composes = (own & JOINS_BACK > 0) & (starter & JOINS_ON > 0)
        if (own & CHANGES > 0) | out_of_order | composes:
            return True
        previous_class = combining_class
        starter = starter if combining_class else own
    return False


@step
def decode(text: Bytes, at: int) -> tuple[int, int]:
    """Return the code point at `at`, and the offset of the next character."""
    lead = _byte(text, at)
    if lead < 0x80:
        return lead, at + 1
    second = _byte(text, at + 1) & 0x3F
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, at + 2
    third = _byte(text, at + 2) & 0x3F
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | second << 6 | third, at + 3
    return (lead & 0x07) << 18 | second << 12 | third << 6 | _byte(text, at + 3) & 0x3F, at + 4


@step
def _byte(text: Bytes, at: int) -> int:
    # With an unsigned index, numba leaves out its check for negative indices.
    return np.int64(text[np.uint64(at)])  # type: ignore[return-value]


@cache
def character_classes(split: Split) -> Bytes:
    """Return the class bits of every code point, according to the regex engine in `tokenizers`.

    Python's own tables follow another Unicode version, and would disagree with the saved file.
    """
    patterns = {WORD: split.word, NUMBER: r"\p{N}", OTHER: split.other, SPACE: r"\s"}
    classes = np.full(sys.maxunicode + 1, OTHER, np.uint8)
    classes[_IN_USE] = 0
    characters = _IN_USE.tobytes().decode("utf-32-le")
    for bit, pattern in patterns.items():
        members = normalizers.Replace(Regex(f"[^{pattern}]+"), "").normalize_str(characters)
        classes[np.frombuffer(members.encode("utf-32-le"), "<u4")] |= bit
    return classes


@cache
def composition_flags() -> NDArray[np.uint16]:
    """Return the flags of every code point that `_may_change` needs to prove that text is in NFC.

    Python's tables are safe for this in any Unicode version: the NFC of known characters never
    changes, and characters that Python does not know are flagged.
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
