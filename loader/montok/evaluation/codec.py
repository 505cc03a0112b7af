"""One face for `tokenizers` and `sentencepiece`, without whatever would distort a count."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

from montok.formats.byte_level import BYTE_ALPHABET, bytes_of
from montok.formats.tokenizer_json import (
    BYTE_PIECES,
    SPACE,
    exact_copy,
    is_byte_level,
    is_library_error,
    steps_of,
    varies,
)
from montok.suites.lookup import Opened
from montok.text.splits import Step
from montok_manifests.errors import InputError


class Codec(ABC):
    """Encoding adds no special token, never pads or truncates, and is never random."""

    vocab_size: int
    unknown_id: int | None
    fallback_ids: frozenset[int]
    """The byte tokens that stand in for a character without a token."""
    special_ids: frozenset[int]

    def __init__(self, opened: Opened) -> None:
        self.label = opened.label
        self.spell = cache(self._spell)

    @property
    @abstractmethod
    def is_bpe(self) -> bool:
        """Whether it is a BPE whose tokens are their text alone, with no mark for a word's edge."""

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> list[list[int]]: ...

    @abstractmethod
    def decode(self, encoded: Sequence[list[int]]) -> list[str]: ...

    @abstractmethod
    def pretokens(self, text: str) -> list[str]:
        """The normalised text, cut wherever no token may run on."""

    @abstractmethod
    def has_token_for(self, character: str, starts_word: bool) -> bool: ...

    @abstractmethod
    def _spell(self, id: int) -> bytes:
        """The UTF-8 that a token stands for, which may be only part of a character."""


def codec_of(opened: Opened) -> Codec:
    return ModelCodec(opened) if opened.content is None else JsonCodec(opened)


class JsonCodec(Codec):
    """A `tokenizer.json`."""

    def __init__(self, opened: Opened) -> None:
        super().__init__(opened)
        self.document: dict[str, Any] = json.loads(opened.content or b"")
        self.tokenizer = exact_copy(opened.tokenizer) if varies(self.document) else opened.tokenizer
        self.kind = type(self.tokenizer.model).__name__
        self.vocab_size = self.tokenizer.get_vocab_size()
        model, added = self.document["model"], self.tokenizer.get_added_tokens_decoder()
        self.added_ids = frozenset(added)
        self.special_ids = frozenset(id for id, token in added.items() if token.special)
        self.unknown_id = model.get("unk_id")
        if model.get("unk_token"):
            self.unknown_id = self.tokenizer.token_to_id(model["unk_token"])
        ids = map(self.tokenizer.token_to_id, BYTE_PIECES if model.get("byte_fallback") else ())
        self.fallback_ids = frozenset(id for id in ids if id is not None)
        self.byte_level = is_byte_level(self.document)
        self.prefix: str = model.get("continuing_subword_prefix") or ""
        self.suffix: str = model.get("end_of_word_suffix") or ""

    def steps(self, part: str) -> list[Step]:
        """The steps of the `normalizer`, `pre_tokenizer` or `decoder`, in order."""
        return steps_of(self.document.get(part))

    @property
    def is_bpe(self) -> bool:
        return self.kind == "BPE" and not (self.prefix or self.suffix)

    @cached_property
    def merges(self) -> list[tuple[int, int, int]] | None:
        """As ids, if it is a plain BPE: each merge makes a token of its own from earlier ones."""
        model = self.document["model"]
        if self.kind != "BPE" or self.prefix or model.get("ignore_merges"):
            return None
        pairs = [pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"]]
        vocab = model["vocab"]
        if not all(len(pair) == 2 and "".join(pair) in vocab for pair in pairs):
            return None
        merges = [(vocab[left], vocab[right], vocab[left + right]) for left, right in pairs]
        ranks = {new: rank for rank, (_, _, new) in enumerate(merges)}
        in_order = all(
            ranks.get(left, -1) < rank == ranks[new] > ranks.get(right, -1)
            for rank, (left, right, new) in enumerate(merges)
        )
        numbered = set(vocab.values()) == set(range(len(vocab)))
        return merges if in_order and numbered and self.added_ids.isdisjoint(ranks) else None

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        try:
            encodings = self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        except BaseException as error:
            if not is_library_error(error):
                raise
            raise InputError(
                f"{self.label} cannot encode this text: {error}. If it lacks an unknown token, "
                "give it one, or byte fallback."
            ) from None
        return [encoding.ids for encoding in encodings]

    def decode(self, encoded: Sequence[list[int]]) -> list[str]:
        if not self._decodes_bytes or not all(map(self.added_ids.isdisjoint, encoded)):
            return list(self.tokenizer.decode_batch(encoded, skip_special_tokens=False))
        # All that this decoder does, at a fraction of its cost.
        return [b"".join(map(self.spell, ids)).decode(errors="replace") for ids in encoded]

    @cached_property
    def _decodes_bytes(self) -> bool:
        plain = self.byte_level and not (self.prefix or self.suffix or self.fallback_ids)
        return plain and [step["type"] for step in self.steps("decoder")] == ["ByteLevel"]

    def pretokens(self, text: str) -> list[str]:
        normalizer, split = self.tokenizer.normalizer, self.tokenizer.pre_tokenizer
        text = normalizer.normalize_str(text) if normalizer else text
        if not split:
            return [text]
        return [text[start:end] for _, (start, end) in split.pre_tokenize_str(text)]

    def has_token_for(self, character: str, starts_word: bool) -> bool:
        pieces = [BYTE_ALPHABET[b] for b in character.encode()] if self.byte_level else [character]
        prefix = "" if starts_word else self.prefix
        return all(self.tokenizer.token_to_id(prefix + piece) is not None for piece in pieces)

    def _spell(self, id: int) -> bytes:
        piece: str = self.tokenizer.id_to_token(id) or ""
        if id in self.fallback_ids:
            return _byte_of_piece(piece)
        # These models mark a word's edge, and drop the space that stood there.
        before = after = b""
        if self.kind == "WordLevel" or (self.prefix and not piece.startswith(self.prefix)):
            before = b" "
        if id in self.added_ids:
            return before + piece.encode()
        if self.suffix and piece.endswith(self.suffix):
            after = b" "
        piece = piece.removeprefix(self.prefix).removesuffix(self.suffix)
        if self.byte_level:
            with suppress(UnicodeEncodeError):
                return before + bytes_of(piece) + after
        return before + piece.replace(SPACE, " ").encode() + after


class ModelCodec(Codec):
    """A SentencePiece `.model`."""

    def __init__(self, opened: Opened) -> None:
        super().__init__(opened)
        self.processor = processor = opened.processor
        self.vocab_size = processor.GetPieceSize()
        self.unknown_id = processor.unk_id()
        self.fallback_ids = frozenset(filter(processor.IsByte, range(self.vocab_size)))
        self.special_ids = frozenset(filter(processor.IsControl, range(self.vocab_size)))

    @cached_property
    def is_bpe(self) -> bool:
        # Its scores are then ranks, and otherwise the logarithms of probabilities.
        return all(self.processor.GetScore(id).is_integer() for id in range(self.vocab_size))

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return list(self.processor.Encode(list(texts)))

    def decode(self, encoded: Sequence[list[int]]) -> list[str]:
        # A lead, since sentencepiece tells what kind of batch it has by the first item.
        return list(self.processor.Decode([[0], *encoded])[1:])

    def pretokens(self, text: str) -> list[str]:
        return [self.processor.Normalize(text).replace(SPACE, " ")]

    def has_token_for(self, character: str, starts_word: bool) -> bool:
        return bool(self.processor.PieceToId(character) != self.unknown_id)

    def _spell(self, id: int) -> bytes:
        piece: str = self.processor.IdToPiece(id)
        if id in self.fallback_ids:
            return _byte_of_piece(piece)
        return piece.replace(SPACE, " ").encode()


def _byte_of_piece(piece: str) -> bytes:
    return bytes.fromhex(piece[3:5])
