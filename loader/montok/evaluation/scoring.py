"""From counts to results, and from results side by side to comparisons and premiums."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import montok
from montok.evaluation import metrics
from montok.evaluation.codec import Codec
from montok.evaluation.corpora import Subject
from montok.evaluation.counts.text import Census
from montok.evaluation.counts.tokens import Usage
from montok.evaluation.metrics import ratio
from montok.evaluation.results import Comparison, Result, Signature
from montok.learning.sequences import Int64s
from montok.text.round_trip import Fidelity

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    result: Result
    buckets: Int64s


def score(
    codec: Codec,
    family: str,
    usage: Usage,
    subject: Subject,
    census: Census,
    digest: str,
    context: int,
) -> Scored:
    tokens, characters, uses = usage.tokens, census.characters.total(), usage.uses
    came_back = usage.documents[Fidelity.EXACT] + usage.documents[Fidelity.EQUIVALENT]
    fallback = sum(uses[id] for id in codec.fallback_ids)
    result = Result(
        tokenizer=codec.label,
        corpus=subject.label,
        lang=subject.lang,
        family=family,
        tokens=tokens,
        words=census.words,
        characters=characters,
        bytes=census.bytes,
        documents=census.documents,
        fertility=ratio(tokens, census.words),
        unspaced_script=metrics.is_unspaced(census.characters),
        chars_per_token=ratio(characters, tokens),
        bytes_per_token=ratio(census.bytes, tokens),
        context=context,
        words_in_context=context * census.words // tokens if tokens else None,
        kb_in_context=ratio(context * census.bytes / 1000, tokens),
        vocab_size=codec.vocab_size,
        unique_tokens_used=len(uses),
        vocab_coverage=ratio(len(uses), codec.vocab_size),
        renyi_efficiency=metrics.renyi_efficiency(uses, codec.vocab_size),
        tokens_by_script=metrics.tokens_by_script(uses, codec),
        size_curve=metrics.size_curve(uses, codec),
        unknown_rate=None if codec.unknown_id is None else ratio(uses[codec.unknown_id], tokens),
        byte_fallback_rate=ratio(fallback, tokens) if codec.fallback_ids else None,
        # A normaliser can make several characters of one.
        split_character_rate=ratio(min(usage.split.total(), characters), characters),
        round_trip_rate=ratio(came_back, census.documents),
        exact_round_trip_rate=ratio(usage.documents[Fidelity.EXACT], census.documents),
        loses_text=came_back < census.documents,
        signature=Signature(
            digest, "whitespace", metrics.RENYI_ALPHA, "log(vocab_size)", montok.__version__
        ),
    )
    return Scored(result, usage.buckets)


def compared(on_one_corpus: Sequence[Scored]) -> list[Scored]:
    """Each result set against the first."""
    first, *others = on_one_corpus
    against = first.result.tokenizer
    return [
        first,
        *(
            Scored(replace(one.result, comparison=_compare(one, first, against)), one.buckets)
            for one in others
        ),
    ]


def with_premiums(scored: Sequence[Scored], reference: str) -> list[Result]:
    """Each result set against that of its family on the `reference` corpus."""
    bases = {one.result.family: one for one in scored if one.result.corpus == reference}
    premiums = [_premium(one, bases.get(one.result.family)) for one in scored]
    by_family = defaultdict(list)
    for one, premium in zip(scored, premiums, strict=True):
        if premium:
            by_family[one.result.family].append(premium.ratio)
    ginis = {family: metrics.gini(ratios) for family, ratios in by_family.items()}
    results = [
        replace(one.result, premium=premium, premium_gini=ginis[one.result.family])
        if premium and ginis[one.result.family] is not None
        else one.result
        for one, premium in zip(scored, premiums, strict=True)
    ]
    if without := [result for result in results if not result.premium]:
        _log.warning(
            "%s on %s has no premium%s. That needs the same tokenizer, or its like in the suite, "
            "on %s, and text that translates it document by document.",
            without[0].tokenizer, without[0].corpus,
            f", nor have {len(without) - 1} more" * (len(without) > 1), reference,
        )  # fmt: skip
    return results


def _premium(one: Scored, base: Scored | None) -> Comparison | None:
    if base is None or one.result.documents != base.result.documents:
        return None
    return _compare(one, base, base.result.lang or base.result.corpus)


def _compare(ours: Scored, theirs: Scored, against: str) -> Comparison | None:
    if not theirs.result.tokens:
        return None
    interval = metrics.ratio_interval(ours.buckets, theirs.buckets, ours.result.documents)
    return Comparison(against, ours.result.tokens / theirs.result.tokens, interval)
