"""Find the text among the fields of a record."""

from collections.abc import Iterable, Mapping
from typing import Any

from montok_manifests.errors import InputError


def text_of(record: Mapping[str, Any], field: str, place: str) -> bytes:
    """The text in a record. A null is an empty row."""
    text = record[field if field in record else find_field(record, field, place)]
    if not isinstance(text, str | None):
        raise InputError(
            f"{place}: the field {field!r} is of type {type(text).__name__}, not text. "
            "Name a text field with --text-field."
        )
    return (text or "").encode(errors="surrogatepass")


def find_field(fields: Iterable[str], field: str, place: str) -> str:
    names = list(fields)
    matches = [name for name in names if name == field] or [
        n for n in names if names_field(n, field)
    ]
    if len(matches) == 1:
        return matches[0]
    present = ", ".join(repr(name[:40]) for name in names[:20]) or "none"
    raise InputError(
        f"{place} has {'more than one' if matches else 'no'} field {field!r}. "
        f"Its fields are: {present}. Name the one with the text in --text-field."
    )


def names_field(name: str, field: str) -> bool:
    return name.strip().casefold() == field.strip().casefold()
