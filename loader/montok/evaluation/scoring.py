"""Several tokenizers on several texts: one pass over each text, then comparisons and premiums."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from montok.corpus import TextDigest
from montok.evaluation import metrics
from montok.evaluation.counts.text import TextBatch, TextCounts
from montok.evaluation.doctor import examine
from montok.evaluation.inputs import MeasuredText, MeasuredTokenizer, Selection
from montok.evaluation.results import Comparison, Detail, EvaluationReport, Probe, Result
from montok.evaluation.segments import segments
from montok.evaluation.summaries import grouped
from montok.runtime.progress import READING, Progress
from montok.runtime.workers import side_by_side
from montok_manifests.errors import InputError
from montok_manifests.languages import gini

_log = logging.getLogger(__name__)

MAX_DETAILS = 48
DETAIL_BYTES = 600_000
"""Of each corpus, for a report's findings. `diagnose` reads it all."""

_SAMPLES, _SAMPLE_CHARACTERS = 2, 160


class _Scored(NamedTuple):
    result: Result
    buckets: NDArray[np.float64]
    """The tokens by document, from which a comparison gets its interval."""


def report_of(
    selection: Selection,
    texts: Sequence[MeasuredText],
    context: int,
    words: Sequence[str],
    with_details: bool,
    progress: Progress,
) -> EvaluationReport:
    scored: list[_Scored] = []
    details: list[Detail] = []
    probes: dict[str, list[Probe]] = {}
    for done, text in enumerate(texts):
        if len(texts) > 1:
            progress("Corpora", done, len(texts))
        on_text: list[_Scored] = []
        for tokenizers in selection.passes(text.lang):
            results, opening = _one_pass(tokenizers, text, context, progress)
            on_text += results
            for label, _, counter in tokenizers:
                if label not in probes and len(probes) < MAX_DETAILS:
                    probes[label] = [Probe(w, label, segments(counter.codec, w)) for w in words]
            for tokenizer in tokenizers[: MAX_DETAILS - len(details) if with_details else 0]:
                progress("Diagnosing")
                details.append(_detail(tokenizer, text, opening))
        scored += on_text[:1]
        for one in on_text[1:]:
            comparison = _comparison(one, on_text[0], on_text[0].result.tokenizer)
            scored.append(_Scored(replace(one.result, comparison=comparison), one.buckets))
    if not scored:
        raise InputError(
            "The suite has no tokenizer for the language of any corpus. `montok list` shows its "
            "languages; name a tokenizer to score it on another."
        )
    probed = tuple(probe for own in probes.values() for probe in own)
    return EvaluationReport(tuple(_with_premiums(scored, texts)), tuple(details), probed)


def _one_pass(
    tokenizers: Sequence[MeasuredTokenizer], text: MeasuredText, context: int, progress: Progress
) -> tuple[list[_Scored], list[bytes]]:
    """Also gives the text's opening, since a pipe cannot be read again."""
    totals, digest = TextCounts(), TextDigest()
    opening: list[bytes] = []
    room = DETAIL_BYTES

    def scan(documents: list[bytes]) -> TextBatch:
        batch = TextBatch(documents)
        digest.add(text.label, documents)
        for tokenizer in tokenizers:
            tokenizer.counter.chunks_of(batch)
        return batch

    def count(batch: TextBatch) -> Sequence[bytes]:
        totals.add(batch)
        for tokenizer in tokenizers:
            tokenizer.counter.add(batch)
        return batch.documents

    progress(READING)
    # Reading, scanning and counting have a thread each, so the batches stay in order.
    scanned = side_by_side(scan, text.batches(), workers=1)
    for documents in side_by_side(count, scanned, workers=1, queued=1):
        for document in documents:
            if room <= 0:
                break
            opening.append(document)
            room -= len(document)
        if digest.bytes >= 10**6:
            progress(READING, digest.bytes)
    scored = []
    for tokenizer in tokenizers:
        counts = tokenizer.counter.finish()
        result = metrics.result_of(tokenizer, text, counts, totals, digest.text().sha256, context)
        # What was lost is known for the whole text only, so it is spread over the documents.
        charge = metrics.ratio(result.tokens_with_fallback, result.tokens) or 1.0
        scored.append(_Scored(result, counts.buckets.astype(np.float64) * charge))
    return scored, opening


def _detail(tokenizer: MeasuredTokenizer, text: MeasuredText, opening: list[bytes]) -> Detail:
    codec = tokenizer.counter.codec
    samples = tuple(segments(codec, _shortened(one.decode())) for one in opening[:_SAMPLES])
    return Detail(replace(examine(codec, text, [opening]), tokenizer=tokenizer.label), samples)


def _shortened(text: str) -> str:
    if len(text) <= _SAMPLE_CHARACTERS:
        return text
    cut = text.rfind(" ", _SAMPLE_CHARACTERS // 2, _SAMPLE_CHARACTERS)
    return text[: cut if cut > 0 else _SAMPLE_CHARACTERS]


def _with_premiums(scored: Sequence[_Scored], texts: Sequence[MeasuredText]) -> list[Result]:
    """Each result set against that of its group on the reference, or else on its first text."""
    results, references = [one.result for one in scored], {t.label for t in texts if t.is_reference}
    may_stand_in = not any(text.needs_reference for text in texts)
    languages = Counter(text.parallel for text in texts if text.parallel)
    places = [i for i, result in enumerate(results) if languages[result.parallel or ""] > 1]
    for group in grouped(places, lambda i: (results[i].parallel, results[i].family)).values():
        base = scored[min(group, key=lambda i: results[i].corpus not in references)]
        if not may_stand_in and base.result.corpus not in references:
            continue
        alike = [i for i in group if results[i].documents == base.result.documents]
        # Premiums need two texts, and one tokenizer on each.
        if 1 < len(alike) == len({results[i].corpus for i in alike}):
            for i, result in zip(alike, _against(base, [scored[i] for i in alike]), strict=True):
                results[i] = result
    results = _without_repeats(results)
    if without := [r for r in results if languages[r.parallel or ""] > 1 and not r.premium]:
        _log.warning(
            "%s on %s has no premium%s. That needs the same tokenizer, or its like in the suite, "
            "on %s that translates it document by document.",
            without[0].tokenizer, without[0].corpus,
            f", nor have {len(without) - 1} more" * (len(without) > 1),
            "another text" if may_stand_in else "a reference",
        )  # fmt: skip
    return results


def _without_repeats(results: Sequence[Result]) -> list[Result]:
    """A tokenizer that is in several groups needs a result in each only for its premium there."""
    repeats = grouped(results, lambda result: (result.tokenizer, result.corpus)).values()
    return [result for own in repeats for result in [r for r in own if r.premium] or own[:1]]


def _against(base: _Scored, group: Sequence[_Scored]) -> Iterator[Result]:
    coefficient = gini([one.result.tokens_with_fallback for one in group])
    interval = metrics.gini_interval([one.buckets for one in group], base.result.documents)
    for one in group:
        yield replace(
            one.result,
            premium=_comparison(one, base, base.result.lang or base.result.corpus),
            premium_gini=coefficient,
            premium_gini_interval=interval,
            byte_premium=one.result.bytes / base.result.bytes,
        )


def _comparison(ours: _Scored, theirs: _Scored, against: str) -> Comparison | None:
    ratio = metrics.ratio(ours.result.tokens_with_fallback, theirs.result.tokens_with_fallback)
    if ratio is None:
        return None
    interval = metrics.ratio_interval(ours.buckets, theirs.buckets, ours.result.documents)
    return Comparison(against, ratio, interval)
