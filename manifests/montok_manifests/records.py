"""Build typed dataclasses from parsed JSON, checking every value against its annotation."""

from dataclasses import MISSING, fields, is_dataclass
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin

from montok_manifests.errors import InputError
from montok_manifests.names import Name, parse_name

T = TypeVar("T")


def from_json(kind: type[T], value: object) -> T:
    """Keys that `kind` lacks are ignored, so a format can gain fields without a new version."""
    return cast(T, _convert(kind, value, ""))


def _convert(kind: Any, value: Any, where: str) -> Any:
    if type(value) is kind:
        return value
    if kind is Name:
        return parse_name(_expect(str, value, where))
    if isinstance(kind, type) and is_dataclass(kind):
        return _record(kind, _expect(dict, value, where), where)
    if isinstance(kind, UnionType):  # Always `X | None`.
        return None if value is None else _convert(get_args(kind)[0], value, where)
    if get_origin(kind) is tuple:
        items, of_item = enumerate(_expect(list, value, where)), get_args(kind)[0]
        return tuple(_convert(of_item, item, f"{where}[{i}]") for i, item in items)
    return _expect(get_origin(kind) or kind, value, where)


def _record(kind: type, values: dict[str, Any], where: str) -> Any:
    arguments = {}
    for field in fields(kind):
        inside = f"{where}.{field.name}".lstrip(".")
        if field.name in values:
            arguments[field.name] = _convert(field.type, values[field.name], inside)
        elif field.default is MISSING:
            raise InputError(f"{inside} is missing")
    return kind(**arguments)


def _expect(kind: type, value: Any, where: str) -> Any:
    # Some JSON writers drop the fraction of 2.0.
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise InputError(f"{where or 'the top level'} should be of type {kind.__name__}")
    return value
