"""The card's pictures, as plain SVG: any install draws them, with the same bytes."""

import html
import math
from collections.abc import Sequence
from typing import NamedTuple

from montok_cards.fairness import Spread, is_shared, spreads
from montok_cards.markdown import environment, group, shortened
from montok_manifests.languages import ENGLISH, byte_premiums
from montok_manifests.manifest import Entry, Manifest

SIZE_CURVE_PATH = "plots/montok-size-curve.svg"
PREMIUMS_PATH = "plots/montok-premiums.svg"
FAIRNESS_PATH = "plots/montok-fairness.svg"
PLOT_PATHS = (SIZE_CURVE_PATH, PREMIUMS_PATH, FAIRNESS_PATH)

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 560, 50, 330
_ROWS_IN_A_COLUMN = 33
_SVG = environment(lambda value: html.escape(str(value)))


class _Curve(NamedTuple):
    label: str
    points: list[tuple[float, float]]
    colour: str | None
    """None for one of many in the background."""


def render_plots(manifests: Sequence[Manifest]) -> dict[str, bytes]:
    """By path, those that the suite has the scores for."""
    scored = [
        entry
        for manifest in manifests
        for entry in manifest.tokenizers
        if entry.scores
        and 0 < entry.scores[0].bytes_per_token < 1e9
        and 0 < entry.scores[0].tokens < 1e18
    ]
    plots = {SIZE_CURVE_PATH: _size_curve(scored), PREMIUMS_PATH: _premiums(scored)}
    plots[FAIRNESS_PATH] = _fairness(spreads(manifests))
    return {path: svg.encode() for path, svg in plots.items() if svg}


def _size_curve(scored: list[Entry]) -> str | None:
    alike = group(scored, lambda entry: (entry.name.family, entry.scores[0].text.sha256))
    families = [family for family in alike if len(family) > 1]
    # Scripts differ in the bytes that they need, so bytes compare only after their premiums.
    premiums = byte_premiums() if len({family[0].name.lang for family in families}) > 1 else {}
    families = [family for family in families if not premiums or family[0].name.lang in premiums]

    def per_token(entry: Entry) -> float:
        return entry.scores[0].bytes_per_token / premiums.get(entry.name.lang, 1)

    if len(families) > len(_COLOURS):
        by_language = group(families, lambda family: family[0].name.lang)
        families = [max(own, key=len) for own in by_language] if by_language[1:] else families
    if not families:
        return None
    families.sort(key=lambda family: -per_token(family[-1]))
    sizes = sorted({entry.name.vocab for family in families for entry in family})
    steps = _steps(max(per_token(e) for family in families for e in family))

    def x(size: float) -> float:
        share = math.log(size / sizes[0]) / math.log(sizes[-1] / sizes[0])
        return round(_LEFT + share * (_RIGHT - _LEFT), 1)

    def y(value: float) -> float:
        return round(_BOTTOM - value / steps[-1] * (_BOTTOM - _TOP), 1)

    # Where there are too many to name, the named ones span them from the best to the worst.
    named = sorted(
        {round(i * (len(families) - 1) / (len(_COLOURS) - 1)) for i in range(len(_COLOURS))}
    )
    colours = dict(zip(named, _COLOURS, strict=False))
    curves = [
        _Curve(
            _label(f[0]),
            [(x(e.name.vocab), y(per_token(e))) for e in f],
            colours.get(i),
        )
        for i, f in enumerate(families)
    ]
    ticks = [round(sizes[0] * (sizes[-1] / sizes[0]) ** (i / 4)) for i in range(5)]
    nearest = dict.fromkeys(min(sizes, key=lambda size: abs(x(size) - x(tick))) for tick in ticks)
    return _render(
        "size-curve.svg.jinja",
        curves=curves,
        corrected=bool(premiums),
        across=[(x(size), f"{size:,}") for size in nearest],
        up=[(y(step), f"{step:g}") for step in steps],
        frame=(_LEFT, _RIGHT, _TOP, _BOTTOM),
    )


def _premiums(scored: list[Entry]) -> str | None:
    """For the kind of tokenizer that the most languages have, on texts of as many documents."""

    def kind_of(entry: Entry) -> object:
        name = entry.name
        return name.type, name.vocab, name.scaling, name.transition, entry.scores[0].text.documents

    fair = (
        e for e in scored if not (e.scores[0].held_out or e.scores[0].chose_size or is_shared(e))
    )
    kinds = [{entry.name.lang: entry for entry in alike} for alike in group(fair, kind_of)]
    by_lang = max(
        kinds, key=lambda kind: (len(kind), min(e.name.vocab for e in kind.values())), default={}
    )
    if len(by_lang) < 2:
        return None
    reference = by_lang.get(ENGLISH) or by_lang[min(by_lang)]
    premiums = {
        lang: e.scores[0].tokens / reference.scores[0].tokens for lang, e in by_lang.items()
    }
    bars = sorted(premiums.items(), key=lambda bar: bar[1])
    columns = min(3, math.ceil(len(bars) / _ROWS_IN_A_COLUMN))
    return _render(
        "premiums.svg.jinja",
        bars=bars,
        rows=math.ceil(len(bars) / columns),
        columns=columns,
        reference=reference,
    )


def _fairness(rows: Sequence[Spread]) -> str | None:
    if not rows:
        return None
    costs = [cost for row in rows for cost in row.relative.values()]
    unit = _steps(max(max(costs) - min(costs), 0.01))[1]
    first, last = math.floor(min(costs) / unit - 0.01), math.ceil(max(costs) / unit + 0.01)

    def x(cost: float) -> float:
        return round(360 + 350 * (cost / unit - first) / (last - first), 1)

    drawn = [
        {
            "label": row.label,
            "text": shortened(row.text, 55),
            "dots": [(shortened(lang, 12), x(cost)) for lang, cost in row.relative.items()],
            "gini": f"{row.gini:.3f}",
            "colour": _COLOURS[number % len(_COLOURS)],
        }
        for number, row in enumerate(rows)
    ]
    across = [(x(step * unit), f"{step * unit:g}") for step in range(first, last + 1)]
    return _render("fairness.svg.jinja", rows=drawn, across=across)


def _label(entry: Entry) -> str:
    name = entry.name
    words = name.lang, name.type, name.transition, name.scaling == "scaled" and "scaled"
    return " ".join(str(word) for word in words if word)


def _steps(highest: float) -> list[float]:
    """Round values from zero to just above `highest`."""
    unit = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 6 >= highest)
    return [step * i for i in range(math.ceil(highest / step) + 1)]


def _render(template: str, **values: object) -> str:
    return _SVG.get_template(template).render(**values)
