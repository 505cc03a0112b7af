"""What to train for one language. A job is checked when it is made, before any text is read."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, astuple, dataclass, field, replace
from pathlib import Path
from typing import Any

from montok.corpus import Corpus, Mixture
from montok.formats.byte_level import BYTE_ALPHABET
from montok.formats.sentencepiece import reserve
from montok.pipeline import MAX_WORDS, Pipeline
from montok_manifests.errors import InputError
from montok_manifests.languages import languages, parse_language
from montok_manifests.manifest import About
from montok_manifests.names import (
    DEFAULT_SIZE,
    Name,
    describe_size,
    parse_scaling,
    parse_size,
    parse_target,
    parse_type,
    transition_point,
)
from montok_manifests.tokenizer_types import SENTENCEPIECE_TYPES, THINNING, SentencePieceOptions
from montok_publisher.floors import Floors

__all__ = ["Corpus", "Job", "Pipeline"]  # The package exports these from here.

DEFAULT_VOCAB = (8192, 16384, 32768, 65536)
DEFAULT_TRANSITION = 0.9
DEFAULT_MAX_VOCAB = 262144
MAX_VOCAB = 4_000_000
MAX_SPECIAL_TOKENS = 50_000


@dataclass(frozen=True)
class Job:
    corpus: Corpus | Mixture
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
    transition: Sequence[float] = ()
    """For superbpe: the share of each size that is learned within words. The default is 0.9."""
    target_tokens: Sequence[int | str | Name] = ()
    """Also find the smallest vocabulary for each of these counts on `eval`.

    A tokenizer's name stands for the count that it has in the suite.
    """
    max_vocab: int = DEFAULT_MAX_VOCAB
    """A target that needs more is out of reach."""
    also_eval: Corpus | None = None
    """A second text to score on, which chooses nothing."""
    sentencepiece: SentencePieceOptions = field(default_factory=SentencePieceOptions)
    floors: Floors = field(default_factory=Floors)
    about: About | None = None
    only_as_reference: bool = False
    """A part of another shard's job, which says nothing of how its language went."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "type", parse_type(self.type))
        self._check_sizes()
        self._check_options_of_type()
        if not 0 <= self.min_frequency < 2**63:
            raise InputError(f"{self.min_frequency} is not a minimum frequency. Give 1 or more.")
        for text in filter(
            None, (self.credit, self.data_license, self.license, *astuple(self.about or About()))
        ):
            if re.search("[\ud800-\udfff]", text):
                raise InputError(f"{text!r} is not valid text. Type it in a UTF-8 terminal.")
        if self.license:
            object.__setattr__(self, "license", _parse_license(self.license))
        self.parts()

    @property
    def language(self) -> str:
        return parse_language(self.lang)

    @property
    def byte_level(self) -> bool:
        return self.type not in SENTENCEPIECE_TYPES

    @property
    def first_entries(self) -> int:
        """How many entries come before any that is learned."""
        has_bytes = self.byte_level or self.sentencepiece.byte_fallback
        return len(BYTE_ALPHABET) * has_bytes + len(self.pipeline.special_tokens)

    @property
    def references(self) -> list[Name]:
        """The tokenizers whose counts are targets."""
        return [name for name in map(parse_target, self.target_tokens) if isinstance(name, Name)]

    def families(self, bytes_read: int) -> list[Name]:
        """A name for each transition, with 1 in place of a vocabulary size."""
        size = self.size or describe_size(bytes_read)
        default = DEFAULT_TRANSITION if self.type == "superbpe" else None
        transitions = list(dict.fromkeys(self.transition)) or (default,)
        return [Name(self.type, self.lang, 1, size, self.scaling, t) for t in transitions]

    def names(self, bytes_read: int) -> list[Name]:
        """What the tokenizers of the grid are called, from the smallest to the largest."""
        names = {replace(f, vocab=v) for f in self.families(bytes_read) for v in self.vocab}
        return sorted(names, key=Name.sort_key)

    def makes(self, name: Name) -> bool:
        return name in self.names(parse_size(name.size))

    def anchored(self, folder: Path) -> "Job":
        """The same job for a process that did not start in `folder`."""
        return replace(
            self,
            corpus=self.corpus.anchored(folder),
            eval=self.eval and self.eval.anchored(folder),
            also_eval=self.also_eval and self.also_eval.anchored(folder),
        )

    def largest_bpe(self) -> int:
        """The size of the plain BPE that this job cuts from, or 0."""
        largest = max([*self.vocab, self.max_vocab if self.target_tokens else 0])
        if self.type == "superbpe":
            return max(transition_point(largest, f.transition or 0) for f in self.families(0))
        return largest if self.type == "bpe" else 0

    def parts(self) -> list[tuple[Corpus, int | None]]:
        """Each corpus, with the most bytes to read from it."""
        budget = self.budget()
        if isinstance(self.corpus, Corpus):
            return [(self.corpus, budget)]
        if budget is None:
            raise InputError(f"Shares divide a size. Give one, such as {DEFAULT_SIZE}.")
        shares = zip(self.corpus.corpora, self.corpus.fractions, strict=True)
        return [(corpus, round(budget * fraction)) for corpus, fraction in shares]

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
        pipeline = self.pipeline
        settings: dict[str, Any] = {
            "normalize": pipeline.normalize,
            "special_tokens": list(pipeline.special_tokens),
        }
        if self.byte_level:
            split = {"pretokenizer": pipeline.pretokenizer, "pattern": pipeline.pattern}
            settings = split | settings | {"min_frequency": self.min_frequency}
        else:
            settings |= asdict(self.sentencepiece) | asdict(THINNING[self.type])
        if self.type == "superbpe":
            settings |= {
                "superword_pattern": pipeline.for_superwords().pattern,
                "max_words": MAX_WORDS,
            }
        if isinstance(self.corpus, Mixture):
            settings["shares"] = self.corpus.fractions
        return settings | {"byte_premium": self._premium()}

    def _check_sizes(self) -> None:
        special = len(self.pipeline.special_tokens)
        if special > MAX_SPECIAL_TOKENS:
            raise InputError(f"Give at most {MAX_SPECIAL_TOKENS:,} special tokens.")
        sizes = [name.vocab for name in self.names(0)] + [self.max_vocab] * bool(self.target_tokens)
        for vocab in sizes or [0]:
            if not self.first_entries <= vocab <= MAX_VOCAB:
                raise InputError(
                    f"A vocabulary of {vocab} is out of range. Give sizes from "
                    f"{self.first_entries} ({self.first_entries - special} bytes and {special} "
                    f"special tokens) to {MAX_VOCAB}, as in 8192,16384."
                )

    def _check_options_of_type(self) -> None:
        if self.byte_level and self.sentencepiece != SentencePieceOptions():
            raise InputError(
                "Coverage, byte fallback and digit splitting are options of spbpe and spunigram. "
                f"Leave them out for {self.type}, which covers every byte."
            )
        if not self.byte_level:
            if (self.pipeline.pretokenizer, self.min_frequency) != ("marks", Job.min_frequency):
                raise InputError(f"{self.type} takes no pre-tokenizer or minimum frequency.")
            reserve(self.pipeline.special_tokens, self.sentencepiece.byte_fallback)
        if not self.target_tokens:
            return
        if self.type not in ("bpe", "superbpe"):
            raise InputError(f"Only bpe and superbpe have optimal sizes. Give {self.type} sizes.")
        if self.eval is None:
            raise InputError(
                "A target counts tokens on evaluation text. Give some, as with --eval."
            )
        for target in self.target_tokens:
            parse_target(target)
        for family in self.families(0):
            if transition_point(self.max_vocab, family.transition or 1) < self.first_entries:
                raise InputError(
                    f"At {self.max_vocab} entries, the transition {family.transition} lies within "
                    f"the first {self.first_entries}. Raise the largest size, or the transition."
                )

    def _premium(self) -> float | None:
        premium = self.byte_premium
        if parse_scaling(self.scaling) == "unscaled":
            if premium is not None:
                raise InputError("A byte premium applies only with --scaling scaled. Add that.")
            return None
        if premium is not None:
            if not 0.01 <= premium <= 100:
                raise InputError(f"{premium} is not a byte premium. Give 0.01 to 100, as in 1.25.")
            return premium
        if language := languages().get(parse_language(self.lang)):
            return language.byte_premium
        raise InputError(
            f"The byte premium of {self.lang} is not known. Give it with --byte-premium: the "
            "bytes that the language needs for one byte of English."
        )


def _parse_license(text: str) -> str:
    """The Hub refuses a card with any other spelling, which would show only on publishing."""
    id = text.strip().lower()
    if not re.fullmatch(r"[a-z0-9]+([.-][a-z0-9]+)*\+*", id):
        raise InputError(
            f"{text!r} is not the Hub's id of a licence. Give one such as apache-2.0, mit, "
            "cc-by-4.0 or other."
        )
    return id
