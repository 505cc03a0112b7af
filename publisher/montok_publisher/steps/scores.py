"""Turn a tokenizer's counts on a text into the manifest's score, whole and for each language."""

from collections.abc import Sequence
from statistics import fmean

from montok.corpus.sample import Sample
from montok.text.round_trip import Counts
from montok_manifests.languages import byte_premiums, gini
from montok_manifests.manifest import (
    LanguageScore,
    Score,
)
from montok_manifests.parallel import are_parallel


def counted_apart(sample: Sample) -> list[Sample]:
    """The texts to count: one for each language of the sample, or else the sample itself."""
    return list(sample.languages.values()) or [sample]


def score_of(sample: Sample, counts: Sequence[Counts]) -> Score:
    """The score on a sample. `counts` has an item for each text that `counted_apart` returns."""
    tokens, words = sum(own.tokens for own in counts), sum(own.words for own in counts)
    ratios = _ratios(Counts(tokens, words, sum(own.bytes for own in counts), ()))
    by_language = dict(zip(sample.languages, counts, strict=False))
    documents = {lang: own.text.documents for lang, own in sample.languages.items()}
    profiles = [own.profile for own in sample.languages.values()]
    parallel = bool(profiles) and not sample.held_out and are_parallel(*profiles)
    costs = _costs(by_language, parallel)
    languages = tuple(
        LanguageScore(lang, documents[lang], own.tokens, *_ratios(own), costs.get(lang))
        for lang, own in by_language.items()
    )
    inequality = gini(list(costs.values()))
    return Score(
        *(sample.text, sample.held_out, tokens, words, *ratios),
        balanced=sample.balanced,
        parallel=parallel,
        languages=languages,
        gini=inequality and round(inequality, 4),
        lengths="" if sample.held_out or sample.languages else sample.profile.lengths,
    )


def _ratios(counts: Counts) -> tuple[float, float]:
    return round(counts.fertility, 4), round(counts.bytes_per_token, 4)


def _costs(counts: dict[str, Counts], parallel: bool) -> dict[str, float]:
    """Each language's tokens for the same content, divided by the mean of all languages.

    If the texts are not parallel, byte premiums tell how many bytes say the same in each language.
    """
    premiums = byte_premiums()
    if not parallel and not counts.keys() <= premiums.keys():
        return {}
    costs = {
        lang: own.tokens if parallel else premiums[lang] / own.bytes_per_token
        for lang, own in counts.items()
    }
    return {lang: round(cost / fmean(costs.values()), 4) for lang, cost in costs.items()}
