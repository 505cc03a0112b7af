"""What the measures need to know about Unicode: scripts, graphemes and normal forms."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, partial

from tokenizers import Regex, normalizers, pre_tokenizers

from montok.matching import any_of
from montok_manifests.errors import InputError

SCRIPTS = {
    "latn": "Latin", "cyrl": "Cyrillic", "arab": "Arabic", "hani": "Han", "deva": "Devanagari",
    "beng": "Bengali", "grek": "Greek", "hebr": "Hebrew", "thai": "Thai", "hang": "Hangul",
    "hira": "Hiragana", "kana": "Katakana", "adlm": "Adlam", "armn": "Armenian",
    "bali": "Balinese", "bopo": "Bopomofo", "bugi": "Buginese", "cakm": "Chakma",
    "cans": "Canadian_Aboriginal", "cher": "Cherokee", "copt": "Coptic", "ethi": "Ethiopic",
    "geor": "Georgian", "gujr": "Gujarati", "guru": "Gurmukhi", "java": "Javanese",
    "khmr": "Khmer", "knda": "Kannada", "lana": "Tai_Tham", "laoo": "Lao", "limb": "Limbu",
    "lisu": "Lisu", "mlym": "Malayalam", "mong": "Mongolian", "mtei": "Meetei_Mayek",
    "mymr": "Myanmar", "nkoo": "Nko", "olck": "Ol_Chiki", "orya": "Oriya", "sinh": "Sinhala",
    "sund": "Sundanese", "syrc": "Syriac", "taml": "Tamil", "telu": "Telugu", "tfng": "Tifinagh",
    "thaa": "Thaana", "tibt": "Tibetan", "vaii": "Vai", "yiii": "Yi",
}  # fmt: skip
"""By ISO 15924 code, the commonest first."""
UNSPACED_SCRIPTS = frozenset({
    "Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan", "Yi", "Tai_Tham",
    "Javanese", "Balinese",
})  # fmt: skip

_VIRAMA = 9  # A combining class.
_JOINER = "\u200d"


@cache
def script_of(character: str) -> str | None:
    """None for what all scripts share, such as spaces, punctuation and accents."""
    if not is_in_word(character) or _has_script("Common", character):
        return None
    if _has_script("Inherited", character):
        return None
    return next((name for name in SCRIPTS.values() if _has_script(name, character)), "Other")


def _has_script(script: str, character: str) -> bool:
    return not _remover(script).normalize_str(character)


@cache
def _remover(script: str) -> normalizers.Replace:
    # Python's tables have no scripts, but the regex engine in `tokenizers` has.
    return normalizers.Replace(Regex(rf"\p{{{script}}}"), "")


def is_mark(character: str) -> bool:
    return unicodedata.category(character)[0] == "M"


def is_in_word(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM"


def code_point(character: str) -> str:
    return f"U+{ord(character):04X}"


def name_of(character: str) -> str:
    return unicodedata.name(character, "<unnamed>")


def as_utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{text[:40]!a} is not valid Unicode. Give the text in UTF-8.") from None


def graphemes(text: str) -> list[str]:
    """What a reader takes for one character each. A conjunct is one, since it is drawn as one."""
    found: list[str] = []
    for cluster, _ in pre_tokenizers.Split(Regex(r"\X"), "isolated").pre_tokenize_str(text):
        last = found[-1].rstrip(_JOINER)[-1:] if found else ""
        if last and unicodedata.combining(last) == _VIRAMA and cluster[0].isalpha():
            found[-1] += cluster
        else:
            found.append(cluster)
    return found


nfc = partial(unicodedata.normalize, "NFC")


def precomposed(text: str) -> str:
    """NFC, but with the letters that NFC takes apart put together again."""
    pattern, letters = _excluded_letters()
    return pattern.sub(lambda match: letters[match[0]], nfc(text))


@cache
def _excluded_letters() -> tuple[re.Pattern[str], dict[str, str]]:
    """Unicode's composition exclusions, by what NFC makes of them."""
    decomposable = filter(unicodedata.decomposition, map(chr, range(0x20000)))
    letters = {nfc(letter): letter for letter in decomposable if len(nfc(letter)) > 1}
    return re.compile(any_of(letters)), letters


NORMAL_FORMS: dict[str, Callable[[str], str]] = {
    "NFC": nfc,
    "NFD": partial(unicodedata.normalize, "NFD"),
    "precomposed": precomposed,
}
