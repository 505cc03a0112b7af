"""What it costs that a split cuts words at combining marks.

No merge crosses a cut, so one token for each pre-token is the lowest possible fertility.
"""

from dataclasses import dataclass

from montok.extension.base import with_marks_joined
from montok.extension.inputs import ExtensionInputs, pretokens_of
from montok.extension.methods import Task, grow
from montok.formats.tokenizer_json import TokenizerFile
from montok.learning.counts.pretokens import Strings, count_strings
from montok.text.characters import is_mark
from montok.text.round_trip import measure

WORTH_JOINING = 1.1
"""The lowest possible fertility, as a multiple of that with marks joined."""


@dataclass(frozen=True)
class MarksCost:
    """`split_floor` in the summary. All are in tokens per word."""

    with_base_split: float
    with_marks_joined: float
    """These two are the lowest possible."""
    fertility_with_marks_joined: float | None
    """What the same extension reaches with --join-marks. None without text to score on."""

    def warning(self, fertility: float | None) -> str:
        own, joined = self.with_base_split, self.with_marks_joined
        cause = "The base's split cuts words at combining marks"
        if fertility is None:
            return (
                f"{cause}: it makes {own:.2f} pieces of each of the donor's tokens, which no merge "
                f"can join. With --join-marks it makes {joined:.2f}."
            )
        return (
            f"{cause}: fertility is {fertility:.3f}, and no number of tokens takes it below "
            f"{own:.2f}. With --join-marks it is {self.fertility_with_marks_joined:.3f}, "
            f"and the lowest possible is {joined:.2f}."
        )


def cost_of_cutting_at_marks(
    base: TokenizerFile, inputs: ExtensionInputs, task: Task
) -> MarksCost | None:
    """For a base whose marks can be joined. None if that would gain little."""
    documents = inputs.samples[0].documents if inputs.samples else None
    text = " ".join(documents or inputs.examples)
    if task.request.method in ("expand", "swap") or not _has_marks(text):
        return None
    joined = with_marks_joined(base) or base
    words = [b" " + word.encode() for word in text.split()]
    counted = count_strings([Strings(words, [1] * len(words))])
    own, lower = (int(pretokens_of(counted, file).weights.sum()) for file in (base, joined))
    if own <= WORTH_JOINING * lower:
        return None
    reached = None
    if documents:
        task.progress("Comparing with marks joined")
        reached = round(measure(grow(joined, task).file.exact, documents).fertility, 4)
    return MarksCost(round(own / len(words), 4), round(lower / len(words), 4), reached)


def _has_marks(text: str) -> bool:
    """Including ZWJ and ZWNJ. Text without any spares us the tables of a second split."""
    return any(is_mark(character) or character in "\u200c\u200d" for character in set(text))
