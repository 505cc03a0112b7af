"""Compute every metric from the counts. A metric that cannot be measured is None."""

import math
import unicodedata
from collections import Counter
from collections.abc import Mapping

import numpy as np

import montok
from montok.evaluation.codec import Codec, JsonCodec
from montok.evaluation.counts.text import TextCounts
from montok.evaluation.counts.tokens import TokenCounts
from montok.evaluation.results import Result, Signature
from montok.evaluation.selection import MeasuredTokenizer
from montok.evaluation.texts import MeasuredText
from montok.evaluation.vocabulary import script_of_token
from montok.learning.encoder import tokens_by_merges
from montok.text.round_trip import Fidelity, fertility
from montok.text.scripts import is_unspaced

RENYI_ALPHA = 2.5
_CURVE_POINTS = 32


def result_of(
    tokenizer: MeasuredTokenizer,
    text: MeasuredText,
    counts: TokenCounts,
    totals: TextCounts,
    context: int,
) -> Result:
    """The metrics of one tokenizer on one text. The comparisons are added later."""
    codec, uses = tokenizer.codec, counts.uses
    tokens, characters = counts.tokens, totals.characters.total()
    came_back = counts.documents[Fidelity.EXACT] + counts.documents[Fidelity.EQUIVALENT]
    fallback = sum(uses[id] for id in codec.fallback_ids)
    unknown = 0 if codec.unknown_id is None else uses[codec.unknown_id]
    lost = _lost_bytes(totals.characters, codec) if came_back < totals.documents else 0
    sha256, version = totals.digest.text().sha256, montok.__version__
    return Result(
        tokenizer=tokenizer.label,
        corpus=text.label,
        lang=text.lang,
        family=tokenizer.group,
        tokens=tokens,
        tokens_with_fallback=tokens + max(lost - unknown, 0),
        words=totals.words,
        characters=characters,
        bytes=totals.bytes,
        documents=totals.documents,
        fertility=fertility(tokens, totals.words),
        unspaced_script=is_unspaced(totals.characters),
        chars_per_token=_ratio(characters, tokens),
        bytes_per_token=_ratio(totals.bytes, tokens),
        context=context,
        words_in_context=context * totals.words // tokens if tokens else None,
        kb_in_context=_ratio(context * totals.bytes / 1000, tokens),
        vocab_size=codec.vocab_size,
        unique_tokens_used=len(uses),
        vocab_coverage=_ratio(len(uses), codec.vocab_size),
        renyi_efficiency=_renyi_efficiency(uses, codec.vocab_size),
        tokens_by_script=_tokens_by_script(uses, codec),
        size_curve=_size_curve(uses, codec),
        unknown_rate=None if codec.unknown_id is None else _ratio(unknown, tokens),
        byte_fallback_rate=_ratio(fallback, tokens) if codec.fallback_ids else None,
        # A normaliser can make several characters of one.
        split_character_rate=_ratio(min(counts.split.total(), characters), characters),
        round_trip_rate=_ratio(came_back, totals.documents),
        exact_round_trip_rate=_ratio(counts.documents[Fidelity.EXACT], totals.documents),
        loses_text=came_back < totals.documents,
        signature=Signature(sha256, "whitespace", RENYI_ALPHA, "log(vocab_size)", version),
    )


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _renyi_efficiency(uses: Mapping[int, int], vocab_size: int) -> float | None:
    """The Rényi entropy of the tokens, divided by the logarithm of the vocabulary size."""
    total = sum(uses.values())
    if not total or vocab_size < 2:
        return None
    moment = math.fsum((count / total) ** RENYI_ALPHA for count in uses.values())
    return abs(math.log(moment) / (1 - RENYI_ALPHA)) / math.log(vocab_size)


def _lost_bytes(characters: Mapping[str, int], codec: Codec) -> int:
    """Count the bytes of the visible characters that a tokenizer drops or encodes as unknown."""
    visible = [one for one in characters if unicodedata.category(one)[0] not in "CZ"]
    encoded = zip(visible, codec.encode(visible), strict=True)
    lost = (one for one, ids in encoded if not ids or codec.unknown_id in ids)
    return sum(len(one.encode()) * characters[one] for one in lost)


def _tokens_by_script(uses: Mapping[int, int], codec: Codec) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for id, count in sorted(uses.items()):
        counts[script_of_token(id, codec)] += count
    return dict(counts.most_common())


def _size_curve(uses: Mapping[int, int], codec: Codec) -> list[tuple[int, int]] | None:
    """Pairs of a vocabulary size and the exact token count of this BPE cut to that size."""
    if not isinstance(codec, JsonCodec) or not (merges := codec.file.ordered_merges):
        return None
    smallest = codec.vocab_size - len(merges)
    wanted = set(np.geomspace(max(smallest, 1), codec.vocab_size, _CURVE_POINTS).round().tolist())
    by_size = enumerate(tokens_by_merges(uses, merges), smallest)
    return [(size, tokens) for size, tokens in by_size if size in wanted]
