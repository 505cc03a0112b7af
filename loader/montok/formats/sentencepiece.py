"""Read a SentencePiece `.model`, and write a `.model` and a `tokenizer.json` that give equal ids.

montok serialises both files itself, so a suite's hashes do not depend on the libraries' versions.
Neither file puts a space before the text, because the two libraries would put it in different
places.
"""

import base64
import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from montok.formats.tokenizer_json import (
    BYTE_PIECES,
    MARK_SPACES,
    SPACE,
    TokenizerFile,
    added_token,
    bpe_model,
    unigram_model,
)
from montok.text.characters import any_of
from montok.text.pipeline import Pipeline, first_keys
from montok.text.splits import Step, split_step
from montok_manifests.errors import InputError
from montok_manifests.roles import roles_among

if TYPE_CHECKING:
    from sentencepiece import SentencePieceProcessor

# sentencepiece adds Unigram scores in float32, keeping the sum below 2**17, and tokenizers adds
# them in float64. Sums of multiples of 2**-7 are exact in both, so both break ties alike.
_SCORE_STEPS = 2**7

# The types of a piece and of a model, as sentencepiece_model.proto numbers them.
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, BYTE = 1, 2, 3, 4, 6
UNIGRAM, BPE = 1, 2

REMOVE_EXTRA_SPACES: Step = {
    "type": "Replace",
    "pattern": {"Regex": r"\A +| +\z|(?<= ) +"},
    "content": "",
}
_DECODERS: tuple[Step, ...] = (
    {"type": "Replace", "pattern": {"String": SPACE}, "content": " "},
    {"type": "ByteFallback"},
    {"type": "Fuse"},
)


def is_model(content: bytes) -> bool:
    """Whether `content` looks like a `.model`, which starts with a piece and its score."""
    return content[:3:2] == b"\n\n" and b"\x15" in content[:128]


class SentencePieceFile:
    """A SentencePiece `.model`. `label` names the file in error messages."""

    def __init__(self, content: bytes, label: str = ".model") -> None:
        self.content, self.label = content, label

    @cached_property
    def processor(self) -> "SentencePieceProcessor":
        from sentencepiece import SentencePieceNormalizer, SentencePieceProcessor

        processor = SentencePieceProcessor()
        try:
            processor.LoadFromSerializedProto(self.content)
            normalizer = SentencePieceNormalizer(model_proto=self.content)
        except (RuntimeError, ValueError, OSError):
            raise InputError(
                f"{self.label} does not load in sentencepiece. Download it again, or give a .model."
            ) from None
        # A file that is cut between two pieces still loads. It lacks the normaliser, which is last.
        if not normalizer.serialized_normalizer_spec():
            raise InputError(f"{self.label} is cut short. Download it again.")
        return processor

    @cached_property
    def proto(self) -> Any:
        """The parsed `ModelProto`. Read `processor` first, which checks the file."""
        from sentencepiece import sentencepiece_model_pb2

        return sentencepiece_model_pb2.ModelProto.FromString(self.content)  # type: ignore[attr-defined]

    @property
    def is_plain_bpe(self) -> bool:
        return bool(self.proto.trainer_spec.model_type == BPE)

    @property
    def is_extendable(self) -> bool:
        trainer = self.proto.trainer_spec
        return trainer.model_type in (UNIGRAM, BPE) and not trainer.treat_whitespace_as_suffix

    @property
    def symbols(self) -> list[str]:
        """The user-defined symbols."""
        return [entry.piece for entry in self.proto.pieces if entry.type == USER_DEFINED]

    def converted(self) -> TokenizerFile:
        """Return a `tokenizer.json` that gives the same ids."""
        trainer, pieces = self.proto.trainer_spec, self.proto.pieces
        if not self.is_extendable:
            raise InputError(
                f"{self.label} is not a BPE or Unigram model whose words begin with {SPACE}. "
                "montok can convert only such models."
            )
        scores = {entry.piece: entry.score for entry in pieces}
        merges = None
        if trainer.model_type == BPE:
            learned = (entry.piece for entry in pieces if entry.type == NORMAL)
            merges = merges_of(sorted(learned, key=lambda piece: -scores[piece]))
        unknown = pieces[self.processor.unk_id()].piece
        symbols = self._symbols_within_text()
        added = [
            added_token(id, entry.piece, {"special": entry.type != USER_DEFINED})
            for id, entry in enumerate(pieces)
            if entry.type in (UNKNOWN, CONTROL, USER_DEFINED) and entry.piece not in symbols
        ]
        model = _json_model(scores, merges, unknown, any(e.type == BYTE for e in pieces))
        document: dict[str, Any] = {"version": "1.0", "added_tokens": added}
        document |= _json_steps(self.proto.normalizer_spec)
        if symbols and merges is not None:  # Unigram finds them by their high scores.
            document["pre_tokenizer"] = split_step(any_of(symbols))
            model["ignore_merges"] = True
        return TokenizerFile(document | {"model": model}, self.label)

    def _symbols_within_text(self) -> set[str]:
        """Return the user-defined symbols that must be pieces of the model, and not added tokens.

        `tokenizers` normalises the text on each side of an added token separately. It would treat
        the spaces around the symbol as the start or the end of a text.
        """
        spec = self.proto.normalizer_spec
        acts_on_ends = spec.add_dummy_prefix or spec.remove_extra_whitespaces
        return {symbol for symbol in self.symbols if acts_on_ends or SPACE in symbol}


@dataclass(frozen=True)
class Reserved:
    """The entries that come before the learned pieces."""

    tokens: tuple[str, ...]
    """The special tokens and the added tokens."""
    roles: dict[str, str]
    """Keyed as in transformers, such as `eos_token`. There is always an `unk_token`."""
    byte_fallback: bool

    @property
    def pieces(self) -> tuple[str, ...]:
        return self.tokens + (BYTE_PIECES if self.byte_fallback else ())


@dataclass(frozen=True)
class Learned:
    scores: dict[str, float]
    """The score of each piece, in order of id."""
    merges: list[tuple[str, str]] | None = None
    """None for Unigram."""


def reserve(pipeline: Pipeline, byte_fallback: bool) -> Reserved:
    """Reserve the pipeline's tokens, then `<unk>` if it has no unknown token, then the bytes."""
    for token in pipeline.reserved_tokens:
        if re.search(f"[ {SPACE}]|^<0x..>$", token):
            raise InputError(
                f"SentencePiece would read the token {token!r} as a space or a byte. "
                "Choose a token without spaces, such as <s>."
            )
    unknown = () if "unk_token" in roles_among(pipeline.special_tokens) else ("<unk>",)
    if set(unknown) & set(pipeline.added_tokens):
        raise InputError("SentencePiece needs <unk> as a special token. Give it with --special.")
    roles = roles_among(pipeline.special_tokens + unknown, pipeline.given)
    return Reserved(pipeline.reserved_tokens + unknown, roles, byte_fallback)


def rounded(score: float) -> float:
    """Round a Unigram score so that sentencepiece and `tokenizers` compute the same sums."""
    return round(score * _SCORE_STEPS) / _SCORE_STEPS


def merges_of(pieces: Iterable[str]) -> list[tuple[str, str]]:
    """Return the merge that makes each BPE piece, skipping pieces that earlier merges cannot make.

    sentencepiece joins any two neighbours that spell a piece. But a piece always forms in the same
    way as when its text is encoded alone, so one merge for each piece is enough. Listing more
    merges would change how ties break.
    """
    ranks: dict[str, int] = {}
    merges = []
    for piece in pieces:
        parts = list(piece)
        while found := [
            (ranks[a + b], i) for i, (a, b) in enumerate(pairwise(parts)) if a + b in ranks
        ]:
            _, i = min(found)
            parts[i : i + 2] = [parts[i] + parts[i + 1]]
        if len(parts) == 2:
            ranks[piece] = len(ranks)
            merges.append((parts[0], parts[1]))
    return merges


def tokenizer_json(reserved: Reserved, learned: Learned, pipeline: Pipeline) -> TokenizerFile:
    steps: list[Step] = [
        {"type": "Metaspace", "replacement": SPACE, "prepend_scheme": "never", "split": True}
    ]
    if reserved.byte_fallback and learned.merges is None:
        # Unigram in tokenizers would take the text "<0x41>" for that byte. Cutting it changes
        # nothing else, since no learned piece joins a digit to a letter.
        steps.append(split_step("<0(?=x[0-9A-F]{2}>)") | {"behavior": "MergedWithPrevious"})
    scores, unknown = _all_scores(reserved, learned), reserved.roles["unk_token"]
    document = {
        **first_keys(reserved.tokens, pipeline.added_tokens, pipeline.normalize),
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "post_processor": pipeline.bos_step(reserved.roles),
        "decoder": {"type": "Sequence", "decoders": list(_DECODERS)},
        "model": _json_model(scores, learned.merges, unknown, reserved.byte_fallback),
    }
    return TokenizerFile(document)


def model_file(reserved: Reserved, learned: Learned, normalizer: bytes) -> bytes:
    """Serialise a `ModelProto`. `normalizer` is a serialised `NormalizerSpec`, or empty.

    The field numbers are those of sentencepiece_model.proto.
    """
    ids = {token: id for id, token in enumerate(reserved.tokens)}
    trainer = _field(3, UNIGRAM if learned.merges is None else BPE)  # model_type
    trainer += _field(4, len(reserved.pieces) + len(learned.scores))  # vocab_size
    trainer += _field(35, reserved.byte_fallback)
    kinds = dict.fromkeys(BYTE_PIECES, BYTE) | dict.fromkeys(ids, USER_DEFINED)
    for offset, role in enumerate(("unk", "bos", "eos", "pad")):
        # sentencepiece takes a role that points at the unknown piece to be absent.
        token = reserved.roles.get(f"{role}_token", reserved.roles["unk_token"])
        trainer += _field(40 + offset, ids[token]) + _field(45 + offset, token.encode())
        # Only a control piece can have a role, though sentencepiece then never finds it in text.
        kinds[token] = CONTROL
    kinds[reserved.roles["unk_token"]] = UNKNOWN
    pieces = []
    for piece, score in _all_scores(reserved, learned).items():
        entry = _field(1, piece.encode()) + _field(2, score) + _field(3, kinds.get(piece, NORMAL))
        pieces.append(_field(1, entry))
    # The last value of a field wins: name, add_dummy_prefix, remove_extra_whitespaces and
    # escape_whitespaces.
    name = _field(1, b"nfc" if normalizer else b"identity")
    normalizer += name + _field(3, False) + _field(4, False) + _field(5, True)
    return b"".join([*pieces, _field(2, trainer), _field(3, normalizer)])


def _all_scores(reserved: Reserved, learned: Learned) -> dict[str, float]:
    return dict.fromkeys(reserved.pieces, 0.0) | learned.scores


def _json_model(
    scores: dict[str, float],
    merges: list[tuple[str, str]] | None,
    unknown: str,
    byte_fallback: bool,
) -> dict[str, Any]:
    ids = {piece: id for id, piece in enumerate(scores)}
    if merges is None:
        return unigram_model(scores.items(), ids[unknown], byte_fallback)
    for_unknown_text = {"unk_token": unknown, "fuse_unk": True, "byte_fallback": byte_fallback}
    return bpe_model(ids, merges) | for_unknown_text


def _json_steps(spec: Any) -> dict[str, Step]:
    """Return the normaliser and the decoder that have the effect of a `NormalizerSpec`."""
    normalizers: list[Step] = []
    decoders = list(_DECODERS)
    if spec.precompiled_charsmap:
        rules = base64.b64encode(spec.precompiled_charsmap).decode()
        normalizers.append({"type": "Precompiled", "precompiled_charsmap": rules})
    if spec.remove_extra_whitespaces:
        normalizers.append(REMOVE_EXTRA_SPACES)
    if spec.add_dummy_prefix:
        normalizers.append({"type": "Prepend", "prepend": SPACE})
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return {
        "normalizer": {"type": "Sequence", "normalizers": [*normalizers, MARK_SPACES]},
        "decoder": {"type": "Sequence", "decoders": decoders},
    }


def _field(number: int, value: bytes | float) -> bytes:
    """Encode one Protocol Buffers field. The protobuf library orders the fields differently."""
    if isinstance(value, bytes):
        return _varint(number << 3 | 2) + _varint(len(value)) + value
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 5) + struct.pack("<f", value)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
