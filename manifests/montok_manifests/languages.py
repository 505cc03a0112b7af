"""Language codes, the 98 MonTok languages, and how languages compare.

The byte premiums are those of the Byte Premium Tool (Arnett, Chang and Bergen 2024; MIT licence).
Their table names the parallel text that each was measured on.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from montok_manifests.errors import InputError

ENGLISH, MULTIPLE = "eng_latn", "mul_zyyy"


@dataclass(frozen=True)
class Language:
    code: str
    name: str

    @property
    def byte_premium(self) -> float:
        return byte_premiums()[self.code]


@cache
def languages() -> dict[str, Language]:
    """The MonTok languages, by code."""
    return {code: Language(code, name) for code, name in _rows("languages.tsv")}


@cache
def byte_premiums() -> dict[str, float]:
    """By code, the bytes that a language needs for what English says in one byte."""
    return {code: float(premium) for code, premium, _ in _rows("byte-premiums.tsv")}


def _rows(name: str) -> list[list[str]]:
    table = Path(__file__).with_name(name).read_text(encoding="utf-8")
    return [line.split("\t") for line in table.splitlines()[1:]]


def is_multilingual(code: str) -> bool:
    return code[:3] == MULTIPLE[:3]


def gini(values: Sequence[float]) -> float | None:
    """Half the mean difference between two values, over their mean. 0 if all are equal."""
    count, total = len(values), math.fsum(values)
    if count < 2 or not total:
        return None
    ranked = enumerate(sorted(values))
    return math.fsum((2 * rank + 1 - count) * value for rank, value in ranked) / (count * total)


def language_name(code: str) -> str:
    """The English name, or the code itself for a language outside the table."""
    language = languages().get(code)
    return language.name if language else "many languages" if is_multilingual(code) else code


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
