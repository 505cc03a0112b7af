"""The record of a change: where each old token went, and each new one in terms of the base."""

from collections.abc import Iterator
from functools import lru_cache

from montok.extension.base import OpenedBase, bytes_in_text, tokens_of_script
from montok.extension.inputs import inner_normalizers
from montok.extension.methods import Grown, Task
from montok.formats import byte_level
from montok.formats.extension_record import Extension, NewToken
from montok.formats.tokenizer_json import BYTE_PIECES, TokenizerFile
from montok.text.splits import without_model

_USUAL_WIDTH = 3
"""Of a character whose first byte is not in the token to say so."""

_Pieces = list[tuple[int, bytes]]
"""Old ids, each with the text that it covers."""


def record_of(base: OpenedBase, grown: Grown, task: Task, language: str | None) -> Extension:
    method, script = task.request.method, task.script
    of_script = tokens_of_script(base.file, script)
    return Extension(
        method=method,
        base=base.identity,
        size=grown.file.size,
        id_map=grown.id_map,
        tokens=tuple(_new_tokens(base, grown, foreign=method == "swap")),
        script=script,
        script_ids=tuple(sorted(base.file.vocab[token] for token in of_script)),
        roles_guessed=base.settings.config is None,
        language=language,
    )


def _new_tokens(base: OpenedBase, grown: Grown, foreign: bool) -> Iterator[NewToken]:
    """Their pieces are what their embeddings will start from.

    `foreign` tokens were not learned through the base's normaliser, and must now pass it.
    """
    steps = inner_normalizers(base.file) if foreign else []
    normalize = without_model(steps, []).normalizer.normalize_str
    # A base with neither byte fallback nor an unknown token has no piece for a new character.
    unknown = base.file.unknown_id
    last_resort = (min(base.file.vocab.values()) if unknown is None else unknown,)
    own_unknown = grown.file.unknown_token
    new_ids = sorted(set(range(grown.file.size)).difference(grown.id_map))
    for id, token, name in zip(new_ids, grown.tokens, grown.names, strict=True):
        # Bytes: decoded text would lose the parts of characters at its ends.
        text = bytes_in_text(grown.file, token)
        pieces = _pieces(
            base, normalize(text.decode()).encode() if steps and _whole(text) else text
        )
        if name == own_unknown:
            pieces = []
        width, characters = _USUAL_WIDTH, []
        for _, part in pieces:
            covered, width = _covered_by(part, width)
            characters.append(covered)
        ids = tuple([id for id, _ in pieces]) or last_resort
        yield NewToken(id, name, text.decode(errors="replace"), ids, tuple(characters) or (1.0,))


def _pieces(base: OpenedBase, text: bytes) -> _Pieces:
    file, tokenize = base.file, base.tokenizer.model.tokenize
    if file.byte_level:
        return [(p.id, _bytes_of(p.value)) for p in tokenize(byte_level.token_of(text))]
    if not _whole(text):
        ids = ((file.vocab.get(BYTE_PIECES[byte]), bytes([byte])) for byte in text)
        return [(id, byte) for id, byte in ids if id is not None]
    if file.kind == "WordPiece":
        words = enumerate(text.decode().split(" "))
        return [piece for n, word in words for piece in _longest_matches(file, word, starts=n > 0)]
    token = file.token_of(text)
    # An unknown token does not contain the text that it covers.
    return [(piece.id, token.encode()[slice(*piece.offsets)]) for piece in tokenize(token)]


def _longest_matches(file: TokenizerFile, word: str, starts: bool) -> Iterator[tuple[int, bytes]]:
    """As WordPiece does, but also from within a word, and past a character that it lacks."""
    while word:
        prefix = "" if starts else file.prefix
        length = next((n for n in range(len(word), 1, -1) if prefix + word[:n] in file.vocab), 1)
        if (id := file.vocab.get(prefix + word[:length], file.unknown_id)) is not None:
            yield id, word[:length].encode()
        word, starts = word[length:], False


def _whole(text: bytes) -> bool:
    return text.decode(errors="ignore").encode() == text


_bytes_of = lru_cache(1 << 14)(byte_level.bytes_of)


@lru_cache(1 << 14)
def _covered_by(text: bytes, width: int) -> tuple[float, int]:
    """How many characters the bytes cover, given the width of one that has begun before them.

    Also gives the width of the last.
    """
    covered = 0.0
    for byte in text:
        if not 0x80 <= byte < 0xC0:
            width = 1 + (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0)
        covered += 1 / width
    return round(covered, 4), width
