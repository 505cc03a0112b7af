"""The keys of a recipe and the types of their values. `Job` checks the values themselves."""

import re
from dataclasses import MISSING, fields
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from montok_manifests.errors import InputError
from montok_manifests.manifest import About
from montok_manifests.tokenizer_types import TYPES, SentencePieceOptions
from montok_publisher.job import Corpus, Job, Pipeline, QualityThresholds
from montok_publisher.recipe.document import TEXT_KEYS

FORMAT = 1

T = TypeVar("T")


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _separated(value: object) -> object:
    """`8192, 16384` is a list too, as it is on the command line."""
    return re.findall(r"[^\s,;]+", value) if isinstance(value, str) else _listed(value)


def _tokens(value: object) -> object:
    """A token may hold a comma or a space, so these cannot separate tokens."""
    if isinstance(value, str) and re.search(r"[\s,;]", value):
        raise ValueError(f'{value!r} may be one token or several. Give a list: ["<s>", "</s>"]')
    return _listed(value)


def _fields(kind: type, *names: str) -> dict[str, Any]:
    """The types of the named fields of a dataclass, or else of all that have a default."""
    optional = (each.name for each in fields(kind) if each.default is not MISSING)
    types = {each.name: each.type for each in fields(kind)}
    return {name: types[name] for name in names or optional}


_Separated = Annotated[list[T], BeforeValidator(_separated)]
_NUMBER_FIRST = Field(union_mode="left_to_right")
_Tokens = Annotated[list[str], BeforeValidator(_tokens)]
_Addresses = Annotated[list[str], BeforeValidator(_listed)]

# Each table gives the type of a key's value, or the table of the keys below that key.
_SOURCE = {**_fields(Corpus), "lang": str, "share": float, "source": _Addresses}
_FLOORS = _fields(QualityThresholds)
_CARD = _fields(About) | _fields(Job, "credit", "data_license", "license")
_ANY_LEVEL = {
    **dict.fromkeys(TEXT_KEYS, _SOURCE),
    **_fields(Corpus, "documents"),
    **_fields(Job, "size", "upsample", "temperature", "fairness"),
    **_fields(Job, "merges", "counting", "min_frequency"),
    **_fields(Pipeline),
    "special_tokens": _Tokens,
    "added_tokens": _Tokens,
    "scalings": _Separated[str],
    "byte_premium": Annotated[float | str, _NUMBER_FIRST],
    "for": str,
    "floors": _FLOORS,
    "card": _CARD,
}
_TYPE = {
    **_ANY_LEVEL,
    **_fields(SentencePieceOptions),
    "max_vocab": int,
    "target_tokens": _Separated[Annotated[int | str, _NUMBER_FIRST]],
    "transitions": _Separated[float],
    "vocab": _Separated[int],
}
_LANGUAGE = {**_ANY_LEVEL, "tokenizers": dict.fromkeys(TYPES, _TYPE)}
_PER_LANGUAGE = {"afr_latn": _LANGUAGE}  # This table alone takes any key.
_RECIPE = {**_LANGUAGE, "format": int, "languages": _Separated[str], "per_language": _PER_LANGUAGE}
_LEVELS = {
    "under a type in tokenizers": _TYPE,
    "under card": _CARD,
    "under floors": _FLOORS,
    "under corpus or eval": _SOURCE,
    "under tokenizers": TYPES,
    "at the top level": _RECIPE,
}

_adapter = cache(TypeAdapter)


def checked(document: dict[str, Any]) -> Any:
    """Check a recipe's keys, and return it with every shorthand written out."""
    if str(document.get("format") or FORMAT) not in (f"{FORMAT}", f"{FORMAT}.0"):
        raise InputError(f"This montok reads recipes of format {FORMAT} only. Upgrade montok.")
    return _value(document, _RECIPE, ())


def _value(value: object, kind: Any, path: tuple[str, ...]) -> Any:
    if value is None:  # `null` resets a key that an outer level has set.
        return None
    if kind is _SOURCE:  # A text is a list of sources, and a source may be a bare address.
        parts = (part if isinstance(part, dict) else {"source": part} for part in _listed(value))
        sources = [_mapping(part, kind, path) for part in parts]
        if any(source.get("source") is None for source in sources):
            raise _fault(path, "each source needs its address, under the key source")
        return sources
    if isinstance(kind, dict):
        return _mapping(value, kind, path)
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        fault = error.errors()[0]
        message = fault["msg"].removeprefix("Value error, ")
        given = "" if fault["type"] == "value_error" else f", not {str(fault['input'])[:60]!r}"
        raise _fault(path, message[0].lower() + message[1:] + given) from None


def _mapping(values: object, table: dict[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(values, dict):
        raise _fault(path, f"give keys here, such as {', '.join(list(table)[-3:])}")
    if table is _PER_LANGUAGE:
        table = dict.fromkeys(values, _LANGUAGE)
    for key in values:
        if key not in table:
            raise _fault(path, f"there is no key {key!r}{_hint(key, table)}")
    return {key: _value(value, table[key], (*path, key)) for key, value in values.items()}


def _hint(key: str, own_keys: dict[str, Any]) -> str:
    """Suggest the nearest key of any level."""
    places = {name: place for place, names in _LEVELS.items() for name in names}
    (nearest,) = get_close_matches(key, list(places), n=1, cutoff=0)
    if nearest in own_keys:
        return f". The nearest is {nearest!r}"
    return f" here. {nearest!r} goes {places[nearest]}"


def _fault(path: tuple[str, ...], problem: str) -> InputError:
    return InputError(f"At {'.'.join(path) or 'the top level'}: {problem}.")
