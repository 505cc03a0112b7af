"""Make the record of an extension: the new id of each old token, and each new token's pieces."""

from collections.abc import Iterator
from functools import lru_cache

from montok.extension.base import bytes_in_text, tokens_of_script
from montok.extension.inputs import Task
from montok.extension.methods import Grown
from montok.extension.pipeline import inner_normalizers
from montok.formats import byte_level
from montok.formats.byte_level import is_whole
from montok.formats.extension_record import Extension, NewToken
from montok.formats.tokenizer_json import BYTE_PIECES, TokenizerFile
from montok.text.splits import without_model

_USUAL_WIDTH = 3
"""The number of bytes to assume for a character whose first byte lies before the token."""

_Pieces = list[tuple[int, bytes]]
"""Ids of the base, each with the text that it covers."""


def record_of(task: Task, grown: Grown) -> Extension:
    base = task.plan.base
    of_script = tokens_of_script(base.file, task.script)
    return Extension(
        method=task.request.method,
        base=base.identity,
        size=grown.file.size,
        id_map=grown.id_map,
        tokens=tuple(_new_tokens(base.file, grown)),
        script=task.script,
        script_ids=tuple(sorted(base.file.vocab[token] for token in of_script)),
        roles_guessed=base.settings.config is None,
        language=task.plan.language,
    )


def _new_tokens(base: TokenizerFile, grown: Grown) -> Iterator[NewToken]:
    """Each new token with the base's pieces for its text, from which its embedding will start."""
    # Tokens that were learned under another normaliser must pass through the base's first.
    is_normalized = grown.file.steps("normalizer") == base.steps("normalizer")
    steps = [] if is_normalized else inner_normalizers(base)
    normalize = without_model(steps, []).normalizer.normalize_str
    # A base with neither byte fallback nor an unknown token has no piece for a new character.
    unknown = base.unknown_id
    last_resort = (min(base.vocab.values()) if unknown is None else unknown,)
    new_ids = sorted(set(range(grown.file.size)).difference(grown.id_map))
    names = {id: name for name, id in grown.file.entries()}  # An added token is plain text.
    for id, token in zip(new_ids, grown.tokens, strict=True):
        text = bytes_in_text(grown.file, token)
        plain = normalize(text.decode()).encode() if steps and is_whole(text) else text
        pieces = [] if names[id] == grown.file.unknown_token else _pieces(base, plain)
        width, characters = _USUAL_WIDTH, []
        for _, part in pieces:
            covered, width = _covered_by(part, width)
            characters.append(covered)
        ids = tuple([id for id, _ in pieces]) or last_resort
        readable = text.decode(errors="replace")
        yield NewToken(id, names[id], readable, ids, tuple(characters) or (1.0,))


def _pieces(file: TokenizerFile, text: bytes) -> _Pieces:
    tokenize = file.exact.model.tokenize
    if file.byte_level:
        return [(p.id, byte_level.bytes_of(p.value)) for p in tokenize(byte_level.token_of(text))]
    if not is_whole(text):
        ids = ((file.vocab.get(BYTE_PIECES[byte]), bytes([byte])) for byte in text)
        return [(id, byte) for id, byte in ids if id is not None]
    if file.kind == "WordPiece":
        words = enumerate(text.decode().split(" "))
        return [piece for n, word in words for piece in _longest_matches(file, word, starts=n > 0)]
    token = file.token_of(text)
    # Take each piece's text from its offsets, because an unknown token does not spell its text.
    return [(piece.id, token.encode()[slice(*piece.offsets)]) for piece in tokenize(token)]


def _longest_matches(file: TokenizerFile, word: str, starts: bool) -> Iterator[tuple[int, bytes]]:
    """Split as WordPiece does, but also from within a word, and go on past unknown characters."""
    while word:
        prefix = "" if starts else file.prefix
        length = next((n for n in range(len(word), 1, -1) if prefix + word[:n] in file.vocab), 1)
        if (id := file.vocab.get(prefix + word[:length], file.unknown_id)) is not None:
            yield id, word[:length].encode()
        word, starts = word[length:], False


@lru_cache(1 << 14)
def _covered_by(text: bytes, width: int) -> tuple[float, int]:
    """Return how many characters the bytes cover, and the width in bytes of the last character.

    `width` is that of the character before, in case the bytes begin in the middle of it.
    """
    covered = 0.0
    for byte in text:
        if not 0x80 <= byte < 0xC0:
            width = 1 + (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0)
        covered += 1 / width
    return round(covered, 4), width
