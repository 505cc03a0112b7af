"""Finding the text in a record, by a field's name or by a path such as `translation.af`."""

from collections.abc import Iterable
from typing import Any

from montok_manifests.errors import InputError


def texts_of(record: object, field: str, place: str) -> list[bytes]:
    """A list gives each of its items, at any step of the path. A null gives nothing."""
    if isinstance(record, dict) and isinstance(text := record.get(field), str):
        return [text.encode(errors="surrogatepass")]  # Nearly every record: spare it the walk.
    texts = []
    waiting: list[tuple[Any, tuple[str, ...], str]] = [(record, (), field)]
    while waiting:
        value, path, rest = waiting.pop()
        if isinstance(value, list):
            waiting += ((item, path, rest) for item in reversed(value))
        elif isinstance(value, dict) and rest:
            name, rest = first_step(value, rest, _inside(place, path))
            waiting.append((value[name], (*path, name), rest))
        elif isinstance(value, str) and not (path and rest):
            texts.append(value.encode(errors="surrogatepass"))
        elif value is not None:
            raise _not_text(value, _inside(place, path), path, rest)
    return texts


def first_step(fields: Iterable[str], path: str, place: str) -> tuple[str, str]:
    """The field that a path starts with, and the rest of it. A name may itself hold a dot."""
    names = list(fields)
    first, _, rest = path.partition(".")
    if not any(names_field(name, path) for name in names) and rest:
        return find_field(names, first, place), rest
    return find_field(names, path, place), ""


def find_field(fields: Iterable[str], field: str, place: str, advice: str = "") -> str:
    names = list(fields)
    exact = [name for name in names if name == field]
    matches = exact or [name for name in names if names_field(name, field)]
    if len(matches) == 1:
        return matches[0]
    raise InputError(
        f"{place} has {'more than one' if matches else 'no'} field {field!r}. "
        f"Its fields are: {_listed(names)}. Name the one with the text in --text-field{advice}."
    )


def names_field(name: str, field: str) -> bool:
    return name.strip().casefold() == field.strip().casefold()


def _inside(place: str, path: tuple[str, ...]) -> str:
    return f"{place}: the field {'.'.join(path)!r}" if path else place


def _not_text(value: object, subject: str, path: tuple[str, ...], rest: str) -> InputError:
    if isinstance(value, dict) and value:
        example = ".".join((*path, next(iter(value))))
        return InputError(
            f"{subject} has fields of its own: {_listed(value)}. Name one, as in "
            f"--text-field {example[:80]}."
        )
    wanted = f"a record with {rest!r}" if rest else "text"
    return InputError(
        f"{subject} is of type {type(value).__name__}, not {wanted}. "
        "Name a text field with --text-field."
    )


def _listed(names: Iterable[str]) -> str:
    return ", ".join(repr(name[:40]) for name in list(names)[:20]) or "none"
