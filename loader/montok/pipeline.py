"""What happens to text before a model sees it: the normaliser, the split and special tokens."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from tokenizers import Regex, decoders

from montok.text.splits import SPLITS, Split, split_step
from montok_manifests.errors import InputError

NORMALIZERS = ("nfc", "none")
SPECIAL_TOKENS = ("<|endoftext|>", "<|padding|>")
MAX_WORDS = 4
"""In one SuperBPE token."""


@dataclass(frozen=True)
class Pipeline:
    pretokenizer: str = "marks"
    """`marks`, `gpt2`, `qwen35`, or a regular expression whose matches are the pre-tokens."""
    normalize: str = "nfc"
    special_tokens: tuple[str, ...] = SPECIAL_TOKENS

    def __post_init__(self) -> None:
        if self.normalize not in NORMALIZERS:
            raise InputError(f"{self.normalize!r} is not a normaliser. Choose nfc or none.")
        if self.pretokenizer not in SPLITS:
            _check_pattern(self.pretokenizer)
        _check_special_tokens(self.special_tokens)

    @property
    def pattern(self) -> str:
        split = SPLITS.get(self.pretokenizer)
        return split.pattern if split else self.pretokenizer

    @property
    def superword_split(self) -> Split:
        return SPLITS.get(self.pretokenizer, SPLITS["marks"]).for_superwords

    def for_superwords(self) -> "Pipeline":
        """The pipeline of SuperBPE's second stage, and of its saved file."""
        return replace(self, pretokenizer=self.superword_split.superword_pattern)

    def tokenizer_json(self, model: dict[str, Any]) -> dict[str, Any]:
        """A byte-level `tokenizer.json` around `model`, whose first ids are the special tokens.

        It is written out here so that a suite's hashes do not depend on the `tokenizers` version.
        """
        byte_level = {
            "type": "ByteLevel",
            "add_prefix_space": False,
            "trim_offsets": False,
            "use_regex": self.pretokenizer == "gpt2",  # ByteLevel has that split built in.
        }
        split = split_step(self.pattern)
        split_then_bytes = {"type": "Sequence", "pretokenizers": [split, byte_level]}
        return {
            **first_keys(self.special_tokens, self.normalize),
            "pre_tokenizer": byte_level if byte_level["use_regex"] else split_then_bytes,
            "post_processor": byte_level,
            "decoder": byte_level,
            "model": model,
        }


def first_keys(special_tokens: Iterable[str], normalize: str) -> dict[str, Any]:
    """How every `tokenizer.json` that montok trains begins, up to its pre-tokenizer."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [
            {"id": id, "content": token, **flags, "special": True}
            for id, token in enumerate(special_tokens)
        ],
        "normalizer": {"type": "NFC"} if normalize == "nfc" else None,
    }


def _check_pattern(pattern: str) -> None:
    advice = f"Give {', '.join(SPLITS)} or a regular expression."
    # A bare word is a valid expression, but far more likely a mistyped name.
    if re.fullmatch(r"(\w[\w.-]*)?", pattern):
        raise InputError(f"{pattern!r} is not a pre-tokenizer. {advice}")
    try:
        Regex(pattern)
    except Exception as error:  # tokenizers raises nothing more specific.
        raise InputError(f"The pre-tokenizer '{pattern}' is invalid: {error}. {advice}") from None


def _check_special_tokens(tokens: tuple[str, ...]) -> None:
    if len(set(tokens)) < len(tokens):
        raise InputError("A special token is given twice. Give each one once.")
    for token in tokens:
        if re.search(r"[>\]], ?[<\[]", token):
            raise InputError(f"{token!r} looks like a list. Repeat --special for each token.")
        if (
            len(token) < 2
            or not token.isprintable()
            or decoders.ByteLevel().decode([token]) != token
        ):
            raise InputError(
                f"The special token {token!r} would not survive byte-level decoding as a token of "
                "its own. Give two or more printable ASCII characters, such as <s>."
            )
