"""What training will take of memory, and refusing a text that would not fit."""

from typing import NamedTuple

from montok.runtime.workers import Resources
from montok_manifests.errors import MontokError
from montok_manifests.names import describe_size

_AT_REST = 200 * 10**6
_PER_DISTINCT_BYTE, _PER_PRETOKEN = 4.5, 80
_WHILE_COUNTING = 2.5
"""For each byte of distinct pre-tokens."""


class Held(NamedTuple):
    """The amounts that memory follows."""

    distinct_bytes: int
    pretokens: int = 0
    for_documents: int = 0
    """The memory that a type needs for the text itself."""


def check_while_reading(held: Held, resources: Resources) -> None:
    """Reading goes on while it fits, since only its end gives the whole figure."""
    if _exceeds(_WHILE_COUNTING * held.distinct_bytes + held.for_documents, resources):
        raise _refusal(f"over {describe_size(_AT_REST + _for_text(held))}", resources)


def check_before_training(held: Held, resources: Resources) -> None:
    if _exceeds(_for_text(held), resources):
        raise _refusal(f"about {describe_size(_AT_REST + _for_text(held))}", resources)


def _for_text(held: Held) -> int:
    counts = _PER_DISTINCT_BYTE * held.distinct_bytes + _PER_PRETOKEN * held.pretokens
    return int(counts) + held.for_documents


def _exceeds(for_text: float, resources: Resources) -> bool:
    """Less text would not help where the text is the smaller part."""
    return for_text > _AT_REST and _AT_REST + for_text > resources.memory_limit()


def _refusal(amount: str, resources: Resources) -> MontokError:
    limit = resources.memory_limit()
    is_asked = limit == resources.memory
    return MontokError(
        f"Training on this text needs {amount} of memory, and "
        f"{'--memory allows' if is_asked else 'this machine or job has'} {describe_size(limit)}. "
        f"Read less with --size, or {'raise --memory' if is_asked else 'run it with more memory'}."
    )
