"""What `evaluate`, `diagnose` and `inspect_vocab` return. docs/evaluating.md defines each field."""

from dataclasses import dataclass, field
from typing import Literal

DEFAULT_CONTEXT = 4096


@dataclass(frozen=True)
class Comparison:
    """The ratio of this result's token count to that of another result."""

    against: str
    ratio: float
    interval: tuple[float, float] | None
    """95%, by a paired bootstrap over documents."""


@dataclass(frozen=True)
class Signature:
    """Two results can be compared if their signatures are equal."""

    corpus_sha256: str
    word_rule: str
    renyi_alpha: float
    renyi_denominator: str
    version: str

    def __str__(self) -> str:
        return (
            f"corpus:{self.corpus_sha256[:12]}|words:{self.word_rule}"
            f"|renyi:{self.renyi_alpha}/{self.renyi_denominator}|montok:{self.version}"
        )


@dataclass(frozen=True)
class Result:
    """One tokenizer on one corpus. What cannot be measured is None."""

    tokenizer: str
    corpus: str
    lang: str | None
    family: str
    """The group that premiums compare within: this tokenizer, or a suite's matching tokenizers."""

    tokens: int
    tokens_with_fallback: int
    """Counts a token for each byte of text that is unknown or dropped. Comparisons use this."""
    words: int
    characters: int
    bytes: int
    documents: int
    fertility: float | None
    unspaced_script: bool
    chars_per_token: float | None
    bytes_per_token: float | None
    context: int
    words_in_context: int | None
    kb_in_context: float | None

    vocab_size: int
    unique_tokens_used: int
    vocab_coverage: float | None
    renyi_efficiency: float | None
    tokens_by_script: dict[str, int]
    size_curve: list[tuple[int, int]] | None

    unknown_rate: float | None
    byte_fallback_rate: float | None
    split_character_rate: float | None
    round_trip_rate: float | None
    exact_round_trip_rate: float | None
    loses_text: bool

    signature: Signature
    comparison: Comparison | None = None
    premium: Comparison | None = None
    premium_gini: float | None = None
    premium_gini_interval: tuple[float, float] | None = None
    byte_premium: float | None = None
    parallel: str | None = None
    """The name of the parallel text that this result's corpus is one language of."""


Severity = Literal["error", "warning", "info"]


@dataclass(frozen=True)
class CostlyCharacter:
    """A character, and its share of a finding's cost."""

    character: str
    code_point: str
    name: str
    tokens: int
    share: float


@dataclass(frozen=True)
class Command:
    """A montok command that a fix calls for, without the arguments that only the user knows."""

    name: str
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    check: str
    severity: Severity
    message: str
    cause: str
    fix: str
    commands: tuple[Command, ...] = ()
    """The commands that `fix` names."""
    cost: int | None = None
    """In tokens of this corpus. None for a fault that is not paid for in tokens."""
    characters: tuple[CostlyCharacter, ...] = ()
    figures: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Diagnosis:
    tokenizer: str
    corpus: str
    tokens: int
    words: int
    characters: int
    bytes: int
    unspaced_script: bool
    findings: tuple[Finding, ...]
    """Errors without a cost come first, and then the costliest."""
    lang: str | None = None
    """Known if the corpus's files are named by language."""

    @property
    def passed(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)


@dataclass(frozen=True)
class Segment:
    """The fewest tokens in a row that contain whole graphemes."""

    text: str
    ids: tuple[int, ...]
    unknown: bool


@dataclass(frozen=True)
class Detail:
    """Findings and tokenized samples for one result."""

    diagnosis: Diagnosis
    samples: tuple[list[Segment], ...]


@dataclass(frozen=True)
class Probe:
    """A word that the user asked to see as tokens."""

    word: str
    tokenizer: str
    segments: list[Segment]


@dataclass(frozen=True)
class EvaluationReport:
    results: tuple[Result, ...]
    details: tuple[Detail, ...] = ()
    probes: tuple[Probe, ...] = ()


@dataclass(frozen=True, slots=True)
class VocabToken:
    id: int
    text: str
    """A byte that is not a whole character is written as an escape."""
    script: str
    length: int
    """In characters. A part of a character counts as one."""
    uses: int | None
    """How often the token occurs in the corpus. None without a corpus."""


@dataclass(frozen=True)
class VocabReport:
    tokenizer: str
    vocab_size: int
    script: str | None
    """The ISO 15924 code of the script that `other_script` is relative to."""
    corpus: str | None
    documents: int | None
    by_script: dict[str, int]
    by_length: dict[int, int]
    longest: list[int]
    findings: dict[str, list[int]]
    """The ids of each kind of token. A kind that could not be looked for is left out."""
    tokens: tuple[VocabToken, ...] = field(repr=False)
