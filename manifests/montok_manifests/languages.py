"""Language codes, and the 98 MonTok languages.

The byte premiums are those of the Byte Premium Tool (Arnett, Chang and Bergen 2024; MIT licence).
"""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from montok_manifests.errors import InputError


@dataclass(frozen=True)
class Language:
    code: str
    name: str
    byte_premium: float
    """The bytes that this language needs for what English says in one byte."""


@cache
def languages() -> dict[str, Language]:
    """The MonTok languages, by code."""
    table = Path(__file__).with_name("languages.tsv").read_text(encoding="utf-8")
    rows = (line.split("\t") for line in table.splitlines()[1:])
    return {code: Language(code, name, float(premium)) for code, name, premium in rows}


def language_name(code: str) -> str:
    """The English name, or the code itself for a language outside the table."""
    language = languages().get(code)
    return language.name if language else code


def parse_language(text: str) -> str:
    """The canonical form of any well-formed code: `afr_Latn` gives `afr_latn`."""
    code = str(text).strip().lower().replace("-", "_")
    if re.fullmatch(r"[a-z]{3}_[a-z]{4}", code):
        return code
    known = {
        form: language
        for language in languages().values()
        for form in (language.code, language.code[:3], language.name.lower())
    }
    hint = "such as afr_latn"
    if close := get_close_matches(code, known, n=1, cutoff=0.7):
        hint = f"such as {known[close[0]].code} for {known[close[0]].name}"
    raise InputError(
        f"{text!r} is not a language code. Give ISO 639-3, '_' and an ISO 15924 script, {hint}."
    )
