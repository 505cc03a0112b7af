"""What to train for one language. A job is checked when it is made, before any text is read."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from montok.bpe import BYTE_ALPHABET
from montok.corpus import Corpus
from montok.pipeline import Pipeline
from montok_manifests.errors import InputError
from montok_manifests.languages import languages, parse_language
from montok_manifests.names import DEFAULT_SIZE, Name, parse_scaling, parse_type
from montok_manifests.sizes import describe_size, parse_size

DEFAULT_VOCAB = (8192, 16384, 32768, 65536)
MAX_VOCAB = 4_000_000
MAX_SPECIAL_TOKENS = 50_000


@dataclass(frozen=True)
class Job:
    corpus: Corpus
    lang: str
    vocab: Sequence[int] = DEFAULT_VOCAB
    _: KW_ONLY
    type: str = "bpe"
    size: str | None = None
    """How much to read, such as `300mb`. The default is everything."""
    scaling: str = "unscaled"
    byte_premium: float | None = None
    """For `scaled`. The default is the language table's."""
    pipeline: Pipeline = field(default_factory=Pipeline)
    min_frequency: int = 2
    eval: Corpus | None = None
    """Text to score on. Without it, a small share of the corpus is held out."""
    credit: str | None = None
    """Whose text this is, or its public address, for the manifest and the card."""
    data_license: str | None = None
    license: str | None = None

    def __post_init__(self) -> None:
        if parse_type(self.type) != "bpe":
            raise InputError(f"This version of montok trains bpe only, not {self.type}.")
        special = len(self.pipeline.special_tokens)
        if special > MAX_SPECIAL_TOKENS:
            raise InputError(f"Give at most {MAX_SPECIAL_TOKENS:,} special tokens.")
        smallest = len(BYTE_ALPHABET) + special
        for vocab in [name.vocab for name in self.names(0)] or [0]:
            if not smallest <= vocab <= MAX_VOCAB:
                raise InputError(
                    f"A vocabulary of {vocab} is out of range. Give sizes from {smallest} (256 "
                    f"bytes and {special} special tokens) to {MAX_VOCAB}, as in 8192,16384."
                )
        if not 0 <= self.min_frequency < 2**63:
            raise InputError(f"{self.min_frequency} is not a minimum frequency. Give 1 or more.")
        for text in filter(None, (self.credit, self.data_license, self.license)):
            if re.search("[\ud800-\udfff]", text):
                raise InputError(f"{text!r} is not valid text. Type it in a UTF-8 terminal.")
        self.budget()

    def names(self, bytes_read: int) -> list[Name]:
        """What the tokenizers are called, from the smallest to the largest."""
        size = self.size or describe_size(bytes_read)
        names = {Name(self.type, self.lang, vocab, size, self.scaling) for vocab in self.vocab}
        return sorted(names, key=Name.sort_key)

    def budget(self) -> int | None:
        """The most bytes to read."""
        premium = self._premium()
        if self.size:
            return round(parse_size(self.size) * (premium or 1))
        if premium:
            raise InputError(
                f"Scaling multiplies a size by the byte premium. Give one: --size {DEFAULT_SIZE}."
            )
        return None

    def settings(self) -> dict[str, Any]:
        """For the manifest: all that decides the tokenizer, apart from its name and its text."""
        return {
            "pretokenizer": self.pipeline.pretokenizer,
            "pattern": self.pipeline.pattern,
            "normalize": self.pipeline.normalize,
            "special_tokens": list(self.pipeline.special_tokens),
            "min_frequency": self.min_frequency,
            "byte_premium": self._premium(),
        }

    def _premium(self) -> float | None:
        premium = self.byte_premium
        if parse_scaling(self.scaling) == "unscaled":
            if premium is not None:
                raise InputError("A byte premium applies only with --scaling scaled. Add that.")
            return None
        if premium is not None:
            if not 0.01 <= premium <= 100:
                raise InputError(f"{premium} is not a byte premium. Give a ratio such as 1.25.")
            return premium
        if language := languages().get(parse_language(self.lang)):
            return language.byte_premium
        raise InputError(
            f"The byte premium of {self.lang} is not known. Give it with --byte-premium: the "
            "bytes that the language needs for one byte of English."
        )
