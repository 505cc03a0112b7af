"""A corpus as a mixture of parts: their languages, and how much of each is read and repeated."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from montok.corpus.sample import Sample, files_by_language, in_language, language_of, read_sample
from montok.corpus.sources import Source
from montok.corpus.spec import Corpus, Mixture
from montok.corpus.stream import Batch, Reading
from montok.runtime.progress import Progress
from montok_manifests.errors import InputError
from montok_manifests.languages import ENGLISH, MULTIPLE
from montok_manifests.parallel import why_not_parallel

MAX_REPEATS = 1000

Find = Callable[[Corpus], list[Source]]


@dataclass(frozen=True)
class Part:
    """One corpus of a mixture. A plain corpus is a mixture of one part."""

    corpus: Corpus
    langs: Mapping[Source, str | None]
    """The corpus's sources in order, each with its language if that is known."""
    share: float = 1
    budget: int | None = None
    """The most bytes to read."""
    repeats: float = 1
    """How often each document counts, on average."""

    def reading(self, progress: Progress) -> Reading:
        return Reading(self.corpus, self.budget, progress, list(self.langs))


def parts_of(corpus: Corpus | Mixture, find: Find) -> list[Part]:
    mixture = corpus if isinstance(corpus, Mixture) else Mixture([corpus])
    given = mixture.langs or [None] * len(mixture.corpora)
    return [
        Part(own, {source: lang or _language(source, own) for source in find(own)}, share)
        for own, lang, share in zip(mixture.corpora, given, mixture.fractions, strict=True)
    ]


def sources_by_language(parts: Iterable[Part]) -> dict[str, list[Source]]:
    """Group the sources by language. Empty if there is only one, or any language is unknown."""
    found: dict[str, list[Source]] = {}
    for part in parts:
        for source, lang in part.langs.items():
            if lang is None:
                return {}
            found.setdefault(lang, []).append(source)
    return dict(sorted(found.items())) if len(found) > 1 else {}


def split_by_language(parts: Sequence[Part]) -> list[Part]:
    """Split each part that has several languages into one per language, with equal shares."""
    split = []
    for part in parts:
        groups = sources_by_language([part])
        for lang, sources in groups.items():
            corpus = replace(part.corpus, sources=tuple(source.name for source in sources))
            split.append(Part(corpus, dict.fromkeys(sources, lang), part.share / len(groups)))
        split += [part] * (not groups)
    return split


def with_budgets(parts: Sequence[Part], budget: int | None) -> list[Part]:
    return [replace(part, budget=budget and round(budget * part.share)) for part in parts]


def upsampled(
    parts: Sequence[Part], budget: int | None, temperature: float | None, progress: Progress
) -> list[Part]:
    """Work out how often to repeat each part so that it gets its share. This reads the corpus once.

    With a `temperature` T, each share is proportional to the part's size to the power of 1/T.
    Without a `budget`, all text is read, and the part with the most text to spare is not repeated.
    """
    limited = parts if temperature else with_budgets(parts, budget)
    readings = [part.reading(progress) for part in limited]
    for reading in readings:
        for _ in reading:
            pass
    sizes = [r.budget if r.budget and r.reached_budget else r.digest.bytes for r in readings]
    weights = [size ** (1 / temperature) for size in sizes] if temperature else None
    shares = [w / sum(weights) for w in weights] if weights else [part.share for part in parts]
    total = budget or max(size / share for size, share in zip(sizes, shares, strict=True))
    planned = []
    for part, size, share in zip(parts, sizes, shares, strict=True):
        wanted = round(total * share)
        if wanted > MAX_REPEATS * size:
            raise InputError(
                f"{part.corpus} would be repeated {wanted // size:,} times, and the limit is "
                f"{MAX_REPEATS:,}. Give it a smaller share, or a smaller --size."
            )
        most = wanted if budget and wanted <= size else None
        planned.append(replace(part, share=share, budget=most, repeats=max(wanted / size, 1)))
    return planned


def repeated(batches: Iterable[Batch], parts: Sequence[Part]) -> Iterator[Batch]:
    """Repeat documents. At 2.25 repeats, each comes twice, and every fourth once more."""
    repeats = {source: part.repeats for part in parts for source in part.langs}
    for batch in batches:
        rest, whole = math.modf(repeats[batch.source])
        yield from [batch] * int(whole)
        if rest and any(due := [int(n * rest) > int((n - 1) * rest) for n in batch.numbers]):
            yield batch.where(due)


def read_languages(corpus: Corpus, langs: Collection[str], find: Find) -> Sample:
    """Read text to score on, both whole and by language. From a folder, read only `langs`."""
    files = in_language(corpus, MULTIPLE)
    found = {source: _language(source, files) for source in find(files)}
    own = {s: lang for s, lang in found.items() if lang in langs or s.name in corpus.addresses}
    own = own or found
    whole = read_sample(files, lang=MULTIPLE, find=lambda _: list(own))

    def read(sources: list[Source]) -> Sample:
        return read_sample(files, lang=MULTIPLE, find=lambda _: sources)

    groups = sources_by_language([Part(files, own)])
    if groups and files != corpus:  # The folder's name says more than those of its files.
        names = tuple(PurePath(address).name or "." for address in corpus.addresses)
        whole = replace(whole, text=replace(whole.text, sources=names))
    return replace(whole, languages={lang: read(sources) for lang, sources in groups.items()})


def check_parallel(texts: Mapping[str, Sample], langs: Collection[str], corpus: object) -> None:
    """Refuse a `corpus` unless it has text in all `langs`, and those `texts` are parallel."""
    if missing := [lang for lang in langs if lang not in texts]:
        raise InputError(
            f"{corpus} has no text in {missing[0]}. Give a folder of parallel text with a file "
            f"for each language, such as {missing[0]}.txt."
        )
    first = ENGLISH if ENGLISH in texts else min(texts)
    for lang, text in texts.items():
        if reason := why_not_parallel(text.profile, texts[first].profile):
            raise InputError(
                f"{lang} and {first} in {corpus} are not parallel text: {reason}. Give "
                "translations of the same documents, in the same order."
            )


def measure_premium(folder: str, lang: str) -> float:
    """Divide the bytes of a language by those of English, in a folder of parallel text."""
    if not files_by_language(folder):
        raise InputError(
            f"{folder} is not a byte premium. Give a number such as 1.25, or a folder of parallel "
            f"text with {lang}.txt and {ENGLISH}.txt."
        )
    texts = {code: read_sample(folder, lang=code) for code in (lang, ENGLISH)}
    check_parallel(texts, texts, folder)
    own, english = texts[lang].text, texts[ENGLISH].text
    return (own.bytes - own.documents) / (english.bytes - english.documents)  # Less the newlines.


def _language(source: Source, corpus: Corpus) -> str | None:
    """The language that names the dataset's config, or the file, or else the nearest folder."""
    names = (corpus.config or "", *reversed(PurePath(source.name).parts))
    return next(filter(None, map(language_of, names)), None)
