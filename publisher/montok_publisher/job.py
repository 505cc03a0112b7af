"""What to train for one language. A job is checked when it is made, before any text is read."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, astuple, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, cast

from montok.corpus import Corpus, CorpusSpec, Mixture, as_corpus
from montok.corpus.parts import measure_premium
from montok.corpus.spec import Address
from montok.formats import llama_cpp
from montok.formats.byte_level import BYTE_ALPHABET
from montok.formats.sentencepiece import reserve
from montok.text.backtracking import refuse_endless
from montok.text.pipeline import MAX_WORDS, Pipeline
from montok_manifests.errors import InputError
from montok_manifests.languages import byte_premiums, parse_language
from montok_manifests.licenses import parse_license
from montok_manifests.manifest import About, Score
from montok_manifests.names import (
    DEFAULT_SIZE,
    DEFAULT_TRANSITION,
    Family,
    Name,
    ShortName,
    describe_size,
    parse_choice,
    parse_scaling,
    parse_size,
    parse_target,
    parse_type,
    transition_point,
)
from montok_manifests.tokenizer_types import (
    COUNTINGS,
    DEFAULT_FAIRNESS,
    MERGES,
    TYPES,
    SentencePieceOptions,
    TokenizerType,
    types_with,
)

__all__ = ["Corpus", "Job", "Pipeline"]  # The package exports these from here.

MAX_VOCAB = 4_000_000


def fields_of(kind: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `values` whose keys are fields of the dataclass `kind`."""
    return {each.name: values[each.name] for each in fields(kind) if each.name in values}


@dataclass(frozen=True)
class QualityThresholds:
    """What a tokenizer must score to enter a suite."""

    min_bytes_per_token: float | None = None
    max_fertility: float | None = None
    max_tokens: int | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None and not value > 0:
                raise InputError(f"{value} is not a threshold. Give {name} a positive number.")

    def shortfall(self, scores: Sequence[Score]) -> str | None:
        """Which threshold the first score misses, as a clause for a message. None if it passes."""
        if not scores:
            return None if self == QualityThresholds() else "there is no text to score it on"
        score = scores[0]
        if self.min_bytes_per_token and score.bytes_per_token < self.min_bytes_per_token:
            return f"{score.bytes_per_token} bytes per token is below {self.min_bytes_per_token}"
        if self.max_fertility and score.fertility > self.max_fertility:
            return f"a fertility of {score.fertility} is above {self.max_fertility}"
        if self.max_tokens and score.tokens > self.max_tokens:
            return f"{score.tokens:,} tokens is above {self.max_tokens:,}"
        return None


@dataclass(frozen=True)
class Job:
    """One type of tokenizer for one language. The fields are the options of `montok train`."""

    corpus: CorpusSpec | Mixture
    lang: str
    vocab: Sequence[int] = (8192, 16384, 32768, 65536)
    _: KW_ONLY
    type: str = "bpe"
    size: str | None = None
    """How much of the corpus to read, such as `300mb`. The default is all of it."""
    scaling: str = "unscaled"
    byte_premium: float | Address | None = None
    """For `scaled`: a number, or parallel text to measure it on. The default is from a table."""
    upsample: bool = False
    """Repeat any part of a `Mixture` that is too short for its share."""
    temperature: float | None = None
    """Upsample each part to a share in proportion to its size to the power of 1 / temperature."""
    balance: CorpusSpec | None = None
    """For fairbpe: parallel text. The default is held-out text, corrected by byte premiums."""
    fairness: float = DEFAULT_FAIRNESS
    """For fairbpe: 0 gives the lowest mean token count, and 1 equal counts in all languages."""
    pipeline: Pipeline = field(default_factory=Pipeline)
    runtime: str | None = None
    """`--for`. With `llama.cpp`, the defaults become a split and a normaliser that it has."""
    merges: str = MERGES[0]
    """`characters` never joins part of a character to anything else; `bytes` may join any bytes.

    SentencePiece types always have whole characters, and ignore this.
    """
    counting: str = COUNTINGS[0]
    """`documents` counts repeated text once; `occurrences` counts the corpus exactly as it is."""
    min_frequency: int = 2
    eval: CorpusSpec | None = None
    """Text to score on. The default is a small held-out share of the corpus.

    From a folder of parallel text, only the files of `lang` are read.
    """
    credit: str | None = None
    """Who made the corpus, or its public address, for the manifest and the card."""
    data_license: str | None = None
    license: str | None = None
    transition: Sequence[float] = ()
    """For superbpe: the share of each size that is learned within words. The default is 0.9."""
    target_tokens: Sequence[int | str | Name] = ()
    """Also find the smallest vocabulary that encodes `eval` in each of these token counts.

    The name of a tokenizer in the suite stands for its own count on a translation of `eval`.
    """
    max_vocab: int = 262144
    """The largest vocabulary to try for a target."""
    also_eval: CorpusSpec | None = None
    """A second text to score on. It has no effect on sizes or quality thresholds."""
    sentencepiece: SentencePieceOptions = field(default_factory=SentencePieceOptions)
    floors: QualityThresholds = field(default_factory=QualityThresholds)
    about: About | None = None
    only_as_reference: bool = False
    """True if this job only makes a reference tokenizer, for a language of another shard."""

    def __post_init__(self) -> None:
        canonical = {
            "type": parse_type(self.type),
            "scaling": parse_scaling(self.scaling),
            "merges": parse_choice(MERGES, self.merges, "value of merges"),
            "counting": parse_choice(COUNTINGS, self.counting, "value of counting"),
            "license": self.license and parse_license(self.license),
        }
        for key, value in (canonical | self._corpora()).items():
            object.__setattr__(self, key, value)
        llama_cpp.check_runtime(self.runtime)
        if self.runtime:
            fallback = self.sentencepiece.byte_fallback
            pipeline = llama_cpp.pipeline_for(self.pipeline, self.row, fallback)
            object.__setattr__(self, "pipeline", pipeline)
        if isinstance(self.byte_premium, str | os.PathLike):
            premium = measure_premium(os.fspath(self.byte_premium), self.language)
            object.__setattr__(self, "byte_premium", premium)
        self._check_sizes()
        self._check_mixing()
        self._check_options_of_type()
        self._check_targets()
        if not self.pipeline.split:
            refuse_endless(self.pipeline.pattern)
        if not 0 <= self.min_frequency < 2**63:
            raise InputError(f"{self.min_frequency} is not a minimum frequency. Give 1 or more.")
        for text in filter(None, (self.credit, self.data_license, *astuple(self.about or About()))):
            if re.search("[\ud800-\udfff]", text):
                raise InputError(f"{text!r} is not valid text. Type it in a UTF-8 terminal.")
        self.parts()  # This checks the size, the scaling and the shares.

    @classmethod
    def from_options(cls, given: Mapping[str, Any]) -> "Job":
        """Make a job from the options that a command or a recipe states, without their defaults.

        The keys are the fields of `Job`, of `Pipeline` and of `SentencePieceOptions`.
        """
        if given.get("runtime"):
            llama_cpp.refuse_defaults(dict(given))
        if given.get("target_tokens"):  # Targets choose the sizes, so there is no default grid.
            given = {"vocab": (), **given}
        return cls(
            **fields_of(cls, given),
            pipeline=Pipeline(**fields_of(Pipeline, given)),
            sentencepiece=SentencePieceOptions(**fields_of(SentencePieceOptions, given)),
        )

    @property
    def language(self) -> str:
        return parse_language(self.lang)

    @property
    def row(self) -> TokenizerType:
        """What the table of types says about the job's type."""
        return TYPES[self.type]

    @property
    def mixture(self) -> Mixture:
        """The corpus to train on. A plain corpus is a mixture of one part."""
        corpus = self.corpus
        return corpus if isinstance(corpus, Mixture) else Mixture([as_corpus(corpus)])

    @property
    def first_entries(self) -> int:
        """The number of vocabulary entries before the learned ones: reserved tokens and bytes."""
        has_bytes = self.row.byte_level or self.sentencepiece.byte_fallback
        return len(BYTE_ALPHABET) * has_bytes + len(self.pipeline.reserved_tokens)

    @property
    def references(self) -> list[ShortName]:
        """The tokenizers whose token counts are targets."""
        return [t for t in map(parse_target, self.target_tokens) if not isinstance(t, int)]

    @property
    def scored_on(self) -> list[Corpus]:
        return [as_corpus(corpus) for corpus in (self.eval, self.also_eval) if corpus]

    def families(self, bytes_read: int) -> list[Family]:
        """The families that the job trains: one, or for SuperBPE one for each transition.

        Without `size`, `bytes_read` gives the corpus size in their names. Before reading, pass 0.
        """
        size = self.size or describe_size(bytes_read)
        default = DEFAULT_TRANSITION if self.row.has_transition else None
        transitions = list(dict.fromkeys(self.transition)) or (default,)
        return [Family(self.type, self.lang, size, self.scaling, t) for t in transitions]

    def names(self, bytes_read: int) -> list[Name]:
        """The names of the sizes in `vocab`, from the smallest to the largest."""
        names = {family.name(v) for family in self.families(bytes_read) for v in self.vocab}
        return sorted(names, key=Name.sort_key)

    def largest_names(self) -> list[Name]:
        """The largest name that the job may train in each family, for `vocab` or for a target."""
        largest = max([*self.vocab, self.max_vocab if self.target_tokens else 0])
        return [family.name(largest) for family in self.families(0)]

    def makes(self, reference: ShortName) -> bool:
        """Whether a size in `vocab` will match `reference`, if the corpus has the size it names."""
        names = self.names(parse_size(reference.family.size or DEFAULT_SIZE))
        return any(name in reference for name in names)

    def anchored(self, folder: Path) -> "Job":
        """The same job with its relative paths resolved from `folder`, for another process."""
        anchored: dict[str, Any] = {key: c.anchored(folder) for key, c in self._corpora().items()}
        return replace(self, **anchored)

    def parts(self) -> list[tuple[Corpus, int | None]]:
        """Each corpus, with the most bytes to read from it."""
        budget, mixture = self.budget(), self.mixture
        if budget is None and mixture.shares and not (self.upsample or self.row.balances):
            raise InputError(
                f"Shares are fractions of a size. Give --size, as in {DEFAULT_SIZE}, or --upsample."
            )
        shares = zip(mixture.corpora, mixture.fractions, strict=True)
        return [(corpus, budget and round(budget * fraction)) for corpus, fraction in shares]

    def budget(self) -> int | None:
        """The most bytes to read from the corpus, or None for all."""
        premium = self._premium()
        if self.size:
            return round(parse_size(self.size) * (premium or 1))
        if premium:
            raise InputError(
                f"Scaling multiplies a size by the byte premium. Give one: --size {DEFAULT_SIZE}."
            )
        return None

    def settings(self) -> dict[str, Any]:
        """For the manifest: everything that decides the tokenizer, except its name and its text.

        Most defaults are omitted, so that adding an option changes no training key.
        """
        pipeline, row, mixture = self.pipeline, self.row, self.mixture
        settings: dict[str, Any] = {}
        if "pretokenizer" in row.options:
            settings |= {"pretokenizer": pipeline.pretokenizer, "pattern": pipeline.pattern}
        settings["normalize"] = pipeline.normalize
        settings["special_tokens"] = list(pipeline.special_tokens)
        settings |= {key: value for key, value in self._options().items() if key in row.options}
        settings["counting"] = self.counting
        if row.byte_level:
            settings["merges"] = self.merges
        else:  # SentencePiece types record this even when it is false.
            settings["split_digits"] = pipeline.split_digits
        settings |= pipeline.given
        if documents := {corpus.documents for corpus in mixture.corpora} - {Corpus.documents}:
            settings["documents"] = ", ".join(sorted(documents))
        if row.thinning:
            settings |= asdict(row.thinning)
        if row.has_transition:
            settings["superword_pattern"] = pipeline.for_superwords().pattern
            settings["max_words"] = MAX_WORDS
        mixing: dict[str, object] = {"upsample": self.upsample, "temperature": self.temperature}
        mixing["shares"] = mixture.shares and mixture.fractions
        mixing["source_languages"] = list(mixture.langs)
        settings |= {key: value for key, value in mixing.items() if value}
        if row.trainer_version > 1:
            settings["trainer_version"] = row.trainer_version
        return settings | {"byte_premium": self._premium()}

    def asks_for(self, settings: Mapping[str, Any]) -> bool:
        """Whether an entry's `settings` are this job's, whichever release trained the entry."""
        own = self.settings()
        not_chosen = {"trainer_version", "sampling_version", "languages", "balance_sha256"}
        # A release without these two options gave the user no choice.
        not_chosen |= {"merges", "counting"} - settings.keys()
        return all(own.get(key) == settings.get(key) for key in {*own, *settings} - not_chosen)

    def _corpora(self) -> dict[str, Corpus | Mixture]:
        corpus = self.corpus if isinstance(self.corpus, Mixture) else as_corpus(self.corpus)
        texts = {"eval": self.eval, "also_eval": self.also_eval, "balance": self.balance}
        return {"corpus": corpus, **{k: as_corpus(t) for k, t in texts.items() if t is not None}}

    def _options(self) -> dict[str, object]:
        """The values of the options that only some types take."""
        split = {"pretokenizer": self.pipeline.pretokenizer, "min_frequency": self.min_frequency}
        balancing = {"balance": self.balance is not None, "fairness": float(self.fairness)}
        return split | balancing | asdict(self.sentencepiece)

    def _check_mixing(self) -> None:
        if not 0 <= self.fairness <= 1:
            raise InputError(f"{self.fairness} is not a fairness. Give 0 to 1, as in 0.9.")
        if self.temperature is not None and not 1 <= self.temperature <= 1000:
            raise InputError(f"{self.temperature} is not a temperature. Give 1 to 1000, as in 3.3.")
        if self.row.balances and (self.upsample or self.temperature):
            raise InputError(f"{self.type} weights its languages itself. Leave upsampling out.")
        if self.temperature and self.mixture.shares:
            raise InputError("A temperature sets the shares itself. Give either, not both.")
        if self.upsample and not (self.mixture.shares or self.temperature):
            raise InputError("Upsampling needs shares to aim for. Give --shares or --temperature.")

    def _check_sizes(self) -> None:
        special = len(self.pipeline.reserved_tokens)
        sizes = [name.vocab for name in self.names(0)] + [self.max_vocab] * bool(self.target_tokens)
        for vocab in sizes or [0]:
            if not self.first_entries <= vocab <= MAX_VOCAB:
                raise InputError(
                    f"A vocabulary of {vocab} is out of range. Give sizes from "
                    f"{self.first_entries} ({self.first_entries - special} bytes and {special} "
                    f"special tokens) to {MAX_VOCAB}, as in 8192,16384."
                )

    def _check_options_of_type(self) -> None:
        defaults = {"pretokenizer": Pipeline.pretokenizer, "min_frequency": Job.min_frequency}
        defaults |= asdict(SentencePieceOptions()) | {"balance": False, "fairness": Job.fairness}
        given = (key for key, value in self._options().items() if value != defaults[key])
        if unused := next((key for key in given if key not in self.row.options), None):
            takers = types_with(lambda row: unused in row.options)
            raise InputError(f"{unused} is an option of {takers}. Leave it out for {self.type}.")
        pipeline = self.pipeline
        if self.row.has_transition and pipeline.split_digits and pipeline.pretokenizer == "qwen35":
            raise InputError(
                f"With the qwen35 split, {self.type} joins digits in threes, as llama.cpp does. "
                "Leave out split_digits, or choose another split."
            )
        if not self.row.byte_level:
            reserve(pipeline, self.sentencepiece.byte_fallback)

    def _check_targets(self) -> None:
        if not self.target_tokens:
            return
        if not self.row.has_optimal_sizes:
            having = types_with(lambda row: row.has_optimal_sizes)
            raise InputError(f"Only {having} have optimal sizes. For {self.type}, give --vocab.")
        if self.eval is None:
            raise InputError(
                "A target is a token count on evaluation text. Give that text with --eval."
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
        premium = cast(float | None, self.byte_premium)  # __post_init__ has measured a folder.
        if self.scaling == "unscaled":
            if premium is not None:
                raise InputError("A byte premium applies only with --scaling scaled. Add that.")
            return None
        if premium is None and (premium := byte_premiums().get(self.language)) is None:
            raise InputError(
                f"The byte premium of {self.lang} is not known. Give it with --byte-premium: the "
                "bytes that it needs for one byte of English, or a folder of parallel text."
            )
        if not 0.01 <= premium <= 100:
            raise InputError(f"{premium} is not a byte premium. Give 0.01 to 100, as in 1.25.")
        return premium
