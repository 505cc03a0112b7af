"""What to measure: the tokenizers that were named, and those of a suite on their own language."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from montok.evaluation.codec import codec_of
from montok.evaluation.counts.tokens import UsageCounter
from montok.formats.tokenizer_json import without_word_cache
from montok.suites.api import available
from montok.suites.lookup import TokenizerSpec, open_tokenizer
from montok.suites.stores import Repo
from montok_manifests.manifest import MANIFEST_FOLDER
from montok_manifests.names import Name

_SUITE_TOKENIZERS_PER_PASS = 8  # A suite can have a hundred for one language.


class Entrant(NamedTuple):
    counter: UsageCounter
    family: str


@dataclass(frozen=True)
class _Member:
    """One of a suite's tokenizers, which is opened only when its language comes up."""

    name: Name
    family: str
    repo: Repo | None
    revision: str | None

    def open(self) -> Entrant:
        opened = open_tokenizer(self.name, self.repo, self.revision)
        without_word_cache(opened.tokenizer)
        return Entrant(UsageCounter(codec_of(opened)), self.family)


@dataclass(frozen=True)
class Entrants:
    named: list[Entrant]
    members: list[_Member]

    def groups(self, lang: str | None) -> Iterator[list[Entrant]]:
        """The tokenizers of each pass over a corpus in `lang`."""
        group, members = self.named, [m for m in self.members if lang in (None, m.name.lang)]
        for start in range(0, len(members), _SUITE_TOKENIZERS_PER_PASS):
            yield group + [m.open() for m in members[start : start + _SUITE_TOKENIZERS_PER_PASS]]
            group = []
        if group:
            yield group


def entrants_of(
    specs: Sequence[TokenizerSpec], langs: Sequence[str], repo: Repo | None, revision: str | None
) -> Entrants:
    """No `specs` at all stands for the suite at `repo`."""
    named = _open_all([spec for spec in specs if not is_suite(spec)], repo, revision)
    members = [] if specs else _members(repo, revision, langs)
    for suite in filter(is_suite, specs):
        members += _members(str(suite), None, langs)
    return Entrants(named, members)


def is_suite(spec: TokenizerSpec) -> bool:
    if not isinstance(spec, str | os.PathLike):
        return False
    return os.path.isdir(f"{os.path.expanduser(spec)}/{MANIFEST_FOLDER}")


def _open_all(
    specs: Sequence[TokenizerSpec], repo: Repo | None, revision: str | None
) -> list[Entrant]:
    codecs = [codec_of(open_tokenizer(spec, repo, revision)) for spec in specs]
    seen: Counter[str] = Counter()
    for codec in codecs:  # Results are told apart by their labels.
        seen[codec.label] += 1
        if seen[codec.label] > 1:
            codec.label += f" ({seen[codec.label]})"
    return [Entrant(UsageCounter(codec), codec.label) for codec in codecs]


def _members(repo: Repo | None, revision: str | None, langs: Sequence[str]) -> list[_Member]:
    names = [
        name for name in available(repo=repo, revision=revision) if name.lang in langs or not langs
    ]
    # Where each language was trained on all the text there was, sizes differ within one family.
    alike = Counter(replace(name, size="1kb") for name in names)
    by_size = max(alike.values(), default=0) > 1

    def family(name: Name) -> str:
        spelled = str(name).replace(f"_{name.lang}_", "_*_")
        return spelled if by_size else spelled.replace(f"_{name.size}_", "_*_")

    return [_Member(name, family(name), repo, revision) for name in names]
