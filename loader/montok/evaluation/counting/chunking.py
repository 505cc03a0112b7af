"""Whether a tokenizer treats the chunks of a text as it would treat each of them alone.

A chunk begins at a space that has no whitespace on either side. Text repeats its chunks a great
deal, so where the answer is yes, each distinct one is encoded once. Whatever is not known to be
safe gets no, and its documents are encoded whole.
"""

from itertools import dropwhile
from typing import Any

from montok.evaluation.codec import Codec, JsonCodec
from montok.pipeline import SPLITS

_Step = dict[str, Any]

# These normalise character by character, and never turn the end of a word into whitespace.
_GENTLE = {"NFC", "NFD", "NFKC", "NFKD", "Lowercase"}
# These may, or may remove a character, so that two spaces meet.
_HARSH = {"BertNormalizer", "Precompiled", "StripAccents", "Nmt"}

_GPT4 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
WORD_PATTERNS = (*(split.pattern for split in SPLITS.values()), _GPT4, _GPT4.replace("{1,3}", ""))
"""Splits whose matches never run from a word into a space: ours, Llama 3's and Qwen's."""


def respects_chunks(codec: Codec) -> bool:
    if not isinstance(codec, JsonCodec):
        return False
    normalizers = {step["type"] for step in codec.steps("normalizer")}
    gentle = normalizers <= _GENTLE
    splits = dropwhile(lambda step: step["type"] == "Digits", codec.steps("pre_tokenizer"))
    first = next(splits, {"type": None})  # Later steps see only the pieces that this one cuts.
    added = codec.tokenizer.get_added_tokens_decoder().values()
    return (
        normalizers <= _GENTLE | _HARSH
        and (_cuts_at_every_space(first) or (gentle and _cuts_before_words(first)))
        and all(_stays_in_chunk(token, gentle) for token in added)
        and all(map(_decodes_in_place, codec.steps("decoder")))
    )


def _cuts_at_every_space(step: _Step) -> bool:
    if step["type"] == "Metaspace":
        return bool(step.get("split", True))
    return step["type"] in ("Whitespace", "WhitespaceSplit", "BertPreTokenizer")


def _cuts_before_words(step: _Step) -> bool:
    if step["type"] == "Split":
        isolates = step["behavior"] == "Isolated" and not step["invert"]
        return isolates and step["pattern"].get("Regex") in WORD_PATTERNS
    return step["type"] == "ByteLevel" and bool(step.get("use_regex", True))


def _stays_in_chunk(token: Any, gentle: bool) -> bool:
    if token.rstrip or (token.lstrip and token.normalized and not gentle):
        return False
    if not any(map(str.isspace, token.content)):
        return True
    # A run of whitespace lies within one chunk.
    return gentle and token.content.isspace() and not token.single_word


def _decodes_in_place(step: _Step) -> bool:
    if step["type"] == "Replace":
        return len(step["pattern"].get("String", "")) == 1
    return step["type"] in ("ByteLevel", "Metaspace", "WordPiece", "ByteFallback", "Fuse")
