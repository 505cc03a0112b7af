"""Score tokenizers on texts: compute each one's metrics, then add comparisons and premiums."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from montok.evaluation.counts.tokens import count_text
from montok.evaluation.doctor import Evidence, examine
from montok.evaluation.metrics import result_of
from montok.evaluation.results import Comparison, Detail, EvaluationReport, Probe, Result
from montok.evaluation.selection import Selection
from montok.evaluation.texts import MeasuredText, unlink_unrelated
from montok.runtime.progress import Progress
from montok_cards.markdown import group
from montok_manifests.errors import InputError, first_few
from montok_manifests.languages import gini

_log = logging.getLogger(__name__)

MAX_DETAILS = 48
"""The most results that get findings and samples, and the most tokenizers that get probes."""
RESAMPLES = 1000

_SAMPLES, _SAMPLE_CHARACTERS = 2, 160


@dataclass
class _Scored:
    """A result, with what is needed to compare it. Intervals come from a paired bootstrap."""

    result: Result
    text: MeasuredText
    buckets: NDArray[np.int64]
    """The token counts by document, as in `TokenCounts`."""

    @cached_property
    def resampled(self) -> NDArray[np.float64]:
        """The token count of each resample. Texts of one length are resampled alike."""
        result, buckets = self.result, self.buckets[: self.result.documents]
        # Lost bytes are counted only for the whole text, so spread them over the documents.
        return _draws(len(buckets)) @ buckets * result.tokens_with_fallback / max(result.tokens, 1)

    def compared_with(self, other: "_Scored", against: str) -> Comparison | None:
        if not (theirs := other.result.tokens_with_fallback):
            return None
        interval = None
        if self.result.documents > 1 and other.resampled.all():
            interval = tuple(np.quantile(self.resampled / other.resampled, [0.025, 0.975]).tolist())
        return Comparison(against, self.result.tokens_with_fallback / theirs, interval)


def report_of(
    selection: Selection,
    texts: Sequence[MeasuredText],
    *,
    context: int,
    words: Sequence[str],
    with_details: bool,
    needs_reference: bool,
    progress: Progress,
) -> EvaluationReport:
    """Measure the tokenizers on the texts, and show how each splits the probe `words`.

    With `needs_reference`, a group that has no result on the reference text gets no premiums.
    Otherwise its first text becomes its reference.
    """
    scored: list[_Scored] = []
    details: list[Detail] = []
    probes: dict[tuple[str, str], Probe] = {}
    profiles = {}
    for done, text in enumerate(texts):
        if len(texts) > 1:
            progress("Corpora", done, len(texts))
        for tokenizers in selection.passes(text.lang):
            totals, counted = count_text(
                [one.codec for one in tokenizers], text.batches(), progress
            )
            profiles[text] = totals.profile
            for tokenizer, counts in zip(tokenizers, counted, strict=True):
                label, codec = tokenizer.label, tokenizer.codec
                result = result_of(tokenizer, text, counts, totals, context)
                scored.append(_Scored(result, text, counts.buckets))
                if len(probes) < MAX_DETAILS * len(words):
                    probes |= {(label, w): Probe(w, label, codec.segments(w)) for w in words}
                if with_details and len(details) < MAX_DETAILS:
                    progress("Diagnosing")
                    evidence = Evidence(codec, totals, counts)
                    samples = tuple(map(codec.segments, map(_start_of, evidence.sample[:_SAMPLES])))
                    details.append(Detail(examine(evidence, label, text), samples))
    if not scored:
        raise InputError(
            "The suite has no tokenizer for the language of any corpus. `montok list` shows the "
            "suite's languages. To score a tokenizer on another language, give its name."
        )
    for first, *others in group(scored, lambda one: one.text):
        for one in others:
            comparison = one.compared_with(first, first.result.tokenizer)
            one.result = replace(one.result, comparison=comparison)
    unlink_unrelated(profiles)
    results = _with_premiums(scored, texts, needs_reference)
    return EvaluationReport(tuple(results), tuple(details), tuple(probes.values()))


def _start_of(document: str) -> str:
    """The start of a document, which ends at a space if there is one near the limit."""
    cut = document.rfind(" ", _SAMPLE_CHARACTERS // 2, _SAMPLE_CHARACTERS)
    ends_at_space = cut > 0 and len(document) > _SAMPLE_CHARACTERS
    return document[: cut if ends_at_space else _SAMPLE_CHARACTERS]


def _with_premiums(
    scored: Sequence[_Scored], texts: Sequence[MeasuredText], needs_reference: bool
) -> list[Result]:
    """Compare each result on a parallel text with its group's result on the reference."""
    parallel = (one for one in scored if one.text.parallel)
    for family in group(parallel, lambda one: (one.text.parallel, one.result.family)):
        references = [one for one in family if one.text.is_reference]
        # Premiums need at least two texts, and exactly one of the group's tokenizers on each.
        is_comparable = 1 < len(family) == len({one.text for one in family})
        if is_comparable and (references or not needs_reference):
            _add_premiums(family, base=(references or family)[0])
    results = [replace(one.result, parallel=one.text.parallel) for one in scored]
    # A tokenizer that is in several groups keeps a result for each group where it has a premium.
    repeats = group(results, lambda result: (result.tokenizer, result.corpus))
    results = [result for own in repeats for result in [r for r in own if r.premium] or own[:1]]
    sets = [text.parallel for text in texts if text.parallel]
    if alone := [r for r in results if not r.premium and sets.count(r.parallel or "") > 1]:
        _log.warning(
            "Cannot compute a token premium for %s. A premium needs the score of the same "
            "tokenizer, or of the suite's matching tokenizer, on the reference language.",
            first_few([f"{result.tokenizer} on {result.corpus}" for result in alone]),
        )
    return results


def _add_premiums(family: Sequence[_Scored], base: _Scored) -> None:
    coefficient = gini([one.result.tokens_with_fallback for one in family])
    resamples, interval = np.stack([one.resampled for one in family], axis=1), None
    if coefficient is not None and base.result.documents > 1 and resamples.any(axis=1).all():
        # Resampling adds differences between languages, which raises the coefficient. So the
        # interval is shifted until its median is the measured value.
        ginis = np.array(list(map(gini, resamples.tolist())))
        low, middle, high = np.quantile(ginis, [0.025, 0.5, 0.975]).tolist()
        interval = max(coefficient + low - middle, 0), coefficient + high - middle
    for one in family:
        one.result = replace(
            one.result,
            premium=one.compared_with(base, base.text.lang or base.text.label),
            premium_gini=coefficient,
            premium_gini_interval=interval,
            byte_premium=one.result.bytes / base.result.bytes,
        )


@lru_cache(maxsize=1)
def _draws(buckets: int) -> NDArray[np.float64]:
    """How often each resample draws each bucket. NumPy keeps `RandomState`'s numbers stable."""
    draws = np.random.RandomState(0).multinomial(buckets, np.full(buckets, 1 / buckets), RESAMPLES)
    return draws.astype(np.float64)
