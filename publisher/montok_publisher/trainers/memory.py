"""Estimate the memory that training takes, to refuse or to sample a text that would not fit."""

from typing import NamedTuple

from montok.runtime.workers import Resources
from montok_manifests.errors import MontokError
from montok_manifests.names import describe_size

_PROGRAM_BYTES = 200 * 10**6
"""The memory that Python, numba and the other libraries take before any text is read."""
_PER_DISTINCT_BYTE, _PER_PRETOKEN = 4.5, 80
_WHILE_COUNTING = 2.5
"""Bytes of memory for each byte of distinct pre-tokens, before merging starts."""
_PER_TOKEN = 30
"""Bytes of memory in SuperBPE's second stage, for each token of the text at the transition."""
_SMALLEST_SAMPLE = 32
"""However little memory is left, SuperBPE's sample gets one part in this many."""
_SAMPLE_MARGIN = 300 * 10**6
"""A sample leaves this much free, since the allocator keeps about as much after counting."""
_BESIDE_SECOND_STAGES = 1300 * 10**6
"""Room for finished files, and for validating one of them."""


class TextSizes(NamedTuple):
    """The sizes that decide how much memory a text needs."""

    distinct_bytes: int
    pretokens: int = 0
    document_bytes: int = 0


def needed(sizes: TextSizes) -> int:
    """Estimate the peak memory of training a BPE, in bytes."""
    counts = _PER_DISTINCT_BYTE * sizes.distinct_bytes + _PER_PRETOKEN * sizes.pretokens
    return _PROGRAM_BYTES + int(counts) + sizes.document_bytes


def check_while_reading(sizes: TextSizes, resources: Resources) -> None:
    """Stop reading once the text read so far does not fit.

    Until then reading goes on, even if training will not fit, so that the error can give the full
    figure.
    """
    in_use = _PROGRAM_BYTES + _WHILE_COUNTING * sizes.distinct_bytes + sizes.document_bytes
    if in_use > _limit(resources):
        check(needed(sizes), resources, "over")


def room_for_text(sizes: TextSizes, resources: Resources) -> int:
    """Return how many bytes of documents SuperBPE may keep beside the counts of its first stage.

    Documents get at most half of the memory, since the second stage needs more for their tokens.
    """
    free = _limit(resources) - _PROGRAM_BYTES
    beside_counts = _limit(resources) - needed(sizes._replace(document_bytes=0))
    return max(min(free // 2, beside_counts), free // _SMALLEST_SAMPLE)


def share_that_fits(sizes: TextSizes, tokens: int, resources: Resources) -> float:
    """Return the share of `tokens` that a second stage of SuperBPE can start from."""
    limit = _limit(resources)
    free = max(limit - _before_second_stage(sizes), limit // _SMALLEST_SAMPLE)
    if _PER_TOKEN * tokens <= free:
        return 1
    return max(free - _SAMPLE_MARGIN, free // 2) / (_PER_TOKEN * tokens)


def _before_second_stage(sizes: TextSizes) -> int:
    """Estimate the memory that is in use when a second stage of SuperBPE starts."""
    return _PROGRAM_BYTES + sizes.distinct_bytes + sizes.document_bytes


def second_stages_at_once(sizes: TextSizes, tokens: int, resources: Resources) -> int:
    """Return how many of SuperBPE's second stages fit in memory, at most one for each thread."""
    free = resources.memory_budget() - _BESIDE_SECOND_STAGES - _before_second_stage(sizes)
    return max(1, min(resources.cores, free // (_PER_TOKEN * max(1, tokens))))


def check(amount: int, resources: Resources, bound: str = "about") -> None:
    """Refuse work that needs `amount` bytes. `bound` says how exact the amount is."""
    if amount > _limit(resources):
        limit = resources.memory_limit()
        has, remedy = "this machine or job has", "run with more memory"
        if limit == resources.memory:
            has, remedy = "--memory allows", "raise --memory"
        raise MontokError(
            f"Training on this text needs {bound} {describe_size(amount)} of memory, and {has} "
            f"{describe_size(limit)}. Read less with --size, or {remedy}."
        )


def _limit(resources: Resources) -> int:
    """The memory limit, but at least twice the program's own memory.

    Below that, a smaller corpus would save little.
    """
    return max(2 * _PROGRAM_BYTES, resources.memory_limit())
