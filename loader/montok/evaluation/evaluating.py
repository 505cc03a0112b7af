"""Several tokenizers on several corpora: one pass over each corpus."""

from collections.abc import Sequence

from montok.corpus import TextDigest
from montok.evaluation.codec import Codec
from montok.evaluation.corpora import Subject, find_reference, in_languages
from montok.evaluation.counts.text import Census, Page
from montok.evaluation.doctor.examining import examine
from montok.evaluation.entrants import Entrant, entrants_of, is_suite
from montok.evaluation.results import Detail, Report
from montok.evaluation.scoring import Scored, compared, score, with_premiums
from montok.evaluation.segments import segments
from montok.runtime.progress import Progress
from montok.suites.lookup import TokenizerSpec
from montok.suites.stores import Repo
from montok_manifests.errors import InputError

MAX_DETAILS = 48
DETAIL_BYTES = 600_000
"""Of each corpus, for a report's findings. `diagnose` reads it all."""

_SAMPLES, _SAMPLE_CHARACTERS = 2, 160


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
    subjects = in_languages(subjects, langs, not tokenizers or any(map(is_suite, tokenizers)))
    base = find_reference(subjects, reference)
    entrants = entrants_of(tokenizers, langs, repo, revision)
    scored: list[Scored] = []
    found: list[Detail] = []
    for done, subject in enumerate(subjects):
        if len(subjects) > 1:
            progress("Corpora", done, len(subjects))
        on_subject: list[Scored] = []
        for group in entrants.groups(subject.lang):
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


def _one_pass(
    group: list[Entrant], subject: Subject, context: int, progress: Progress
) -> tuple[list[Scored], list[bytes]]:
    """Also gives the corpus's opening, since a pipe cannot be read again."""
    census, ledger = Census(), TextDigest()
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
    return Detail(examine(codec, subject, [opening]), samples)


def _shortened(text: str) -> str:
    if len(text) <= _SAMPLE_CHARACTERS:
        return text
    cut = text.rfind(" ", _SAMPLE_CHARACTERS // 2, _SAMPLE_CHARACTERS)
    return text[: cut if cut > 0 else _SAMPLE_CHARACTERS]
