"""Scripts: the one that a language or a text is written in, and the tokens that belong to it."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache

from tokenizers import Regex, normalizers

from montok.text.characters import is_in_word
from montok_manifests.errors import InputError
from montok_manifests.languages import languages, parse_language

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

# Names and codes that the table of MonTok's languages lacks.
_MORE_LANGUAGES = {
    "nepali": "npi_deva",
    "sanskrit": "san_deva",
    "odia": "ory_orya",
    "oriya": "ory_orya",
    "bangla": "ben_beng",
    "tibetan": "bod_tibt",
    "albanian": "als_latn",
    "arabic": "arb_arab",
    "chinese": "zho_hans",
    "malay": "zsm_latn",
    "persian": "pes_arab",
    "swahili": "swh_latn",
    "uzbek": "uzn_latn",
}
# ISO 15924 names some mixtures and variants, where Unicode has only their parts.
_PARTS = {
    "hans": ("hani",),
    "hant": ("hani",),
    "jpan": ("hani", "hira", "kana"),
    "kore": ("hang", "hani"),
    "aran": ("arab",),
}
# Unicode counts the dandas as common to all scripts, though only these end sentences with them.
_WITH_DANDAS = ("beng", "deva", "guru", "orya")
_RARER_SCRIPTS = (
    "cans",
    "cher",
    "mong",
    "mtei",
    "nkoo",
    "olck",
    "orya",
    "syrc",
    "tfng",
    "thaa",
    "tibt",
)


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


def script_of_language(language: str) -> str:
    """From `hin_deva`, `hin`, `Hindi`, or a word of a longer name, such as `Norwegian`."""
    known = {language.name.lower(): code for code, language in languages().items()}
    known |= _MORE_LANGUAGES
    known |= {code[:3]: code for code in known.values()}
    name = language.strip().lower()
    script = parse_language(known.get(name) or _by_word(name, known) or language)[4:]
    with suppress(Exception):  # tokenizers raises nothing more specific.
        Regex(letters_of(script))
        return script
    raise InputError(
        f"Unicode has no script {script!r}. End --lang with an ISO 15924 code, as in hin_deva."
    )


def _by_word(word: str, known: Mapping[str, str]) -> str | None:
    """A language with that word in its name, if all such are written in one script."""
    codes = sorted({code for name, code in known.items() if word in re.findall(r"\w+", name)})
    if len({code[4:] for code in codes}) > 1:
        raise InputError(
            f"{word!r} names languages in several scripts. Give one of {', '.join(codes)}."
        )
    return codes[0] if codes else None


def script_of_text(texts: Iterable[str]) -> str | None:
    """The script with the most characters. Japanese is known by its kana."""
    counts = Counter("".join(texts))
    scripts = sorted({code[4:] for code in languages()} | {*_RARER_SCRIPTS})
    classes = {script: letters_of(script) for script in scripts} | {"jpan": r"[\p{hira}\p{kana}]"}
    totals = {
        script: sum(counts[character] for character in members_of(pattern, counts))
        for script, pattern in classes.items()
    }
    best = max(totals, key=totals.__getitem__)
    return best if totals[best] else None


def share_letters(script: str, other: str) -> bool:
    """As Japanese and Chinese do, which a count of characters may take for each other."""
    return not {*_PARTS.get(script, (script,))}.isdisjoint(_PARTS.get(other, (other,)))


def written_in(script: str, texts: list[str]) -> list[bool]:
    """Which texts have a character of the script, and no letter of another."""
    own = members_of(letters_of(script), texts) | {*("।॥" if script in _WITH_DANDAS else "")}
    foreign = members_of(r"[\p{L}&&\P{Common}]", texts) - own
    return [not own.isdisjoint(text) and foreign.isdisjoint(text) for text in texts]


def letters_of(script: str) -> str:
    return "[" + "".join(rf"\p{{{part}}}" for part in _PARTS.get(script, (script,))) + "]"


def members_of(pattern: str, texts: Iterable[str]) -> set[str]:
    """The characters of `texts` in a class. Python's own expressions know no scripts."""
    characters = "".join(set("".join(texts)))
    return set(normalizers.Replace(Regex(f"[^{pattern}]+"), "").normalize_str(characters))
