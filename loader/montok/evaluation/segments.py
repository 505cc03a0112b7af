"""A text's tokens, grouped so that a reader can make them out."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from montok.evaluation.codec import Codec
from montok.text.characters import as_utf8, graphemes


@dataclass(frozen=True)
class Segment:
    """The fewest tokens in a row that contain whole graphemes."""

    text: str
    ids: tuple[int, ...]
    unknown: bool


def segments(codec: Codec, text: str) -> list[Segment]:
    """Their text is what the tokens contain and not what was typed, so that any loss shows."""
    as_utf8(text)
    return list(_grouped(codec, codec.encode([text])[0]))


def _grouped(codec: Codec, ids: list[int]) -> Iterator[Segment]:
    tokens = list(map(codec.bytes_of, ids))
    joined = b"".join(tokens)
    # A stray byte becomes one "?", which keeps every offset as it is.
    readable = joined.decode(errors="surrogateescape").encode(errors="replace").decode()
    edges = set(accumulate(len(grapheme.encode()) for grapheme in graphemes(readable)))
    first = start = 0
    for last, end in enumerate(accumulate(map(len, tokens)), 1):
        if end in edges or last == len(ids):
            group = tuple(ids[first:last])
            text = joined[start:end].decode(errors="backslashreplace")
            yield Segment(text, group, codec.unknown_id in group)
            first, start = last, end
