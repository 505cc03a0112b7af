"""Which script a character, a text or a language is written in.

A script's code is its ISO 15924 code in lower case, as in the second half of a language code.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache

from fontTools.unicodedata import Scripts, script

from montok.text.characters import is_in_word
from montok_manifests.errors import InputError
from montok_manifests.languages import resolve_language

UNSPACED_SCRIPTS = frozenset({
    "Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan", "Yi", "Tai_Tham",
    "Javanese", "Balinese",
})  # fmt: skip

# ISO 15924 has codes for mixtures and variants of scripts, which Unicode lists only separately.
_PARTS = {
    "hans": ("hani",),
    "hant": ("hani",),
    "jpan": ("hani", "hira", "kana"),
    "hrkt": ("hira", "kana"),
    "kore": ("hang", "hani"),
    "aran": ("arab",),
}
_SHARED = ("zyyy", "zinh", "zzzz")  # Common, Inherited and Unknown.
# How language codes name the scripts that are parts of a mixture.
_IN_LANGUAGE_CODES = {"hani": "hans", "hira": "jpan", "kana": "jpan"}


def is_script(code: str) -> bool:
    return code in _PARTS or code.title() in Scripts.NAMES


@cache
def script_of(character: str) -> str | None:
    """Unicode's name for a character's script. None for spaces, punctuation and accents."""
    code = _code_of(character)
    return Scripts.NAMES[code.title()] if is_in_word(character) and code not in _SHARED else None


def is_unspaced(characters: Mapping[str, int]) -> bool:
    """Whether most letters are of scripts that put no spaces between words."""
    letters: Counter[bool] = Counter()
    for character, count in characters.items():
        if script := script_of(character):
            letters[script in UNSPACED_SCRIPTS] += count
    return letters[True] > letters[False]


def script_of_text(texts: Iterable[str]) -> str | None:
    return main_script(Counter("".join(texts)))


def main_script(characters: Mapping[str, int]) -> str | None:
    """The code of the script with the most of these characters. Japanese is known by its kana."""
    totals: Counter[str] = Counter()
    for character, count in characters.items():
        if (code := _code_of(character)) not in _SHARED:
            totals[_IN_LANGUAGE_CODES.get(code, code)] += count
    return max(sorted(totals), key=totals.__getitem__, default=None)


def script_share(code: str, characters: Mapping[str, int]) -> float:
    """The share of the letters that are in a script. 1 if the code or the text has no script.

    A Chinese character says more than a Latin letter, and has more bytes. So the share is measured
    both in letters and in bytes, and the larger counts.
    """
    letters: Counter[str] = Counter()
    size: Counter[str] = Counter()
    for character, count in characters.items():
        if script_of(character):
            letters[_code_of(character)] += count
            size[_code_of(character)] += count * len(character.encode())
    if code in _SHARED or not letters:
        return 1.0
    parts = set(_parts("kore" if code == "hang" else code))
    # Japanese and Korean may use many Chinese characters, but not without their own letters.
    if len(parts) > 1 and sum(letters[part] for part in parts - {"hani"}) < letters["hani"] / 20:
        parts.discard("hani")
    return max(sum(own[part] for part in parts) / own.total() for own in (letters, size))


def code_of_language(language: str) -> str:
    """Like `resolve_language`, but refuses a code whose script Unicode does not have."""
    code = resolve_language(language)
    if not is_script(code[4:]):
        raise InputError(
            f"Unicode has no script {code[4:]!r}. "
            "End --lang with an ISO 15924 code, as in hin_deva."
        )
    return code


def share_letters(code: str, other: str) -> bool:
    """Whether two scripts have letters in common, as Japanese and Chinese do."""
    return not {*_parts(code)}.isdisjoint(_parts(other))


def letters_of(code: str, texts: Iterable[str]) -> set[str]:
    """The characters of `texts` that belong to a script."""
    return {character for character in set("".join(texts)) if _code_of(character) in _parts(code)}


def _code_of(character: str) -> str:
    return str(script(character)).lower()


def _parts(code: str) -> tuple[str, ...]:
    return _PARTS.get(code, (code,))
