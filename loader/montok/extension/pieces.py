"""Each new token in terms of the base: what its embedding will start from."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from montok.extension.base import Base, bytes_of
from montok.formats.extension_record import NewToken

_USUAL_WIDTH = 3
"""Of a character whose first byte is not in the token to say so."""


def new_tokens(
    base: Base, first_id: int, tokens: Sequence[str], names: Sequence[str]
) -> Iterator[NewToken]:
    """`tokens` are spelled as in the vocabulary, and `names` as the new tokenizer knows them."""
    tokenize = base.tokenizer.model.tokenize
    # A base with neither byte fallback nor an unknown token has no piece for a new character.
    last_resort = (min(base.vocab.values()),)
    for id, (token, name) in enumerate(zip(tokens, names, strict=True), first_id):
        text = bytes_of(token, base.byte_level)
        # The raw token: decoded text would lose the parts of characters at its ends.
        pieces = tokenize(token)
        width, characters = _USUAL_WIDTH, []
        for piece in pieces:
            if base.byte_level:
                covered, width = _spelled(piece.value, width)
            else:  # An unknown token does not spell the text that it covers.
                covered, width = _measured(token.encode()[slice(*piece.offsets)], width)
            characters.append(covered)
        ids = tuple([piece.id for piece in pieces]) or last_resort
        yield NewToken(id, name, text.decode(errors="replace"), ids, tuple(characters) or (1.0,))


@lru_cache(1 << 14)
def _spelled(piece: str, width: int) -> tuple[float, int]:
    return _measured(bytes_of(piece, byte_level=True), width)


def _measured(text: bytes, width: int) -> tuple[float, int]:
    """How many characters the bytes cover, given the width of one that has begun before them.

    Also gives the width of the last.
    """
    covered = 0.0
    for byte in text:
        if not 0x80 <= byte < 0xC0:
            width = 1 + (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0)
        covered += 1 / width
    return round(covered, 4), width
