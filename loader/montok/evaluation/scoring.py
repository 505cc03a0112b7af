"""Several tokenizers on several texts: one pass over each text, then comparisons and premiums."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from montok.corpus import TextDigest
from montok.evaluation import metrics
from montok.evaluation.counts.text import TextBatch, TextCounts
from montok.evaluation.doctor import examine
from montok.evaluation.inputs import MeasuredText, MeasuredTokenizer, Selection
from montok.evaluation.results import Comparison, Detail, EvaluationReport, Result
from montok.evaluation.segments import segments
from montok.evaluation.tables import grouped
from montok.learning.sequences import Int64s
from montok.runtime.progress import READING, Progress
from montok_manifests.errors import InputError

_log = logging.getLogger(__name__)

MAX_DETAILS = 48
DETAIL_BYTES = 600_000
"""Of each corpus, for a report's findings. `diagnose` reads it all."""

_SAMPLES, _SAMPLE_CHARACTERS = 2, 160


class _Scored(NamedTuple):
    result: Result
    buckets: Int64s
    """The tokens by document, from which a comparison gets its interval."""


def report_of(
    selection: Selection,
    texts: Sequence[MeasuredText],
    reference: MeasuredText | None,
    context: int,
    with_details: bool,
    progress: Progress,
) -> EvaluationReport:
    scored: list[_Scored] = []
    details: list[Detail] = []
    for done, text in enumerate(texts):
        if len(texts) > 1:
            progress("Corpora", done, len(texts))
        on_text: list[_Scored] = []
        for tokenizers in selection.passes(text.lang):
            results, opening = _one_pass(tokenizers, text, context, progress)
            on_text += results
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
    final = _with_premiums(scored, reference) if reference else [one.result for one in scored]
    return EvaluationReport(tuple(final), tuple(details))


def _one_pass(
    tokenizers: Sequence[MeasuredTokenizer], text: MeasuredText, context: int, progress: Progress
) -> tuple[list[_Scored], list[bytes]]:
    """Also gives the text's opening, since a pipe cannot be read again."""
    totals, digest = TextCounts(), TextDigest()
    opening: list[bytes] = []
    room = DETAIL_BYTES
    progress(READING)
    for documents in text.batches():
        batch = TextBatch(documents)
        totals.add(batch)
        digest.add(text.label, documents)
        for tokenizer in tokenizers:
            tokenizer.counter.add(batch)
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
        scored.append(_Scored(result, counts.buckets))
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


def _with_premiums(scored: Sequence[_Scored], reference: MeasuredText) -> list[Result]:
    """Each result set against that of its group on the `reference` text."""
    bases = {one.result.family: one for one in scored if one.result.corpus == reference.label}
    results = [
        replace(one.result, premium=_premium(one, bases.get(one.result.family))) for one in scored
    ]
    ginis = {
        name: metrics.gini([result.premium.ratio for result in group if result.premium])
        for name, group in grouped(results, lambda result: result.family).items()
    }
    # A premium that is alone in its group is the reference's own, and says nothing.
    results = [
        replace(result, premium_gini=gini)
        if result.premium and (gini := ginis[result.family]) is not None
        else replace(result, premium=None)
        for result in results
    ]
    if without := [result for result in results if not result.premium]:
        _log.warning(
            "%s on %s has no premium%s. That needs the same tokenizer, or its like in the suite, "
            "on %s, and text that translates it document by document.",
            without[0].tokenizer, without[0].corpus,
            f", nor have {len(without) - 1} more" * (len(without) > 1), reference.label,
        )  # fmt: skip
    return results


def _premium(one: _Scored, base: _Scored | None) -> Comparison | None:
    if base is None or one.result.documents != base.result.documents:
        return None
    return _comparison(one, base, base.result.lang or base.result.corpus)


def _comparison(ours: _Scored, theirs: _Scored, against: str) -> Comparison | None:
    if not theirs.result.tokens:
        return None
    interval = metrics.ratio_interval(ours.buckets, theirs.buckets, ours.result.documents)
    return Comparison(against, ours.result.tokens / theirs.result.tokens, interval)
