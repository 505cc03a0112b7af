"""The smallest vocabulary that takes no more than a given number of tokens for some text."""

import math
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from montok.formats.tokenizer_json import format_tokenizer, parse_tokenizer, without_word_cache
from montok.learning.encoder import merge_rows, size_curve
from montok.learning.sequences import Int32s
from montok.runtime.workers import side_by_side
from montok.text.round_trip import encoded
from montok_manifests.names import transition_point
from montok_publisher.job import Job
from montok_publisher.steps.inputs import Material
from montok_publisher.training.grid import superbpe_workers

TOLERANCE = 0.001


class Found(NamedTuple):
    """The smallest size that reaches a target or, if none does, the largest there is."""

    vocab: int
    tokens: int
    reached: bool = False


def find_sizes(
    job: Job, material: Material, transition: float | None, targets: Sequence[int]
) -> Iterator[Found]:
    """An answer for each target in turn, which does not depend on the other targets."""
    if transition is None:
        return _read_from_curve(job, material, targets)
    return _search_superbpe(job, material, transition, targets)


def _read_from_curve(job: Job, material: Material, targets: Sequence[int]) -> Iterator[Found]:
    model = material.bpe["model"]
    curve = size_curve(_ids(material.bpe, material), merge_rows(model), len(model["vocab"]))
    largest = min(job.max_vocab, len(model["vocab"]))
    for target in targets:
        too_small = int((curve > target).sum())  # The curve never rises.
        vocab = min(max(too_small, job.first_entries), largest)
        yield Found(vocab, int(curve[vocab]), bool(curve[vocab] <= target))


def _search_superbpe(
    job: Job, material: Material, transition: float, targets: Sequence[int]
) -> Iterator[Found]:
    """The transition point moves with the size, so sizes do not nest and each one is trained."""
    stage_two, ratio = material.stage_two, Decimal(repr(transition))

    @cache
    def probe(vocab: int) -> Found:
        document = stage_two.train(transition_point(vocab, transition), vocab)
        return Found(len(document["model"]["vocab"]), len(_ids(document, material)))

    smallest = math.ceil(job.first_entries / ratio)
    beyond_stage_one = math.ceil((len(material.bpe["model"]["vocab"]) + 1) / ratio)
    largest = min(job.max_vocab, beyond_stage_one - 1)
    while smallest <= probe(largest).vocab < largest:
        largest = probe(largest).vocab

    def search(target: int) -> Found:
        if probe(largest).tokens > target or probe(largest).vocab < largest:
            return probe(largest)
        vocab = smallest_size(lambda size: probe(size).tokens, smallest, largest, target)
        return Found(vocab, probe(vocab).tokens, reached=True)

    yield from side_by_side(search, targets, superbpe_workers(material, job.first_entries))


def smallest_size(tokens_at: Callable[[int], int], smallest: int, largest: int, target: int) -> int:
    """A size that reaches `target`, as `largest` does, with few calls to a falling `tokens_at`.

    The size just below does not reach it; or else one within `TOLERANCE` does not, and the count
    is within `TOLERANCE` of the target too.
    """
    # From above and by halves: small sizes cost the most, and all targets share these steps.
    high = low = largest
    while tokens_at(low) <= target:
        if low == smallest:
            return low
        high, low = low, max(low // 2, smallest)
    # False position on a log scale. An end that stays has its pull halved, or it would for ever.
    above, below, moved = tokens_at(low) - target - 0.5, target + 0.5 - tokens_at(high), None
    while high - low > 1:
        step = int(low * TOLERANCE)
        if high - low <= step and tokens_at(high) >= target * (1 - TOLERANCE):
            break
        margin = max(1, min(step, (high - low) // 2))
        guess = round(low * (high / low) ** (above / (above + below)))
        guess = min(max(guess, low + margin), high - margin)
        if tokens_at(guess) > target:
            low, above = guess, tokens_at(guess) - target - 0.5
            below, moved = below / 2 if moved == "low" else below, "low"
        else:
            high, below = guess, target + 0.5 - tokens_at(guess)
            above, moved = above / 2 if moved == "high" else above, "high"
    return high


def _ids(document: dict[str, Any], material: Material) -> Int32s:
    """The evaluation text, as `tokenizers` encodes it."""
    tokenizer = without_word_cache(parse_tokenizer(format_tokenizer(document), "A trial size"))
    batches = encoded(tokenizer, material.samples[0].documents)
    return np.fromiter((id for _, batch in batches for ids in batch for id in ids), np.int32)
