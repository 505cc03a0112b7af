"""Convert between parsed JSON and dataclasses, checking each value against its annotation."""

from dataclasses import MISSING, Field, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, ClassVar, TypeVar, cast, get_args, get_origin

from montok_manifests.errors import InputError
from montok_manifests.names import Name, parse_name

T = TypeVar("T")

NOT_STORED = {"stored": False}
"""Field metadata: the field is not a key in the file."""
UNLESS_DEFAULT = {"stored": "unless default"}
"""Field metadata: the key is omitted when it has its default, so adding a field changes no file."""


class Record:
    """A part of a manifest. Its integers are counts, so negative ones are refused."""

    derived_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that are written for the convenience of other programs, and ignored on reading."""


def from_json(kind: type[T], value: object, unknown_keys: set[str] | None = None) -> T:
    """Build a `kind` from parsed JSON. Keys that no field takes are added to `unknown_keys`."""
    return cast(T, _convert(kind, value, "", set() if unknown_keys is None else unknown_keys))


def to_json(value: Any) -> Any:
    """The inverse of `from_json`."""
    if isinstance(value, Record):
        kind: type = type(value)
        return {
            key: to_json(getattr(value, key))
            for key, field in _stored_fields(kind).items()
            if field.metadata != UNLESS_DEFAULT or getattr(value, key) != field.default
        }
    if isinstance(value, tuple):
        return [to_json(item) for item in value]
    return str(value) if isinstance(value, Name) else value


@cache
def _stored_fields(kind: type) -> dict[str, Field[Any]]:
    return {field.name: field for field in fields(kind) if field.metadata != NOT_STORED}


def _convert(kind: Any, value: Any, where: str, unknown: set[str]) -> Any:
    if type(value) is kind:
        return value
    if kind is Name:
        return parse_name(_expect(str, value, where))
    if isinstance(kind, type) and is_dataclass(kind):
        return _record(kind, _expect(dict, value, where), where, unknown)
    if isinstance(kind, UnionType):  # Every union here is `X | None`.
        return None if value is None else _convert(get_args(kind)[0], value, where, unknown)
    if get_origin(kind) is tuple:
        items, item_kind = enumerate(_expect(list, value, where)), get_args(kind)[0]
        return tuple(_convert(item_kind, item, f"{where}[{i}]", unknown) for i, item in items)
    if kind == dict[str, int]:
        counts = _expect(dict, value, where).items()
        return {key: _expect(int, count, f"{where}.{key}") for key, count in counts}
    return _expect(get_origin(kind) or kind, value, where)


def _record(kind: type, values: dict[str, Any], where: str, unknown: set[str]) -> Any:
    arguments = {}
    for key, field in _stored_fields(kind).items():
        inside = f"{where}.{key}".lstrip(".")
        if key in values:
            arguments[key] = _convert(field.type, values[key], inside, unknown)
        elif field.default is MISSING:
            raise InputError(f"{inside} is missing")
    if issubclass(kind, Record):
        for value in arguments.values():
            if type(value) is int and not 0 <= value < 2**63:
                raise InputError(f"{str(value)[:30]} is not a count")
        unknown.update(values.keys() - {*arguments, *kind.derived_keys})
    return kind(**arguments)


def _expect(kind: type, value: Any, where: str) -> Any:
    # Some JSON writers write 2.0 as 2.
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise InputError(f"{where or 'the top level'} should be of type {kind.__name__}")
    return value
