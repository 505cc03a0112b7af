"""Measure a base and its adapted model on the same passages, and say what the figures mean."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass

from tokenizers import Tokenizer

from montok.models.bpb import copying_windows, count_bits, slide, start_token, window_and_stride
from montok.models.checkpoint import ModelFolder, text_tokenizer
from montok.models.warming.setting import Setting
from montok.models.warming.text import PASSAGE_BYTES, Passage
from montok.runtime.progress import labelled
from montok.text.round_trip import Fidelity, count_words, fertility, fidelity, ids_of
from montok_manifests.errors import first_few

HELD_OUT = "Held-out text"

_MEASURES = {
    "Tokens per word": ".2f",
    "Bits per byte": ".3f",
    "Bits per byte, copying": ".3f",
    "Characters per second": ",.0f",
}
_SCORING_SHARE, _TIMING_SHARE, _TIMINGS = 0.07, 0.01, 12
"""The shares of a time budget that measuring the base may take."""
_ROUNDING = 0.0005
"""A smaller change shows as 0.0%."""
_CLEAR_GAIN = 0.02


@dataclass(frozen=True)
class ModelFigures:
    """Only a causal model has more than the first figure."""

    tokens_per_word: float
    bits_per_byte: float | None = None
    copying: float | None = None
    """The bits per byte of a sentence that the model has just been given."""
    characters_per_second: float | None = None


@dataclass(frozen=True)
class TextComparison:
    text: str
    bytes: int
    """How much of the text was scored."""
    base: ModelFigures
    result: ModelFigures


def measure(
    folder: ModelFolder, texts: Sequence[list[Passage]], dtype: str, setting: Setting
) -> list[tuple[ModelFigures, list[Passage]]]:
    """For each text: the model's figures, and the passages that they are for.

    The base is scored on as many passages as there is time for, and any other model on all.
    """
    from montok.models.torch_model import on_device, tokens_per_second
    from montok.models.warming.causal_teacher import CausalTeacher
    from montok.models.warming.learner import teacher_for

    tokenizer, kind, results = text_tokenizer(folder.tokenizer()), teacher_for(folder), []
    is_base, budget = folder is setting.base, setting.budget
    share = _SCORING_SHARE / len(texts) if is_base else math.inf
    progress = labelled(setting.progress, "Base" if is_base else "Result")
    with on_device(setting.options.device) as chosen:
        model = kind.load(folder, dtype, chosen)  # Refuses a base that `warm` could not train.
        if kind is not CausalTeacher:
            return [(ModelFigures(_counts(tokenizer, each)[0]), each) for each in texts]
        progress("Timing generation")
        start = start_token(folder, tokenizer)
        window, stride = window_and_stride(model, folder.label)
        # Other programs disturb the fastest of many short runs least.
        timings = budget.within(_TIMING_SHARE, range(_TIMINGS))
        speed = max(tokens_per_second(model, start, window) for _ in timings)

        for passages in texts:
            scored: list[Passage] = []
            prose = copying = 0.0
            for passage in budget.within(share, passages):
                progress("Scoring passages", len(scored), len(passages))
                scored.append(passage)
                ids = [start, *tokenizer.encode(passage.text, add_special_tokens=False).ids]
                prose += count_bits(model, list(slide(ids, window, stride)))
                copying += count_bits(
                    model, copying_windows(tokenizer, passage.sentence, start, window)
                )
            prose /= sum(len(passage.text.encode()) for passage in scored)
            copying /= sum(len(passage.sentence.encode()) for passage in scored)
            per_word, per_token, is_lossy = _counts(tokenizer, scored)
            # Text that the tokenizer loses costs no bits, so the scores would mean nothing.
            figures = ModelFigures(per_word, prose, copying, speed * per_token)
            results.append((ModelFigures(per_word) if is_lossy else figures, scored))
    return results


def table(comparisons: Sequence[TextComparison]) -> list[list[str]]:
    """The cells, starting with the header. Numbers begin in the third column."""
    rows = [["Text", "Measure", "Base", "Result", "Change"]]
    for each in comparisons:
        label = f"{each.text} ({each.bytes / 1000:.1f} kB)"
        figures = zip(_MEASURES.items(), astuple(each.base), astuple(each.result), strict=True)
        for (name, form), old, new in figures:
            if old and new:
                rows.append(
                    [label, name, *(f"{x:{form}}" for x in (old, new)), f"{new / old - 1:+.1%}"]
                )
                label = ""
    return rows


def verdict(comparisons: Sequence[TextComparison]) -> list[str]:
    """A result is better only if no measure is worse, and text of another source clearly gains."""
    losses, gains, shown_elsewhere = [], [], False
    for number, each in enumerate(comparisons):
        name = each.text if number else "held-out text"
        for what, old, new in (
            ("passages of", each.base.bits_per_byte, each.result.bits_per_byte),
            ("copying", each.base.copying, each.result.copying),
        ):
            change = new / old - 1 if old and new else 0
            if change >= _ROUNDING:
                losses.append(f"{change:.1%} more bits on {what} {name}")
            elif change <= -_ROUNDING:
                gains.append(f"{-change:.1%} fewer bits on {what} {name}")
            if number and what != "copying" and each.bytes >= PASSAGE_BYTES:
                shown_elsewhere |= change <= -_CLEAR_GAIN

    if not all(each.base.bits_per_byte and each.result.bits_per_byte for each in comparisons):
        lines = [
            "Bits per byte cannot compare these models on every text, because they are encoders or "
            "a tokenizer loses characters. Compare the result with the base on your own task."
        ]
    elif losses:
        lines = [f"The result is worse than the base{' on some measures' * bool(gains)}."]
    elif shown_elsewhere:
        lines = ["The result is better than the base, and no worse on any measure."]
    else:
        lines = [
            "The result is no worse than the base, but no gain is shown beyond the corpus's own "
            "style. To test for one, give --eval text in the language from another source."
        ]
    return lines + [f"It needs {first_few(part, 10, '; ')}." for part in (losses, gains) if part]


def _counts(tokenizer: Tokenizer, passages: Sequence[Passage]) -> tuple[float, float, bool]:
    """Tokens per word, characters per token, and whether the tokenizer loses any characters."""
    texts = [passage.text for passage in passages]
    ids = list(ids_of(tokenizer, texts))
    tokens, decoded = max(sum(map(len, ids)), 1), tokenizer.decode_batch(ids, False)
    is_lossy = Fidelity.LOST in map(fidelity, texts, decoded)
    return fertility(tokens, count_words(texts)), sum(map(len, texts)) / tokens, is_lossy
