"""Corpus sizes as they stand in names: `300mb`, `120kb`. Units are decimal."""

import re
from decimal import Decimal

from montok_manifests.errors import InputError

_UNITS = {"kb": 10**3, "mb": 10**6, "gb": 10**9}
_TOO_LARGE = 10**15  # Its kilobytes would have more digits than a size may.


def parse_size(text: str) -> int:
    """The bytes in `300mb`, `1.5 GB` or `120kb`."""
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?([kmg]b)", str(text).strip().lower())
    size = Decimal(match[1]) * _UNITS[match[2]] if match else 0
    if not 0 < size < _TOO_LARGE or size % 1000:
        raise InputError(
            f"{text!r} is not a corpus size. Give whole kilobytes with a unit: 120kb, 300mb, 1.5gb."
        )
    return int(size)


def format_size(size: int) -> str:
    """The one spelling that names use for a whole number of kilobytes."""
    return f"{size // 10**3}kb" if size % 10**6 else f"{size // 10**6}mb"


def describe_size(size: int) -> str:
    """A measured size, rounded. Below 10 MB a whole megabyte is too coarse to be truthful."""
    unit = 10**6 if size >= 10**7 else 10**3
    return format_size(max(1, round(size / unit)) * unit)
