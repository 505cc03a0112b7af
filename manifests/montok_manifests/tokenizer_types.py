"""The settings of the `spbpe` and `spunigram` trainers. This module needs no extra."""

from dataclasses import dataclass

from montok_manifests.errors import InputError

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
