"""A `tokenizer.json`: its vocabulary, merges and steps."""

import hashlib
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from montok.formats.byte_level import BYTE_ALPHABET
from montok_manifests.errors import InputError, ValidationError

if TYPE_CHECKING:
    pass


Step = dict[str, Any]
"""A normaliser, a pre-tokenizer or the like, as `tokenizer.json` has it."""

_SEQUENCES = ("normalizers", "pretokenizers", "processors", "decoders")


def steps_of(step: Step | None) -> list[Step]:
    """The steps of a stage in order, with every `Sequence` unpacked."""
    if not step:
        return []
    inner = next((step[key] for key in _SEQUENCES if key in step), None)
    if inner is None:
        return [step if "type" in step else step | {"type": None}]  # The oldest files name none.
    return [leaf for part in inner for leaf in steps_of(part)]


def is_byte_level(document: Mapping[str, Any]) -> bool:
    steps = steps_of(document.get("normalizer")) + steps_of(document.get("pre_tokenizer"))
    return any(step["type"] == "ByteLevel" for step in steps)


def varies(document: Mapping[str, Any]) -> bool:
    """Whether the ids depend on more than the text, so that counts and comparisons would too."""
    settings = document.get("padding"), document.get("truncation"), document["model"].get("dropout")
    return any(settings)


def bpe_model(vocab: dict[str, int], merges: list[tuple[str, str]]) -> dict[str, Any]:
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


def cut(tokenizer: dict[str, Any], size: int) -> dict[str, Any]:
    """The `tokenizer.json` that training would have written had it stopped at `size` entries."""
    model = tokenizer["model"]
    vocab, merges = model["vocab"], model["merges"]
    special = len(tokenizer["added_tokens"])
    smallest = special + len(BYTE_ALPHABET)
    if size < smallest:
        raise InputError(
            f"A vocabulary of {size} cannot hold the 256 bytes and {special} special tokens. "
            f"Ask for {smallest} or more."
        )
    # A merge that spells a special token adds no entry, so count entries and not merges.
    kept = size - smallest
    if len(merges) != len(vocab) - smallest:
        adding = (n for n, merge in enumerate(merges, 1) if vocab["".join(merge)] >= smallest)
        kept = [0, *adding][kept]
    smaller = {token: id for token, id in vocab.items() if id < size}
    return tokenizer | {"model": model | {"vocab": smaller, "merges": merges[:kept]}}


def format_tokenizer(document: object) -> bytes:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()


def parse_tokenizer(content: bytes, origin: str) -> Tokenizer:
    try:
        return Tokenizer.from_buffer(content)
    except Exception as error:  # tokenizers raises nothing more specific.
        raise ValidationError(
            f"{origin} does not load in tokenizers: {error}. Train it again with --overwrite."
        ) from None


def without_word_cache(tokenizer: Tokenizer) -> Tokenizer:
    """For one of many. A BPE's cache outlives it, which over a suite would come to gigabytes."""
    if hasattr(tokenizer.model, "_resize_cache"):
        tokenizer.model._resize_cache(0)
    return tokenizer


def is_library_error(error: BaseException) -> bool:
    """`tokenizers` raises a plain Exception, or else a Rust panic, which is not even that."""
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


def exact_copy(tokenizer: Tokenizer) -> Tokenizer:
    """A copy whose ids depend on the text alone: it never cuts, pads or draws lots."""
    copy = Tokenizer.from_str(tokenizer.to_str())
    copy.no_truncation()
    copy.no_padding()
    if getattr(copy.model, "dropout", None):
        copy.model.dropout = None
    return copy


def token_ids(tokenizer: Mapping[str, Any]) -> dict[str, int]:
    """Every token of a parsed `tokenizer.json` with its id, added tokens included."""
    vocab = tokenizer["model"]["vocab"]
    if not isinstance(vocab, dict):  # Unigram lists pieces with their scores.
        vocab = {piece: id for id, (piece, _) in enumerate(vocab)}
    added = {token["content"]: token["id"] for token in tokenizer.get("added_tokens") or ()}
    return added | vocab


def fingerprint(tokenizer: bytes | Mapping[str, Any]) -> str:
    """A digest of the token-to-id map of a `tokenizer.json`, given as bytes or parsed.

    It ignores all that saving the file again may change: order, spacing, the form of the merges.
    """
    try:
        ids = token_ids(json.loads(tokenizer) if isinstance(tokenizer, bytes) else tokenizer)
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(
            "The tokenizer.json has no vocabulary that montok can read. Download it again."
        ) from None
    return hashlib.sha256(json.dumps(ids, sort_keys=True).encode()).hexdigest()
