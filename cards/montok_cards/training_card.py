"""The sections that `warm` and `adapt` add to a model's card, and the learning curve."""

import re
from collections.abc import Sequence

from montok_cards.markdown import Numeric, code, escape, table
from montok_cards.model_card import RESULTS, TRAINING, with_section
from montok_cards.svg import Series, line_chart

CURVE_FILE = "montok-learning-curve.svg"

Curve = Sequence[tuple[int, float]]
"""The tokens trained on and the held-out score. The first point is the model before training."""


def with_training(
    card: bytes | None,
    rows: int,
    layers: Sequence[str],
    curve: Curve,
    unit: str,
    copying: tuple[float | None, float] | None,
) -> bytes:
    """`layers` names the other weights that changed.

    `copying` holds the base's bits per byte, if they are known, and the result's.
    """
    (_, before), (tokens, _), after = curve[0], curve[-1], min(score for _, score in curve)
    outcome = f"Held-out text went from {before:.3f} to {after:.3f} {unit}."
    if after == before:
        outcome = f"Held-out text stayed at {after:.3f} {unit}, so the rows were left as they were."
    if copying:
        base, result = copying
        outcome += f" Copying a sentence that was just given costs {result:.3f} bits per byte"
        outcome += f", and {base:.3f} in the base." if base else "."
    others = "and changed no other weight"
    if kinds := dict.fromkeys(re.sub(r"(?<=\.)\d+(?=\.)", "*", name) for name in layers):
        others = (
            f"together with a low-rank adapter. The adapter is merged into {len(layers):,} weights "
            f"({', '.join(map(code, kinds))}), so the model's predictions differ from the base's "
            "on all text. No other weight changed"
        )
    text = (
        f"`montok warm` trained the {rows:,} new rows on {tokens:,} tokens, {others}. {outcome}"
        f"\n\n![The learning curve]({CURVE_FILE})"
    )
    # Any earlier results were measured with other rows.
    return with_section(with_section(card, RESULTS, ""), TRAINING, text)


def with_results(card: bytes, figures: Sequence[Sequence[str]], verdict: Sequence[str]) -> bytes:
    """`figures` starts with its header, and has numbers from its third column on."""
    header, *rows = figures
    note = (
        "Bits per byte are for passages of 1,000 bytes or more. Copying scores a sentence that the "
        "model has just been given, which shows how well it uses its context. Held-out text comes "
        "from the training corpus, so other kinds of text may gain less. "
        "Characters per second are for greedy generation, on the machine that trained the model."
    )
    grid = table([*header[:2], *map(Numeric, header[2:])], rows)
    return with_section(card, RESULTS, "\n\n".join([grid, escape(" ".join(verdict)), note]))


def curve_svg(curve: Curve, unit: str, base: float | None = None) -> bytes:
    """Draw the curve, and the `base` model's score as a dashed line."""
    # The untrained rows may be so bad that the curve would look flat beside them.
    points = curve[1:] or curve
    series = [Series("This model", points, dots=points)]
    if base:
        series.append(Series("Base", [(0, base), (curve[-1][0], base)], dashed=True))
    subtitle = f"{curve[0][1]:.3f} as resized, {min(score for _, score in curve):.3f} at best"
    return line_chart(f"Held-out {unit}", series, "Tokens trained on", subtitle=subtitle).encode()
