"""The tokenizer types, a row each. A new type is a row here and a trainer."""

from collections.abc import Callable
from dataclasses import dataclass

from montok_manifests.errors import InputError


@dataclass(frozen=True, kw_only=True)
class TokenizerType:
    path: str = "{type}_{scaling}_tokenizers/{name}.json"
    """Where its file lies in a suite."""
    optimal_path: str = "{type}_optimal_vocab_tokenizers/{name}.json"
    """The same, for a size that was chosen to reach a token count."""
    has_transition: bool = False
    byte_level: bool = True
    """If not, it is a SentencePiece vocabulary, with a `.model` beside its `tokenizer.json`."""
    nests: bool = False
    """A smaller size is the start of a larger one, so `derive` can cut it."""


TYPES = {
    "bpe": TokenizerType(nests=True),
    "unigram": TokenizerType(),
    "superbpe": TokenizerType(
        path="{type}_tokenizers/{name}/tokenizer.json",
        optimal_path="{type}_optimal_vocab_tokenizers/{name}/tokenizer.json",
        has_transition=True,
    ),
    "spbpe": TokenizerType(byte_level=False),
    "spunigram": TokenizerType(byte_level=False),
}
"""In the order in which suites list them."""


def types_with(has: Callable[[TokenizerType], bool]) -> str:
    """For a message, as in `bpe and superbpe`."""
    return " and ".join(type for type, row in TYPES.items() if has(row))


SENTENCEPIECE_TYPES = ("spbpe", "spunigram")
MIN_COVERAGE = 0.98  # sentencepiece refuses less.


@dataclass(frozen=True)
class SentencePieceOptions:
    coverage: float = 0.9995
    """The share of the corpus's characters that get a piece. The rarest ones are left out."""
    byte_fallback: bool = True
    """Spell a character that has no piece as bytes. Without this it becomes the unknown token."""
    split_digits: bool = False
    """Keep every digit a token of its own."""

    def __post_init__(self) -> None:
        if not MIN_COVERAGE <= self.coverage <= 1:
            raise InputError(
                f"{self.coverage} is not a character coverage. "
                f"Give a share from {MIN_COVERAGE} to 1, such as 0.9995."
            )


@dataclass(frozen=True)
class Thinning:
    """Beyond either figure, a trainer gets one in n occurrences of each word."""

    max_distinct_characters: int
    max_occurrence_bytes: int | None


THINNING = {
    # BPE takes about 60 bytes of memory a character.
    "spbpe": Thinning(80 * 10**6, None),
    # Unigram passes over every character some 30 times, and its suffix array of every occurrence
    # takes 13 bytes a byte.
    "spunigram": Thinning(24 * 10**6, 360 * 10**6),
}
