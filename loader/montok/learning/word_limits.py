"""SuperBPE's limits on a token, in the form that the merge engine takes."""

from collections.abc import Sequence

import numpy as np

from montok.bpe import BYTE_ALPHABET
from montok.learning.merge_arrays import Limits

_LETTER, _COLON, _BLANK, _OTHER_SPACE = range(4)
_KINDS = {
    ":": _COLON,
    **{BYTE_ALPHABET[byte]: _OTHER_SPACE for byte in b"\t\n\v\f\r"},
    BYTE_ALPHABET[ord(" ")]: _BLANK,
}
_SPACES = {ord(symbol): " " for symbol, kind in _KINDS.items() if kind != _COLON}
_COLON_AND_BLANK = ":" + BYTE_ALPHABET[ord(" ")]


def word_limits(tokens: Sequence[str], max_words: int) -> Limits:
    """Refuse a token of more than `max_words`, and one that holds a colon and then a space.

    The latter would end a prompt such as "Answer:" in the middle of a token.
    """
    too_many = 2 * max_words
    joins = np.zeros((4, 4), np.int32)
    joins[np.ix_((_LETTER, _COLON), (_LETTER, _COLON))] = -1  # Two halves of one word.
    joins[_COLON, _BLANK] = too_many
    shapes = [
        (
            len(token.translate(_SPACES).split()) + too_many * (_COLON_AND_BLANK in token),
            _KINDS.get(token[0], _LETTER),
            _KINDS.get(token[-1], _LETTER),
        )
        for token in tokens
    ]
    return Limits(np.array(shapes, np.int32), joins, max_words)


def continued(limits: Limits, kept: int, vocab_size: int) -> Limits:
    """A copy with the first `kept` tokens, and room for those that the engine adds."""
    return limits._replace(shapes=np.pad(limits.shapes[:kept], ((0, vocab_size - kept), (0, 0))))
