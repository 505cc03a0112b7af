"""What `montok.choose` is asked, and what it returns. docs/choosing.md defines each figure."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from montok_manifests import scaling
from montok_manifests.errors import InputError
from montok_manifests.names import Name

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "t": 10**12}
_COUNTS = range(10**3, 10**15 + 1)

MOST_PASSES = 4
"""Beyond this many passes over a corpus, a further pass is worth much less than new text."""


class Model(NamedTuple):
    """The model that is to be trained."""

    parameters: int
    """Those outside the embeddings."""
    tokens: int
    """Those that training sees, repeats included."""
    width: int
    context: int

    @property
    def law_vocab(self) -> float:
        return scaling.law_vocab(self.parameters, self.width, self.tokens)

    @property
    def wanted_vocab(self) -> float:
        """For models below its fitted range, the law tends to a vocabulary of little but bytes."""
        is_tiny = self.parameters < scaling.FITTED_PARAMETERS[0]
        return max(self.law_vocab, scaling.FITTED_VOCAB[0]) if is_tiny else self.law_vocab


@dataclass(frozen=True)
class Candidate:
    """The figures of one tokenizer, for the model and on the corpus."""

    name: Name
    vocab: int
    bytes_per_token: float
    embedding_share: float
    operations_per_byte: float
    characters_in_context: float
    rare_tokens: int
    """An estimate of the learned tokens that training would see too rarely."""
    bits_per_byte: float
    """Those of a bigram model on held-out text. Compare only tokenizers of one size by them."""
    lossless: bool
    """Whether decoding gives the text back. Bits per byte flatter a tokenizer that drops text."""


@dataclass(frozen=True)
class Recommendation:
    """The chosen tokenizer, the reasons for it, and the figures of every one that was measured."""

    choice: Name
    load: str
    """The call of `montok.load` that gives the chosen tokenizer."""
    reasons: tuple[str, ...]
    warnings: tuple[str, ...]
    """Where the choice is a close call, or rests on weak ground."""
    too_close: tuple[Name, ...]
    """The candidates that the evidence cannot tell from the chosen one."""
    best_vocab: int
    """The size that would be best, whether or not the suite has it."""
    train_command: str | None
    """The command that makes the best size, if the suite has nothing near it."""
    parameters: int
    tokens: int
    width: int
    context: int
    candidates: tuple[Candidate, ...]


def parse_count(count: object, what: str) -> int:
    """Read a number such as 300M, 1.5B, 6e9 or 300,000,000."""
    text = re.sub(r"_|,(?=\d{3}(?!\d))", "", str(count).strip().lower())
    match = re.fullmatch(r"(\d{1,20}(?:\.\d{1,20})?(?:e\+?\d\d?)?) ?([kmbt]?)", text, re.ASCII)
    number = int(Decimal(match[1]) * _UNITS[match[2]]) if match else 0
    if number not in _COUNTS:
        raise InputError(
            f"{count!r} is not a number of {what}. Give one from 1K to 1000T, such as 300M or 1.5B."
        )
    return number


def format_count(count: float) -> str:
    """The inverse of `parse_count`, to three digits."""
    rounded = max(float(f"{count:.3g}"), 1)
    letter = max((unit for unit in _UNITS if _UNITS[unit] <= rounded), key=_UNITS.__getitem__)
    return f"{rounded / _UNITS[letter]:g}{letter.upper()}"
