"""The floor that a split sets: no number of merges gets below one token for each pre-token."""

import unicodedata
from dataclasses import dataclass

from montok.extension.base import Base, exact_tokenizer
from montok.extension.growing import grow, joined_if_possible
from montok.extension.material import Material, Sample
from montok.extension.plan import Request
from montok.extension.pretokens import pretokens_of
from montok.learning.counts.pretokens import Strings, count_strings
from montok.runtime.progress import Progress
from montok.text.round_trip import measure

_HIGH = 1.1
"""A floor is high if it is this many times the one with marks joined."""


@dataclass(frozen=True)
class Floor:
    """All in tokens per word."""

    with_base_split: float
    with_marks_joined: float
    fertility_with_marks_joined: float | None
    """What the same extension reaches with --join-marks. None without text to score on."""


def high_floor(
    base: Base,
    material: Material,
    request: Request,
    script: str | None,
    sample: Sample | None,
    progress: Progress,
) -> Floor | None:
    """None if `--join-marks` would gain little."""
    joined = joined_if_possible(base)
    text = " ".join(sample.documents if sample else material.examples)
    if joined is base or request.method == "expand" or not _has_marks(text):
        return None
    words = [b" " + word.encode() for word in text.split()]
    counted = count_strings([Strings(words, [1] * len(words))])
    own, lower = (int(pretokens_of(counted, b).weights.sum()) for b in (base, joined))
    if own <= _HIGH * lower:
        return None
    reached = None
    if sample:
        progress("Comparing with marks joined")
        grown = grow(joined, material.chunks, request, script, progress)
        counts = measure(exact_tokenizer(grown.document), sample.documents, str)
        reached = round(counts.fertility, 4)
    return Floor(round(own / len(words), 4), round(lower / len(words), 4), reached)


def _has_marks(text: str) -> bool:
    """Including ZWJ and ZWNJ. Text without any spares us the tables of a second split."""
    return any(unicodedata.category(c)[0] == "M" or c in "\u200c\u200d" for c in set(text))
