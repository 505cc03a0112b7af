"""A SentencePiece `.model` as the `tokenizer.json` that gives the same ids."""

import base64
from collections import defaultdict
from dataclasses import replace
from typing import Any

from montok.formats.sentencepiece import BYTE, CONTROL, NORMAL, UNKNOWN, USER_DEFINED, merges_of
from montok.formats.tokenizer_json import (
    MARK_SPACES,
    SPACE,
    TokenizerFile,
    added_token,
    bpe_model,
    format_tokenizer,
)
from montok.suites.lookup import Opened
from montok_manifests.errors import InputError

# The numbers of fields and of their values, from sentencepiece_model.proto.
_PIECES, _TRAINER, _NORMALIZER = 1, 2, 3
_PIECE_TYPE, _MODEL_TYPE, _SPACE_AS_SUFFIX = 3, 3, 24
_CHARACTER_MAP, _DUMMY_PREFIX, _TRIM_SPACES = 2, 3, 4
_UNIGRAM, _BPE = 1, 2

_Fields = dict[int, list[Any]]


def as_json(opened: Opened) -> Opened:
    """The tokenizer itself, if it is a `tokenizer.json` already."""
    if opened.model is None:
        return opened
    proto, processor = _fields(opened.model), opened.processor
    trainer, normalizer = (_fields(b"".join(proto[part])) for part in (_TRAINER, _NORMALIZER))
    model_type = _last(trainer, _MODEL_TYPE, _UNIGRAM)
    if model_type not in (_UNIGRAM, _BPE) or _last(trainer, _SPACE_AS_SUFFIX, False):
        raise InputError(
            f"{opened.label} is not a BPE or Unigram model whose words begin with {SPACE}. "
            "Give one that is."
        )
    types = [_last(_fields(piece), _PIECE_TYPE, NORMAL) for piece in proto[_PIECES]]
    pieces = [processor.IdToPiece(id) for id in range(len(types))]
    scores = {piece: processor.GetScore(id) for id, piece in enumerate(pieces)}
    learned = [piece for piece, type in zip(pieces, types, strict=True) if type == NORMAL]
    merges = merges_of(sorted(learned, key=lambda p: -scores[p])) if model_type == _BPE else None
    model = _model(scores, merges, pieces[processor.unk_id()]) | {"byte_fallback": BYTE in types}
    added = [
        added_token(id, pieces[id], {"special": type != USER_DEFINED})
        for id, type in enumerate(types)
        if type in (UNKNOWN, CONTROL, USER_DEFINED)
    ]
    document = {"version": "1.0", "added_tokens": added, **_steps(normalizer), "model": model}
    return replace(opened, file=TokenizerFile(format_tokenizer(document), opened.label))


def _model(
    scores: dict[str, float], merges: list[tuple[str, str]] | None, unknown: str
) -> dict[str, Any]:
    ids = {piece: id for id, piece in enumerate(scores)}
    if merges is None:
        return {"type": "Unigram", "unk_id": ids[unknown], "vocab": list(scores.items())}
    return bpe_model(ids, merges) | {"unk_token": unknown, "fuse_unk": True}


def _steps(normalizer: _Fields) -> dict[str, Any]:
    before: list[dict[str, Any]] = []
    after: list[dict[str, Any]] = [
        {"type": "Replace", "pattern": {"String": SPACE}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
    ]
    if rules := _last(normalizer, _CHARACTER_MAP, b""):
        encoded = base64.b64encode(rules).decode()
        before.append({"type": "Precompiled", "precompiled_charsmap": encoded})
    if _last(normalizer, _TRIM_SPACES, True):
        extra = {"Regex": r"\A +| +\z|(?<= ) +"}
        before.append({"type": "Replace", "pattern": extra, "content": ""})
    if _last(normalizer, _DUMMY_PREFIX, True):
        before.append({"type": "Prepend", "prepend": SPACE})
        after.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    before.append(MARK_SPACES)
    return {
        "normalizer": {"type": "Sequence", "normalizers": before},
        "decoder": {"type": "Sequence", "decoders": after},
    }


def _last(fields: _Fields, number: int, default: Any) -> Any:
    return fields[number][-1] if fields[number] else default


def _fields(message: bytes) -> _Fields:
    """Protocol Buffers' wire format, of a message that sentencepiece has already accepted."""
    fields: _Fields = defaultdict(list)
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        number, wire_type = divmod(key, 8)
        if wire_type == 0:
            value, at = _varint(message, at)
            fields[number].append(value)
        else:
            length, at = (
                _varint(message, at) if wire_type == 2 else (8 if wire_type == 1 else 4, at)
            )
            fields[number].append(message[at : at + length])
            at += length
    return fields


def _varint(message: bytes, at: int) -> tuple[int, int]:
    """The value, and where the next one starts."""
    if message[at] < 0x80:
        return message[at], at + 1
    high, end = _varint(message, at + 1)
    return high << 7 | message[at] & 0x7F, end
