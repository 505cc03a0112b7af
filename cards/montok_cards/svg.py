"""Charts as plain SVG text. They need no plotting library, and equal data give equal bytes."""

import html
import math
from collections.abc import Sequence
from typing import NamedTuple

from montok_cards.markdown import environment, shortened
from montok_manifests.errors import one_line

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777")
"""Based on Okabe and Ito's palette, whose colours stay distinct for colour-blind readers."""

_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 780, 56, 316
_TEMPLATES = environment(lambda value: html.escape(one_line(str(value))))


class Series(NamedTuple):
    """One line of a chart. A series of one point is drawn as a dot."""

    label: str
    """The name in the legend. A series with an empty label is left out of the legend."""
    points: Sequence[tuple[float, float]]
    colour: str | None = None
    """Any CSS colour. By default, the series take `COLOURS` in turn."""
    dashed: bool = False
    dots: Sequence[tuple[float, float]] = ()
    """Points to mark, such as the measured ones or the best one."""


class Axis(NamedTuple):
    """Maps values to the share of an axis's length, and knows where its ticks go."""

    low: float
    high: float
    ticks: Sequence[float]
    log: bool = False

    def share(self, value: float) -> float:
        if self.log:
            return math.log(max(value, self.low) / self.low, self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def pixel(self, value: float, start: int, end: int) -> float:
        """Where the value lies, if the axis runs from the coordinate `start` to `end`."""
        return round(start + self.share(value) * (end - start), 1)

    def labels(self, start: int, end: int) -> list[tuple[float, str]]:
        return [(self.pixel(tick, start, end), tick_label(tick)) for tick in self.ticks]


def linear_axis(values: Sequence[float]) -> Axis:
    """Return an axis that covers `values`, from one round number to another."""
    low = min(values)
    span = max(max(values) - low, 0.01)
    unit = 10.0 ** math.floor(math.log10(span / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 6 >= span)
    ticks = [step * i for i in range(math.floor(low / step), math.ceil((low + span) / step) + 1)]
    return Axis(ticks[0], ticks[-1], ticks)


def log_axis(values: Sequence[float]) -> Axis:
    """Return a logarithmic axis that covers the positive `values`, with a tenth to spare."""
    positive = [value for value in values if value > 0] or [1]
    low, high = min(positive) / 1.1, max(positive) * 1.1
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    ticks: Sequence[float] = [step * 10.0**power for power in powers for step in (1, 2, 5)]
    if sum(low <= tick <= high for tick in ticks) < 3:
        ticks = linear_axis([low, high]).ticks
    ticks = [tick for tick in ticks if low <= tick <= high]
    return Axis(low, high, ticks[:: len(ticks) // 10 + 1], log=True)


def tick_label(value: float) -> str:
    """Write a number short enough for a chart's margin: 0.5, 300, 20k, 1.5M."""
    thousands = min((len(str(int(abs(value)))) - 1) // 3, 4)
    return f"{value / 1000**thousands:g}{('', 'k', 'M', 'G', 'T')[thousands]}"


def line_chart(
    title: str,
    series: Sequence[Series],
    x_label: str,
    *,
    subtitle: str = "",
    log_x: bool = False,
    log_y: bool = False,
    from_zero: bool = False,
    in_page: bool = False,
) -> str:
    """Draw the series, with a legend below them. The title should say what the y axis shows.

    `from_zero` starts a linear y axis at zero. With `in_page`, the chart has no background and
    takes its text colour from the HTML page around it. All text is escaped.
    """
    xs, ys = zip(*(point for each in series for point in (*each.points, *each.dots)), strict=True)
    across = log_axis(xs) if log_x else linear_axis(xs)
    up = log_axis(ys) if log_y else linear_axis([*ys, 0] if from_zero else ys)

    def pixels(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
        return [(across.pixel(x, _LEFT, _RIGHT), up.pixel(y, _BOTTOM, _TOP)) for x, y in points]

    drawn = [
        Series(
            shortened(each.label, 100),
            pixels(each.points),
            each.colour or COLOURS[number % len(COLOURS)],
            each.dashed,
            pixels(each.dots if each.points[1:] else each.points),
        )
        for number, each in enumerate(series)
    ]
    legend = [each for each in drawn if each.label]
    # A character of the legend takes about 7 pixels, and the key before a label takes 45.
    widest = 45 + 7 * max((len(each.label) for each in legend), default=0)
    return render_svg(
        "line-chart.svg.jinja",
        title=title,
        subtitle=subtitle,
        x_label=x_label,
        series=drawn,
        legend=legend,
        columns=max((_RIGHT - _LEFT) // widest, 1),
        column_width=widest,
        across=across.labels(_LEFT, _RIGHT),
        up=up.labels(_BOTTOM, _TOP),
        frame=(_LEFT, _RIGHT, _TOP, _BOTTOM),
        in_page=in_page,
    )


def render_svg(template: str, **values: object) -> str:
    """Fill in one of this package's SVG templates, escaping every value."""
    return _TEMPLATES.get_template(template).render(**values)
