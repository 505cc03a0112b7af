"""The geometry of a page's bars and curves."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from montok.evaluation.results import Result

WIDTH, HEIGHT = 640, 240
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 620, 12, 204


@dataclass(frozen=True)
class Bar:
    label: str
    text: str
    percent: float
    """Of the full width."""
    colour: int


@dataclass(frozen=True)
class Line:
    label: str
    points: list[tuple[float, float]]
    """The last is the tokenizer as it is."""
    colour: int


@dataclass(frozen=True)
class Plot:
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    frame: tuple[int, int, int, int] = (_LEFT, _RIGHT, _TOP, _BOTTOM)


def bars(
    rows: Sequence[tuple[str, float | None, str]], full: float = 0, one_colour: bool = False
) -> list[Bar]:
    """From labels, values and the values as text. `full` lets several charts share a scale."""
    longest = full or max(value or 0 for _, value, _ in rows) or 1
    return [
        Bar(label, text, round(100 * (value or 0) / longest, 2), 0 if one_colour else number)
        for number, (label, value, text) in enumerate(rows)
    ]


def size_plot(results: Sequence[Result]) -> Plot | None:
    """Tokens against vocabulary size, both on log scales. Only a BPE has more than one point."""
    curves = {
        number: result.size_curve or [(result.vocab_size, result.tokens)]
        for number, result in enumerate(results)
        if result.tokens
    }
    if not curves:
        return None
    sizes, counts = zip(*(point for curve in curves.values() for point in curve), strict=True)
    x, x_ticks = _log_axis(sizes, _LEFT, _RIGHT)
    y, y_ticks = _log_axis(counts, _BOTTOM, _TOP)
    lines = [
        Line(results[number].tokenizer, [(x(size), y(count)) for size, count in curve], number)
        for number, curve in curves.items()
    ]
    return Plot(lines, x_ticks, y_ticks)


def _log_axis(
    values: Sequence[int], start: int, end: int
) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    low, high = max(min(values), 1) / 1.1, max(values) * 1.1

    def place(value: float) -> float:
        return round(start + (end - start) * math.log(max(value, low) / low, high / low), 1)

    ticks = list(_round_numbers(low, high, (1, 2, 5)))
    if len(ticks) < 3:
        ticks = list(_round_numbers(low, high, (1, 1.2, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 9)))
    return place, [(place(tick), _short(tick)) for tick in ticks]


def _short(number: int) -> str:
    """Short enough for the margin, whatever the size of the corpus."""
    thousands = (len(str(number)) - 1) // 3
    return f"{number / 1000**thousands:g}{('', 'k', 'M', 'G', 'T')[thousands]}"


def _round_numbers(low: float, high: float, steps: Sequence[float]) -> Iterator[int]:
    powers = range(len(str(int(high))))
    numbers = dict.fromkeys(round(step * 10**power) for power in powers for step in steps)
    return (number for number in numbers if low <= number <= high)
