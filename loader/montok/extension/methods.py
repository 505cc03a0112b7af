"""The methods, each from a base and text to a new `tokenizer.json`, and the record of the change.

A method is a function here, an entry of `_METHODS`, and a name in `extension_record.METHODS`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from montok.extension.base import (
    OpenedBase,
    prepends_in_normalizer,
    tokens_of_script,
    with_marks_joined,
)
from montok.extension.inputs import pretokens_of
from montok.extension.plan import ExtensionRequest
from montok.formats import byte_level
from montok.formats.extension_record import Extension, NewToken
from montok.formats.tokenizer_json import IdMap, TokenizerFile, added_token
from montok.learning.counts.pretokens import parts_of
from montok.learning.sequences import Sequences
from montok.learning.trainers.continued_bpe import Addition, continue_bpe
from montok.runtime.progress import Progress
from montok.text.characters import is_in_word
from montok.text.round_trip import encoded
from montok.text.scripts import written_in
from montok_manifests.errors import InputError

EXPAND_SKIPS_ASCII = (
    "expand makes no token of ASCII letters alone, as it would cut up English words. "
    "For those, use --method add."
)

_USUAL_WIDTH = 3
"""Of a character whose first byte is not in the token to say so."""


@dataclass(frozen=True)
class Task:
    request: ExtensionRequest
    chunks: Sequences
    script: str | None
    """That of `--lang`, or else of the text, if it shows one."""
    progress: Progress

    def needed_script(self) -> str:
        if self.script is None:
            raise InputError("The text does not show which script is meant. Name it with --lang.")
        return self.script


@dataclass(frozen=True)
class Grown:
    file: TokenizerFile
    id_map: IdMap
    tokens: list[str]
    """The new ones, which have the last ids, in order and as the vocabulary would write them."""
    names: list[str]
    """The same, as `token_to_id` takes them. An added token goes by its plain text."""


def grow(base: TokenizerFile, task: Task) -> Grown:
    """By the method that was asked for. The text may give fewer tokens than asked, or none."""
    return _METHODS[task.request.method](base, task)


def _add(base: TokenizerFile, task: Task) -> Grown:
    """More merges after the base's own."""
    additions = _learn(base, task)
    tokens = [token for token, _ in additions]
    file = base.with_tokens(tokens, [merge for _, merge in additions if merge])
    return Grown(file, tuple(range(base.size)), tokens, tokens)


def _replace(base: TokenizerFile, task: Task) -> Grown:
    """`add`, once the base's tokens of the script are gone."""
    of_script = tokens_of_script(base, task.needed_script())
    # Single characters stay: without byte fallback, text would be lost with them.
    smaller, id_map = base.without([t for t in of_script if len(_text_of(base, t)) > 1])
    return replace(_add(smaller, task), id_map=id_map)


def _expand(base: TokenizerFile, task: Task) -> Grown:
    """Added tokens, which match text before the split and the merges see it."""
    # So the split need not keep them from spanning marks.
    additions = _learn(with_marks_joined(base) or base, task, keep=partial(_usable, base))
    tokens = [token for token, _ in additions]
    names = [_added_name(base, token) for token in tokens]
    return Grown(_with_added(base, names), tuple(range(base.size)), tokens, names)


_METHODS = {"add": _add, "replace": _replace, "expand": _expand}


def _learn(
    base: TokenizerFile, task: Task, keep: Callable[[list[Addition]], list[Addition]] = list
) -> list[Addition]:
    request, pretokens = task.request, pretokens_of(task.chunks, base, task.progress)
    if request.only_script:
        pretokens = _only(task.needed_script(), pretokens)
    return continue_bpe(pretokens, base, request.add, request.min_frequency, task.progress, keep)


def _only(script: str, pretokens: Sequences) -> Sequences:
    parts = ([text.decode(errors="ignore") for text in part.texts] for part in parts_of(pretokens))
    wanted = [own for texts in parts for own in written_in(script, texts)]
    return pretokens._replace(weights=np.where(wanted, pretokens.weights, 0))


def _text_of(base: TokenizerFile, token: str) -> str:
    return base.bytes_of(token).decode(errors="replace")


# Added tokens that work


def _usable(base: TokenizerFile, additions: list[Addition]) -> list[Addition]:
    """Those that, as added tokens, are found in text and give the text back.

    The decoder still takes them for entries of the vocabulary. So a byte-level base turns `Türkçe`
    into garbage, and `lstrip` loses the space that it takes. Only trying each one tells.
    """
    candidates = [addition for addition in additions if _is_candidate(base, addition.token)]
    tokenizer = _with_added(base, [_added_name(base, token) for token, _ in candidates]).exact
    # Between digits, because no candidate holds one that could start an earlier match.
    texts = [f"0{_text_of(base, token)}0" for token, _ in candidates]
    works: list[bool] = []
    for batch, encodings in encoded(tokenizer, texts):
        decoded = tokenizer.decode_batch(encodings)
        for text, ids, back in zip(batch, encodings, decoded, strict=True):
            works.append(base.size + len(works) in ids and back == text)
    return [candidate for candidate, good in zip(candidates, works, strict=True) if good]


def _is_candidate(base: TokenizerFile, token: str) -> bool:
    text = _text_of(base, token)
    return (
        "\ufffd" not in text
        and _added_name(base, token) not in base.vocab
        # Ending in `<`, it would take the start of a special token.
        and is_in_word(text[-1])
        # An added token matches anywhere: ` thi` and `ng` would both cut up ` thinking`.
        and any(is_in_word(character) and not character.isascii() for character in text)
        and (text.startswith(" ") or not prepends_in_normalizer(base))
    )


def _added_name(base: TokenizerFile, token: str) -> str:
    text = _text_of(base, token)
    return text.removeprefix(" ") if prepends_in_normalizer(base) else text


def _with_added(base: TokenizerFile, names: Sequence[str]) -> TokenizerFile:
    # A normalised token matches after the special ones have, and in text of any normal form.
    return base.with_added_tokens(
        added_token(id, name, {"normalized": True}) for id, name in enumerate(names, base.size)
    )


# The record


def record_of(base: OpenedBase, task: Task, grown: Grown) -> Extension:
    of_script = tokens_of_script(base.file, task.script)
    return Extension(
        method=task.request.method,
        base=base.identity,
        size=grown.file.size,
        id_map=grown.id_map,
        tokens=tuple(_new_tokens(base, grown)),
        script=task.script,
        script_ids=tuple(sorted(base.file.vocab[token] for token in of_script)),
        roles_guessed=base.settings.config is None,
    )


def _new_tokens(base: OpenedBase, grown: Grown) -> Iterator[NewToken]:
    """Each in terms of the base, which is what its embedding will start from."""
    file, tokenize = base.file, base.tokenizer.model.tokenize
    # A base with neither byte fallback nor an unknown token has no piece for a new character.
    last_resort = (min(file.vocab.values()),)
    first_id = grown.file.size - len(grown.tokens)
    for id, (token, name) in enumerate(zip(grown.tokens, grown.names, strict=True), first_id):
        # The raw token: decoded text would lose the parts of characters at its ends.
        pieces = tokenize(token)
        width, characters = _USUAL_WIDTH, []
        for piece in pieces:
            if file.byte_level:
                covered, width = _covered_by_piece(piece.value, width)
            else:  # An unknown token does not contain the text that it covers.
                covered, width = _covered_by(token.encode()[slice(*piece.offsets)], width)
            characters.append(covered)
        ids = tuple([piece.id for piece in pieces]) or last_resort
        yield NewToken(id, name, _text_of(file, token), ids, tuple(characters) or (1.0,))


@lru_cache(1 << 14)
def _covered_by_piece(piece: str, width: int) -> tuple[float, int]:
    return _covered_by(byte_level.bytes_of(piece), width)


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
