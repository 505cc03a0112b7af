"""A `tokenizer.json`: the one place that knows how its vocabulary, merges and steps are stored."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Literal

from tokenizers import Tokenizer

from montok.formats import byte_level
from montok.formats.byte_level import BYTE_ALPHABET
from montok.text.splits import Step
from montok_manifests.errors import InputError, ValidationError

Stage = Literal["normalizer", "pre_tokenizer", "post_processor", "decoder"]
Merge = Sequence[str]
"""The left token and the right one."""

SPACE = "\u2581"
"""How a SentencePiece-style vocabulary writes a space."""
MARK_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": SPACE}
"""The normaliser step that turns spaces into `SPACE`."""
BYTE_PIECES = tuple(f"<0x{byte:02X}>" for byte in range(256))
"""The tokens of byte fallback."""

_BYTE_OF_PIECE = {piece: bytes([byte]) for byte, piece in enumerate(BYTE_PIECES)}
_COMPACT = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))
_SEQUENCES: dict[Stage, str] = {
    "normalizer": "normalizers",
    "pre_tokenizer": "pretokenizers",
    "post_processor": "processors",
    "decoder": "decoders",
}


class TokenizerFile:
    """A `tokenizer.json`, given as bytes or as parsed JSON. The other form is made on first use.

    The object never changes: each edit returns a new one. Edits that add, remove or move ids are in
    `vocabulary_edits`, which may use the private attributes. `label` names the file in messages.
    """

    def __init__(self, source: bytes | dict[str, Any], label: str = "tokenizer") -> None:
        self._source, self.label = source, label

    @cached_property
    def content(self) -> bytes:
        if isinstance(self._source, bytes):
            return self._source
        return _COMPACT.encode(self._source).encode()

    @cached_property
    def _document(self) -> dict[str, Any]:
        return json.loads(self._source) if isinstance(self._source, bytes) else self._source

    @cached_property
    def _model(self) -> dict[str, Any]:
        model: dict[str, Any] = self._document["model"]
        return model

    # In `tokenizers`

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """The tokenizer is parsed once and shared, so a caller must not change it."""
        try:
            return Tokenizer.from_buffer(self.content)
        except BaseException as error:
            if not is_library_error(error):
                raise
            reason = str(error).removeprefix("Cannot instantiate Tokenizer from buffer: ")[:200]
            advice = "Download it again" if reason.startswith("EOF") else "Give a tokenizer.json"
            raise InputError(
                f"{self.label} does not load in tokenizers: {reason}. {advice}."
            ) from None

    @cached_property
    def exact(self) -> Tokenizer:
        """The tokenizer without padding, truncation or dropout, so only the text decides ids."""
        sets_length = self._document.get("padding") or self._document.get("truncation")
        if not (sets_length or self._model.get("dropout")):
            return self.tokenizer
        return self._with(padding=None, truncation=None)._with_model(dropout=None).tokenizer

    # The model

    @cached_property
    def kind(self) -> str:
        """`BPE`, `Unigram`, `WordPiece` or `WordLevel`. The oldest files do not state it."""
        return str(self._model.get("type") or type(self.tokenizer.model).__name__)

    @property
    def is_plain_bpe(self) -> bool:
        """Whether this is a BPE without a prefix or suffix that marks the edges of words."""
        return self.kind == "BPE" and not (self.prefix or self.suffix)

    @property
    def is_extendable(self) -> bool:
        """Whether montok knows how this tokenizer's tokens mark the start of a word."""
        if self.kind == "WordPiece":
            return not self.byte_level
        before_model = json.dumps(self.steps("normalizer") + self.steps("pre_tokenizer"))
        writes_spaces = self.byte_level or json.dumps(SPACE) in before_model
        return writes_spaces and (self.is_plain_bpe or self.kind == "Unigram")

    @cached_property
    def vocab(self) -> dict[str, int]:
        """The model's own entries, which need not include the added tokens."""
        vocab = self._model["vocab"]
        if isinstance(vocab, dict):
            return vocab
        return {piece: id for id, (piece, _) in enumerate(vocab)}

    @cached_property
    def scores(self) -> dict[str, float]:
        """Each piece's log probability. Only Unigram has any."""
        return dict(self._model["vocab"]) if isinstance(self._model["vocab"], list) else {}

    @cached_property
    def merges(self) -> list[Merge]:
        """The merges in the order in which they apply. Only BPE has any."""
        stored = self._model.get("merges", ())
        return [merge.split(" ") for merge in stored] if self.has_string_merges else list(stored)

    @property
    def has_string_merges(self) -> bool:
        """Whether merges are stored as `"a b"`, the only form that tokenizers before 0.20 reads."""
        return isinstance(next(iter(self._model.get("merges", ())), None), str)

    def merge_ids(self) -> list[tuple[int, int, int]]:
        """Each merge as its left, right and new id."""
        vocab = self.vocab
        return [(vocab[left], vocab[right], vocab[left + right]) for left, right in self.merges]

    @cached_property
    def ordered_merges(self) -> list[tuple[int, int, int]] | None:
        """`merge_ids`, if they alone define the encoding and each makes a new token of older ones.

        Only then can the kernels apply the merges, or undo the last ones to get a smaller size.
        """
        if self.kind != "BPE" or self.prefix or self.ignores_merges:
            return None
        try:
            merges = self.merge_ids()
        except (KeyError, ValueError):  # A merge is not two tokens that make a third.
            return None
        ranks = {new: rank for rank, (_, _, new) in enumerate(merges)}
        in_order = all(
            ranks.get(left, -1) < rank == ranks[new] > ranks.get(right, -1)
            for rank, (left, right, new) in enumerate(merges)
        )
        numbered = set(self.vocab.values()) == set(range(len(self.vocab)))
        added = self.exact.get_added_tokens_decoder().keys()
        return merges if in_order and numbered and added.isdisjoint(ranks) else None

    @property
    def added_tokens(self) -> list[Step]:
        return self._document.get("added_tokens") or []

    def entries(self) -> Iterator[tuple[str, int]]:
        """Every token and id as the file states them, including repeats that loading would drop."""
        vocab = self._model["vocab"]
        if isinstance(vocab, dict):
            yield from vocab.items()
        else:
            yield from ((piece, id) for id, (piece, _) in enumerate(vocab))
        yield from ((token["content"], token["id"]) for token in self.added_tokens)

    @cached_property
    def size(self) -> int:
        """The highest id plus one, added tokens included."""
        added = (token["id"] for token in self.added_tokens)
        return max([max(self.vocab.values(), default=-1), *added]) + 1

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the token-to-id map, which saving the file again does not change."""
        try:
            ids = {token["content"]: token["id"] for token in self.added_tokens} | self.vocab
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise InputError(f"{self.label} has no vocabulary. Download it again.") from None
        return hashlib.sha256(json.dumps(ids, sort_keys=True).encode()).hexdigest()

    @property
    def unknown_token(self) -> str | None:
        id = self._model.get("unk_id")
        token = self._model.get("unk_token") if id is None else self._model["vocab"][id][0]
        return token or None

    @cached_property
    def unknown_id(self) -> int | None:
        if token := self._model.get("unk_token"):
            return next((id for entry, id in self.entries() if entry == token), None)
        return self._model.get("unk_id")

    @property
    def byte_fallback(self) -> bool:
        return bool(self._model.get("byte_fallback"))

    @property
    def ignores_merges(self) -> bool:
        """Whether a pre-token that is in the vocabulary is looked up whole, without any merges."""
        return bool(self._model.get("ignore_merges"))

    @cached_property
    def prefix(self) -> str:
        """What marks a token that continues a word, such as `##`."""
        return self._model.get("continuing_subword_prefix") or ""

    @cached_property
    def suffix(self) -> str:
        """What marks a token that ends a word, such as `</w>`."""
        return self._model.get("end_of_word_suffix") or ""

    # The steps around the model

    def steps(self, stage: Stage) -> list[Step]:
        """The steps of a stage in order, with every `Sequence` unpacked."""
        return _unpacked(self._document.get(stage))

    @cached_property
    def byte_level(self) -> bool:
        steps = self.steps("normalizer") + self.steps("pre_tokenizer")
        return any(step["type"] == "ByteLevel" for step in steps)

    @cached_property
    def wrapping_ids(self) -> tuple[list[int], list[int]]:
        """The ids that the post-processor puts before a text, and those that it puts after."""
        encoding = self.exact.encode("a")
        start = [*encoding.sequence_ids, 0].index(0)
        end = start + encoding.sequence_ids.count(0)
        return encoding.ids[:start], encoding.ids[end:]

    def bytes_of(self, token: str) -> bytes:
        """The text that a token stands for, which may be part of a character."""
        if not self.byte_level:
            return _BYTE_OF_PIECE.get(token) or token.replace(SPACE, " ").encode()
        try:
            return byte_level.bytes_of(token)
        except UnicodeEncodeError:  # An added token is plain text.
            return token.encode()

    def token_of(self, text: bytes) -> str:
        """How the vocabulary would write this text."""
        return byte_level.token_of(text) if self.byte_level else text.decode().replace(" ", SPACE)

    # Edits

    def cut(self, size: int) -> "TokenizerFile":
        """The byte-level BPE that training would have written had it stopped at `size` entries."""
        vocab, merges, special = self.vocab, self._model["merges"], len(self.added_tokens)
        smallest = special + len(BYTE_ALPHABET)
        if size < smallest:
            raise InputError(
                f"A vocabulary of {size} cannot hold the 256 bytes and {special} special tokens. "
                f"Ask for {smallest} or more."
            )
        if size == len(vocab) == len(merges) + smallest:
            return self
        # A merge that makes a special token adds no entry, so count entries and not merges.
        kept = size - smallest
        if len(merges) != len(vocab) - smallest:
            adding = (n for n, merge in enumerate(merges, 1) if vocab["".join(merge)] >= smallest)
            kept = [0, *adding][kept]
        smaller = dict(islice((entry for entry in vocab.items() if entry[1] < size), size))
        return self._with_model(vocab=smaller, merges=merges[:kept])

    def with_tokens(self, tokens: Iterable[str], merges: Sequence[Merge] = ()) -> "TokenizerFile":
        """Append tokens to the vocabulary of a BPE or WordPiece, and merges to those of a BPE."""
        vocab = self.vocab | {token: id for id, token in enumerate(tokens, self.size)}
        more = {"merges": [*self.merges, *merges]} if self.kind == "BPE" else {}
        return self._with_model(vocab=vocab, **more)

    def with_added_tokens(self, more: Iterable[Step]) -> "TokenizerFile":
        return self._with(added_tokens=[*self.added_tokens, *more])

    def using_merges(self) -> "TokenizerFile":
        """Turn off a BPE's `ignore_merges`."""
        return self._with_model(ignore_merges=False)

    def with_step(self, stage: Stage, step: Step | None) -> "TokenizerFile":
        return self._with(**{stage: step})

    def with_steps(self, stage: Stage, steps: list[Step]) -> "TokenizerFile":
        return self.with_step(stage, {"type": "Sequence", _SEQUENCES[stage]: steps})

    def _with(self, **keys: Any) -> "TokenizerFile":
        return TokenizerFile(self._document | keys, self.label)

    def _with_model(self, **keys: Any) -> "TokenizerFile":
        return self._with(model=self._model | keys)


def _unpacked(step: Step | None) -> list[Step]:
    if not step:
        return []
    inner = next((step[key] for key in _SEQUENCES.values() if key in step), None)
    if inner is None:
        return [step if "type" in step else step | {"type": None}]  # The oldest files omit it.
    return [leaf for part in inner for leaf in _unpacked(part)]


def added_token(id: int, content: str, flags: Mapping[str, object]) -> Step:
    """An entry of `added_tokens`. A flag that `flags` lacks is off."""
    names = "single_word", "lstrip", "rstrip", "normalized", "special"
    return {"id": id, "content": content} | {name: bool(flags.get(name)) for name in names}


def bpe_model(vocab: dict[str, int], merges: Sequence[Merge]) -> dict[str, Any]:
    return {
        "type": "BPE",
        "dropout": None,
        "unk_token": None,
        "continuing_subword_prefix": None,
        "end_of_word_suffix": None,
        "fuse_unk": False,
        "byte_fallback": False,
        "ignore_merges": False,
        "vocab": vocab,
        "merges": merges,
    }


def unigram_model(
    pieces: Iterable[tuple[str, float]], unk_id: int | None = None, byte_fallback: bool = False
) -> dict[str, Any]:
    vocab = list(pieces)
    return {"type": "Unigram", "unk_id": unk_id, "vocab": vocab, "byte_fallback": byte_fallback}


def parse_tokenizer(content: bytes, origin: str) -> Tokenizer:
    try:
        return Tokenizer.from_buffer(content)
    except Exception as error:  # tokenizers raises nothing more specific.
        raise ValidationError(
            f"{origin} does not load in tokenizers: {error}. Train it again with --overwrite."
        ) from None


def without_word_cache(tokenizer: Tokenizer) -> Tokenizer:
    """Turn off a BPE's word cache, for code that opens many tokenizers one after another.

    The cache is not freed with its tokenizer, so over a whole suite it would take gigabytes.
    """
    if hasattr(tokenizer.model, "_resize_cache"):
        tokenizer.model._resize_cache(0)
    return tokenizer


def is_library_error(error: BaseException) -> bool:
    """`tokenizers` raises a plain Exception, or a Rust panic, which is only a BaseException."""
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"
