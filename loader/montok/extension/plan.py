"""From what the user asks to a plan, with every refusal that needs no reading of the corpus."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from montok.corpus import Corpus, Source, find_sources
from montok.corpus.spec import Address
from montok.extension.base import Base, read_base
from montok.extension.cleaning import cleaner
from montok.extension.companions import Companions, read_companions
from montok.extension.converting import as_json
from montok.extension.splits import with_marks_joined
from montok.formats.extension_record import METHODS
from montok.formats.tokenizer_json import steps_of
from montok.suites.lookup import Opened, TokenizerSpec, open_tokenizer
from montok.suites.stores import Repo
from montok.text.scripts import script_of_language
from montok.text.splits import cuts_at_marks
from montok_manifests.errors import InputError
from montok_manifests.names import parse_size

CorpusSpec = Corpus | Address | Sequence[Address]


@dataclass(frozen=True, kw_only=True)
class Request:
    add: int
    """How many new tokens. With `replace` they come on top of what is left, not of the base."""
    corpus: CorpusSpec | None = None
    donor: "TokenizerSpec | None" = None
    method: str = "add"
    join_marks: bool = False
    lang: str | None = None
    """A code or an English name. It selects the script, which is otherwise found from the text."""
    only_script: bool = False
    """Learn only from words in that script."""
    clean: Sequence[str] = ()
    """Any of `nfc`, `nfkc` and `indic`, for the training text alone."""
    size: str | None = None
    """How much of the corpus to read, such as `300mb`."""
    min_frequency: int = 2
    eval: Sequence[CorpusSpec] = ()
    """Corpora to score on, each by itself. Without any, a little of the corpus is held out."""
    repo: Repo | None = None
    revision: str | None = None
    """With `repo`, the suite that a montok name belongs to."""
    threads: int | None = None

    def __post_init__(self) -> None:
        if (self.corpus is None) == (self.donor is None):
            raise InputError("Give either --corpus or --donor, to take the new tokens from.")
        if self.method not in METHODS:
            raise InputError(f"{self.method!r} is not a method. Choose add, replace or expand.")
        for option, number in (("--add", self.add), ("--min-frequency", self.min_frequency)):
            if not isinstance(number, int) or not 0 < number < 2**31:
                raise InputError(f"{option} cannot be {number!r}. Give a positive whole number.")
        if self.donor is not None and self.size is not None:
            raise InputError("--size limits a corpus, and --donor reads none. Leave it out.")


@dataclass(frozen=True)
class Plan:
    request: Request
    base: Base
    resplit: Base
    """The base with the split that the result will have: itself, unless that is repaired."""
    companions: Companions = field(repr=False)
    script: str | None
    """None until the text shows it."""
    corpus: Corpus | None
    sources: list[Source]
    budget: int | None
    """In bytes."""
    donor: Opened | None
    eval: list[Corpus]
    clean: list[str]

    @property
    def split_in_words(self) -> str:
        if self.resplit is not self.base:
            return "repaired to keep combining marks in their words"
        if cuts_at_marks(steps_of(self.base.document["pre_tokenizer"])):
            return "the base's, which cuts words at combining marks; --join-marks repairs that"
        return "the base's"


def plan_extension(spec: TokenizerSpec, request: Request) -> Plan:
    script = None if request.lang is None else script_of_language(request.lang)
    clean = [request.clean] if isinstance(request.clean, str) else list(request.clean)
    cleaner(clean, script)
    budget = None if request.size is None else parse_size(request.size)
    corpus = None if request.corpus is None else _corpus(request.corpus)
    sources = find_sources(corpus) if corpus else []
    alone = isinstance(request.eval, Corpus | str | os.PathLike)
    scored_on = [_corpus(each) for each in ([request.eval] if alone else request.eval)]  # type: ignore[arg-type]
    for each in scored_on:
        find_sources(each)
    suite = request.repo, request.revision
    opened = as_json(open_tokenizer(spec, *suite))
    companions = read_companions(opened)
    base = read_base(opened, companions.listed)
    donor = None if request.donor is None else as_json(open_tokenizer(request.donor, *suite))
    if request.method == "expand":
        _check_expandable(base)
    return Plan(
        request=request,
        base=base,
        resplit=with_marks_joined(base) if request.join_marks else base,
        companions=companions,
        script=script,
        corpus=corpus,
        sources=sources,
        budget=budget,
        donor=donor,
        eval=scored_on,
        clean=clean,
    )


def _check_expandable(base: Base) -> None:
    for step in steps_of(base.document["pre_tokenizer"]):
        if step.get("add_prefix_space") or step.get("prepend_scheme") == "always":
            raise InputError(
                f"{base.label} puts a space after every added token, so none would round-trip. "
                "Use --method add."
            )


def _corpus(spec: CorpusSpec) -> Corpus:
    return spec if isinstance(spec, Corpus) else Corpus(spec)
