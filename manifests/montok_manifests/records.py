"""Typed dataclasses from parsed JSON, with every value checked against its annotation, and back."""

from collections.abc import Iterable
from dataclasses import MISSING, Field, dataclass, field, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, ClassVar, TypeVar, cast, get_args, get_origin

from montok_manifests.errors import InputError
from montok_manifests.names import Name, parse_name

T = TypeVar("T")

NO_KEY = {"stored": False}
"""The metadata of a field that is not a key in the file."""
UNLESS_DEFAULT = {"stored": "unless default"}
"""That of a field which came later, so that files without it keep their bytes."""


@dataclass(frozen=True)
class Record:
    """A part of a manifest. Its integers are counts, and it keeps the keys that it lacks."""

    derived_keys: ClassVar[tuple[str, ...]] = ()
    """Written for other readers, and never read."""

    extra: dict[str, Any] = field(
        default_factory=dict, kw_only=True, compare=False, repr=False, metadata=NO_KEY
    )
    """The keys that a later release wrote."""

    def stored_keys(self) -> Iterable[str]:
        kind: type = type(self)
        return [
            key
            for key, each in _stored(kind).items()
            if each.metadata != UNLESS_DEFAULT or getattr(self, key) != each.default
        ]


def from_json(kind: type[T], value: object) -> T:
    """A key that `kind` lacks is no error, so a format can gain fields without a new version."""
    return cast(T, _convert(kind, value, ""))


def to_json(value: Any) -> Any:
    """A `Record`, or the value of one of its fields, as `from_json` takes it."""
    if isinstance(value, Record):
        return {key: to_json(getattr(value, key)) for key in value.stored_keys()} | value.extra
    if isinstance(value, tuple):
        return [to_json(item) for item in value]
    return str(value) if isinstance(value, Name) else value


@cache
def _stored(kind: type) -> dict[str, Field[Any]]:
    """The fields that are keys in the file, by name."""
    return {each.name: each for each in fields(kind) if each.metadata != NO_KEY}


def _convert(kind: Any, value: Any, where: str) -> Any:
    if type(value) is kind:
        return value
    if kind is Name:
        return parse_name(_expect(str, value, where))
    if isinstance(kind, type) and is_dataclass(kind):
        return _record(kind, _expect(dict, value, where), where)
    if isinstance(kind, UnionType):  # Its first member, or None.
        return None if value is None else _convert(get_args(kind)[0], value, where)
    if get_origin(kind) is tuple:
        items, of_item = enumerate(_expect(list, value, where)), get_args(kind)[0]
        return tuple(_convert(of_item, item, f"{where}[{i}]") for i, item in items)
    return _expect(get_origin(kind) or kind, value, where)


def _record(kind: type, values: dict[str, Any], where: str) -> Any:
    arguments = {}
    for key, each in _stored(kind).items():
        inside = f"{where}.{key}".lstrip(".")
        if key in values:
            arguments[key] = _convert(each.type, values[key], inside)
        elif each.default is MISSING:
            raise InputError(f"{inside} is missing")
    if issubclass(kind, Record):
        for value in arguments.values():
            if type(value) is int and not 0 <= value < 2**63:
                raise InputError(f"{str(value)[:30]} is not a count")
        known = {*arguments, *kind.derived_keys}
        arguments["extra"] = {key: value for key, value in values.items() if key not in known}
    return kind(**arguments)


def _expect(kind: type, value: Any, where: str) -> Any:
    # Some JSON writers drop the fraction of 2.0.
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise InputError(f"{where or 'the top level'} should be of type {kind.__name__}")
    return value
