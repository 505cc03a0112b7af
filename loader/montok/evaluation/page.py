"""A report as one HTML page, with no script and nothing to fetch."""

import math
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from montok.evaluation import tables
from montok.evaluation.results import EvaluationReport, Result
from montok.runtime.files import created_on_trial, write_together
from montok_manifests.errors import InputError, one_line
from montok_manifests.languages import language_name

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


def render_page(report: EvaluationReport) -> str:
    environment = Environment(
        loader=PackageLoader("montok.evaluation"),
        undefined=StrictUndefined,
        autoescape=True,
        finalize=lambda value: one_line(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=tables.figure, percent=tables.percent, marked_up=_marked_up)
    results = report.results
    by_corpus = tables.grouped(results, lambda result: result.corpus)
    highest = max(result.premium.ratio if result.premium else 0 for result in results)
    return environment.get_template("report.html.jinja").render(
        sections=[_section(on_corpus, report) for on_corpus in by_corpus.values()],
        premiums=[(of[0], _premium_bars(of, highest)) for of in tables.by_premium(results)],
        notes=list(tables.notes(results)),
        size=(WIDTH, HEIGHT),
    )


def write_page(report: EvaluationReport, path: str | Path) -> Path:
    file = page_path(path)
    write_together(file.parent, {file.name: render_page(report).encode()}, flag="--html")
    return file


def page_path(path: str | Path) -> Path:
    """Only a page is ever replaced: a slip must not cost a corpus or a tokenizer."""
    file = Path(os.path.expanduser(path))
    if file.suffix.lower() not in (".html", ".htm") or os.path.isdir(file):
        raise InputError(f"{str(path)!r} cannot be the page. Give a file name that ends in .html.")
    try:  # Now, and not after a long run.
        with created_on_trial(file.parent), tempfile.TemporaryDirectory(dir=file.parent) as trial:
            Path(trial, file.name).touch()
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}. Choose another --html.") from None
    return file


def _section(results: Sequence[Result], report: EvaluationReport) -> dict[str, Any]:
    first = results[0]
    fertility = [(r.tokenizer, r.fertility, tables.fertility(r)) for r in results]
    windows = [(r.tokenizer, r.words_in_context, tables.words_in_context(r)) for r in results]
    return {
        "first": first,
        "title": language_name(first.lang) if first.lang else first.corpus,
        "count": len(results),
        "fertility": _bars(fertility),
        "windows": _bars(windows),
        "marks": list(tables.marks(results)),
        "plot": size_plot(results),
        "tables": tables.score_tables(results),
        "details": [one for one in report.details if one.diagnosis.corpus == first.corpus],
    }


def _premium_bars(results: Sequence[Result], highest: float) -> list[Bar]:
    rows = [
        (language_name(r.lang) if r.lang else r.corpus, r.premium.ratio, tables.premium(r))
        for r in results
        if r.premium
    ]
    return _bars(rows, highest, one_colour=True)


def _marked_up(text: str) -> Markup:
    """Commands become code, and a quotation keeps its direction of writing to itself."""
    parts = re.split(r"""(`montok [^`]*`|(?<= )'(?:[^'\\]|\\.)*'|(?<= )"[^"]*")""", one_line(text))
    for i in range(1, len(parts), 2):
        tag = "<code>{}</code>" if parts[i].startswith("`") else "<bdi>{}</bdi>"
        parts[i] = Markup(tag).format(parts[i].strip("`"))
    return Markup().join(parts)


def _bars(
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
