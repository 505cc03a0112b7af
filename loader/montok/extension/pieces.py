"""Each new token in terms of the base: what its embedding will start from."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from tokenizers import Tokenizer

from montok.extension.base import Base, bytes_of
from montok.extension.record import NewToken

_BYTES_BY_LEAD = (1,) * 0x80 + (0,) * 0x40 + (2,) * 0x20 + (3,) * 0x10 + (4,) * 0x10


def new_tokens(
    base: Base, before: Tokenizer, first_id: int, tokens: Sequence[str], names: Sequence[str]
) -> Iterator[NewToken]:
    """`tokens` are spelled as in the vocabulary, and `names` as the new tokenizer knows them."""
    tokenize = before.model.tokenize
    fallback = base.vocab.get(base.document["model"].get("unk_token"), min(base.vocab.values()))
    for id, (token, name) in enumerate(zip(tokens, names, strict=True), first_id):
        text = bytes_of(token, base.byte_level)
        # The raw token: decoded text would lose the parts of characters at its ends.
        pieces = tokenize(token)
        if base.byte_level:
            lengths = [len(piece.value) for piece in pieces]
        else:  # The offsets count the bytes of the spelling, where a blank has three.
            lengths = [end - start for start, end in (piece.offsets for piece in pieces)]
        characters = _characters(text if base.byte_level else token.encode(), lengths)
        # A base without byte fallback or an unknown token has nothing for a character it lacks.
        ids = tuple(piece.id for piece in pieces) or (fallback,)
        yield NewToken(id, name, text.decode(errors="replace"), ids, characters or (1.0,))


def _characters(text: bytes, lengths: Sequence[int]) -> tuple[float, ...]:
    """How many characters each run of bytes covers."""
    # The lead byte of a first, partial character is not there to say. Three is the usual length.
    width, shares = 3, []
    for byte in text:
        width = _BYTES_BY_LEAD[byte] or width
        shares.append(1 / width)
    places = pairwise(accumulate(lengths, initial=0))
    return tuple(round(sum(shares[start:end]), 4) for start, end in places)
