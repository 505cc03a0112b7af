"""Turn corpus arguments into the texts to measure on, and decide which of those are parallel."""

import logging
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import accumulate, chain, islice, takewhile

from montok.corpus import Corpus, CorpusSpec, Reading, Source, as_corpus, find_sources
from montok.corpus.sample import files_by_language, language_of
from montok.text.characters import as_utf8
from montok_cards.markdown import group, grouped
from montok_manifests.errors import InputError, first_few
from montok_manifests.languages import ENGLISH, matching_languages, resolve_language
from montok_manifests.parallel import LengthProfile, why_not_parallel

_log = logging.getLogger(__name__)

_TESTED_DOCUMENTS = 100


@dataclass(eq=False)
class MeasuredText:
    """A text that gets results of its own."""

    label: str
    corpus: Corpus
    lang: str | None = None
    """Known if the text's files are named by language."""
    parallel: str | None = None
    """Names the set of translations that this text belongs to, such as their folder."""
    sources: list[Source] | None = None
    """The corpus's files, if they have been found already."""
    is_reference: bool = False
    """Whether the premiums of its set are relative to this text."""
    max_bytes: int | None = None
    max_documents: int | None = None

    def batches(self) -> Iterator[list[bytes]]:
        """Yield the documents that are not blank, in UTF-8, up to the limits."""
        room = self.max_documents or sys.maxsize
        for batch in Reading(self.corpus, self.max_bytes, sources=self.sources):
            yield batch.documents[:room]
            if (room := room - len(batch.documents)) <= 0:
                return

    def sizes(self, count: int | None) -> Iterator[int]:
        """The sizes in bytes of the first `count` documents."""
        return map(len, islice(chain.from_iterable(self.batches()), count))


def text_in_memory(documents: Iterable[str]) -> MeasuredText:
    given = [documents] if isinstance(documents, str) else list(documents)
    if not all(isinstance(document, str) for document in given):
        raise InputError("A document is not a string. Give documents as a list of strings.")
    if not any(map(str.strip, given)):
        raise InputError("The documents hold no text. Give at least one that is not blank.")
    name, rows = "documents", list(enumerate(map(as_utf8, given), 1))
    size = sum(len(document) for _, document in rows)
    source = Source(name, name, name, size, rows=lambda skip: islice(rows, skip, None))
    return MeasuredText(name, Corpus(name), sources=[source])


def text_of(spec: CorpusSpec, label: str | None = None) -> MeasuredText:
    sources = find_sources(corpus := as_corpus(spec))
    langs = {language_of(source.name) for source in sources}
    lang = langs.pop() if len(langs) == 1 else None
    return MeasuredText(label or str(corpus), corpus, lang, sources=sources)


def texts_of(specs: Iterable[CorpusSpec]) -> Iterator[MeasuredText]:
    """Yield a text for each corpus, or for each language of a folder of languages."""
    given = map(as_corpus, specs)
    corpora = list(dict.fromkeys(replace(corpus, sources=corpus.addresses) for corpus in given))
    if not corpora:
        raise InputError("There is no corpus. Give a file, a folder or a Hub dataset.")
    labels = unique_labels(_label(corpus, corpora) for corpus in corpora)
    for corpus, label in zip(corpora, labels, strict=True):
        files = files_by_language(corpus.addresses[0]) if len(corpus.addresses) == 1 else {}
        for lang, paths in files.items():
            yield MeasuredText(f"{label}:{lang}", replace(corpus, sources=paths), lang, label)
        if not files:
            yield text_of(corpus, label)


def unique_labels(labels: Iterable[str]) -> Iterator[str]:
    """Add a number to each label that is already taken, since labels identify results."""
    seen: Counter[str] = Counter()
    for label in labels:
        seen[label] += 1
        yield label if seen[label] == 1 else f"{label} ({seen[label]})"


def languages_meant(given: Iterable[str], texts: Sequence[MeasuredText]) -> list[str]:
    """The codes for languages that are given by code or by name, preferring those of the texts."""
    known = [text.lang for text in texts if text.lang]
    return [c for one in given for c in matching_languages(one, known) or [resolve_language(one)]]


def in_languages(
    texts: Sequence[MeasuredText], langs: Sequence[str], with_suite: bool
) -> list[MeasuredText]:
    """Keep the texts in `langs`. With a suite, also keep those whose language is unknown."""
    if not with_suite and (unnamed := [text for text in texts if text.lang is None]):
        raise InputError(
            f"{unnamed[0].label} is not named by language, as eng_latn.txt is, so --lang cannot "
            "select it. Leave --lang out."
        )
    for folder, own in grouped(texts, lambda text: text.parallel).items():
        known = {text.lang for text in (own if folder else texts)}
        if None not in known and (missing := [lang for lang in langs if lang not in known]):
            raise InputError(
                f"There is no file named {missing[0]} in {folder or 'the corpora'}. Check --lang."
            )
    return [text for text in texts if text.lang in (None, *langs)]


def mark_reference(texts: Sequence[MeasuredText], reference: str | None) -> None:
    """The default is English. Naming a `reference` also makes separate files one parallel set."""
    wanted = ENGLISH if reference is None else reference
    langs = matching_languages(wanted, (text.lang for text in texts if text.lang))
    for text in texts:
        text.is_reference = text.label == reference or text.lang in langs
    if reference is None:
        return
    found = [text for text in texts if text.is_reference]
    if len(found) == 1:
        name = found[0].parallel or "The corpora"
        for text in texts:
            text.parallel = text.parallel or name
    elif not found or len(found) > len(_parallel_sets(found)):  # Each folder may have its own.
        example = found[0].label if found else texts[0].lang or texts[0].label
        raise InputError(
            f"The reference {reference!r} matches {len(found)} of the corpora, and must match one. "
            f"Give its language or its name, such as {example}."
        )


def unlink_unrelated(profiles: Mapping[MeasuredText, LengthProfile]) -> None:
    """Take each text that does not translate its reference out of its set, with a warning."""
    reasons = {}
    for own in _parallel_sets(profiles):
        reference = next((text for text in own if text.is_reference), own[0])
        for text in own:
            if reason := why_not_parallel(profiles[text], profiles[reference]):
                reasons[text.label] = f"{text.label} and {reference.label}: {reason}"
                text.parallel = None
    if reasons:
        _log.warning(
            "Cannot compute a token premium for %s. A premium needs a line-by-line translation, "
            "and these are not one: %s.",
            *(first_few(list(reasons)), next(iter(reasons.values()))),
        )


def limit(texts: Sequence[MeasuredText], max_bytes: int | None, max_documents: int | None) -> None:
    """Limit each text. Parallel texts all end at the last document that fits in every one."""

    def count_fitting(text: MeasuredText) -> int:
        ends = accumulate(size + 1 for size in text.sizes(max_documents))  # With their newlines.
        return sum(1 for _ in takewhile(lambda end: not max_bytes or end <= max_bytes, ends))

    # A few documents could pass for parallel by chance, so test more than a small limit keeps.
    tested = [text for text in texts if text.parallel]
    unlink_unrelated({text: LengthProfile(text.sizes(_TESTED_DOCUMENTS)) for text in tested})
    fitting = {own[0].parallel: min(map(count_fitting, own)) for own in _parallel_sets(texts)}
    for text in texts:
        if count := fitting.get(text.parallel):  # If nothing fits, reading will say so.
            text.max_documents = count
        else:
            text.max_bytes, text.max_documents = max_bytes, max_documents


def _parallel_sets(texts: Iterable[MeasuredText]) -> list[list[MeasuredText]]:
    return group((text for text in texts if text.parallel), lambda text: text.parallel)


def _label(corpus: Corpus, corpora: Sequence[Corpus]) -> str:
    """The corpus's name, followed by the settings in which corpora of that name differ."""
    namesakes = [other for other in corpora if str(other) == str(corpus)]
    differences = ", ".join(
        f"{name}={getattr(corpus, name)}"
        for name in (each.name for each in fields(Corpus))
        if name != "sources" and len({getattr(other, name) for other in namesakes}) > 1
    )
    return f"{corpus} ({differences})" if differences else str(corpus)
