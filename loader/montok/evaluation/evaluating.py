"""Several tokenizers on several corpora: who is scored on what, and one pass over each corpus."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from montok.catalog import available
from montok.corpus import Ledger
from montok.evaluation.census import Census, Page
from montok.evaluation.codec import Codec, codec_of
from montok.evaluation.corpora import Subject, find_reference, in_languages
from montok.evaluation.counting import UsageCounter
from montok.evaluation.diagnosing import examine
from montok.evaluation.results import Detail, Report
from montok.evaluation.scoring import Scored, compared, score, with_premiums
from montok.evaluation.showing import segments
from montok.loading import without_word_cache
from montok.opening import TokenizerSpec, open_tokenizer
from montok.progress import Progress
from montok.store import Repo
from montok_manifests.errors import InputError
from montok_manifests.manifest import MANIFEST_FOLDER
from montok_manifests.names import Name

MAX_DETAILS = 48
DETAIL_BYTES = 600_000
"""Of each corpus, for a report's findings. `diagnose` reads it all."""

_SUITE_TOKENIZERS_PER_PASS = 8  # A suite can have a hundred for one language.
_SAMPLES, _SAMPLE_CHARACTERS = 2, 160


class _Entrant(NamedTuple):
    counter: UsageCounter
    family: str


@dataclass(frozen=True)
class _Member:
    """One of a suite's tokenizers, which is opened only when its language comes up."""

    name: Name
    family: str
    repo: Repo | None
    revision: str | None

    def open(self) -> _Entrant:
        opened = open_tokenizer(self.name, self.repo, self.revision)
        without_word_cache(opened.tokenizer)
        return _Entrant(UsageCounter(codec_of(opened)), self.family)


def run(
    tokenizers: Sequence[TokenizerSpec],
    subjects: Sequence[Subject],
    *,
    context: int,
    reference: str | None,
    langs: Sequence[str],
    details: bool,
    repo: Repo | None,
    revision: str | None,
    progress: Progress,
) -> Report:
    progress("Opening")
    subjects = in_languages(subjects, langs, not tokenizers or any(map(_is_suite, tokenizers)))
    base = find_reference(subjects, reference)
    codecs = _open_all([spec for spec in tokenizers if not _is_suite(spec)], repo, revision)
    named = [_Entrant(UsageCounter(codec), codec.label) for codec in codecs]
    members = [] if tokenizers else _members(repo, revision, langs)
    for suite in filter(_is_suite, tokenizers):
        members += _members(str(suite), None, langs)
    scored: list[Scored] = []
    found: list[Detail] = []
    for done, subject in enumerate(subjects):
        if len(subjects) > 1:
            progress("Corpora", done, len(subjects))
        on_subject: list[Scored] = []
        for group in _groups(named, [m for m in members if subject.lang in (None, m.name.lang)]):
            results, opening = _one_pass(group, subject, context, progress)
            on_subject += results
            for counter, _ in group[: MAX_DETAILS - len(found) if details else 0]:
                progress("Diagnosing")
                found.append(_detail(counter.codec, subject, opening))
        scored += compared(on_subject) if on_subject else ()
    if not scored:
        raise InputError(
            "The suite has no tokenizer for the language of any corpus. `montok list` shows its "
            "languages; name a tokenizer to score it on another."
        )
    final = with_premiums(scored, base.label) if base else [one.result for one in scored]
    return Report(tuple(final), tuple(found))


def _is_suite(spec: TokenizerSpec) -> bool:
    if not isinstance(spec, str | os.PathLike):
        return False
    return os.path.isdir(f"{os.path.expanduser(spec)}/{MANIFEST_FOLDER}")


def _open_all(
    specs: Sequence[TokenizerSpec], repo: Repo | None, revision: str | None
) -> list[Codec]:
    codecs = [codec_of(open_tokenizer(spec, repo, revision)) for spec in specs]
    seen: Counter[str] = Counter()
    for codec in codecs:  # Results are told apart by their labels.
        seen[codec.label] += 1
        if seen[codec.label] > 1:
            codec.label += f" ({seen[codec.label]})"
    return codecs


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


def _groups(named: list[_Entrant], members: list[_Member]) -> Iterator[list[_Entrant]]:
    """The tokenizers of each pass."""
    group = named
    for start in range(0, len(members), _SUITE_TOKENIZERS_PER_PASS):
        yield group + [m.open() for m in members[start : start + _SUITE_TOKENIZERS_PER_PASS]]
        group = []
    if group:
        yield group


def _one_pass(
    group: list[_Entrant], subject: Subject, context: int, progress: Progress
) -> tuple[list[Scored], list[bytes]]:
    """Also gives the corpus's opening, since a pipe cannot be read again."""
    census, ledger = Census(), Ledger()
    opening: list[bytes] = []
    room = DETAIL_BYTES
    progress("Reading")
    for documents in subject.batches():
        page = Page(documents)
        census.add(page)
        ledger.add(subject.label, documents)
        for counter, _ in group:
            counter.add(page)
        for document in documents:
            if room <= 0:
                break
            opening.append(document)
            room -= len(document)
        if ledger.bytes >= 10**6:
            progress("Reading", ledger.bytes)
    digest = ledger.text().sha256
    scored = [
        score(counter.codec, family, counter.finish(), subject, census, digest, context)
        for counter, family in group
    ]
    return scored, opening


def _detail(codec: Codec, subject: Subject, opening: list[bytes]) -> Detail:
    samples = tuple(segments(codec, _shortened(text.decode())) for text in opening[:_SAMPLES])
    return Detail(examine(codec, subject.label, [opening]), samples)


def _shortened(text: str) -> str:
    if len(text) <= _SAMPLE_CHARACTERS:
        return text
    cut = text.rfind(" ", _SAMPLE_CHARACTERS // 2, _SAMPLE_CHARACTERS)
    return text[: cut if cut > 0 else _SAMPLE_CHARACTERS]
