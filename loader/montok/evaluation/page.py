"""A report as one HTML page, with no script and nothing to fetch."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path, PurePath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from montok.evaluation import tables
from montok.evaluation.outputs import output_path
from montok.evaluation.overview import Overview, name_of
from montok.evaluation.results import EvaluationReport, Result
from montok.evaluation.summaries import grouped, summaries_of
from montok.formats.transformers_folder import MAIN_FILES
from montok.runtime.files import write_together
from montok_manifests.errors import one_line

WIDTH, HEIGHT = 640, 240
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 620, 12, 204
_PALETTE = (
    *("#3b76c4", "#e08a1e", "#2f9e77", "#b65fb0", "#d1463b"),
    *("#4fc3dc", "#8c5a3c", "#a9b81e", "#f29bc1", "#808a99"),
)


@dataclass(frozen=True)
class Bar:
    label: str
    text: str
    percent: float
    """Of the full width."""
    colour: str


@dataclass(frozen=True)
class Line:
    label: str
    points: list[tuple[float, float]]
    """The last is the tokenizer as it is."""
    group: str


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
    environment.filters.update(breakable=_breakable, name_of=name_of)
    report = _without_folders(report)
    results, colours = report.results, _colours(report.results)
    by_corpus = grouped(results, lambda result: result.corpus)
    sections = [_section(on_corpus, report, colours) for on_corpus in by_corpus.values()]
    return environment.get_template("report.html.jinja").render(
        overviews=[Overview(*item) for item in summaries_of(results).items()],
        overview_notes=list(tables.summary_notes(results)),
        probes=grouped(report.probes, lambda probe: probe.word),
        sections=sections,
        notes=list(tables.notes(results)),
        colours=colours,
        ticks=_ticks,
        size=(WIDTH, HEIGHT),
    )


def write_page(report: EvaluationReport, path: str | Path) -> Path:
    file = page_path(path)
    write_together(file.parent, {file.name: render_page(report).encode()}, flag="--html")
    return file


def page_path(path: str | Path) -> Path:
    return output_path(path, ".html", ".htm")


def _section(
    results: Sequence[Result], report: EvaluationReport, colours: Mapping[str, str]
) -> dict[str, Any]:
    first, results = results[0], tables.each_once(results)

    def bars(value: Callable[[Result], float | None], text: Callable[[Result], str]) -> list[Bar]:
        longest = max(value(result) or 0 for result in results) or 1
        return [
            Bar(r.tokenizer, text(r), round(100 * (value(r) or 0) / longest, 2), colours[r.family])
            for r in results
        ]

    details = (one for one in report.details if one.diagnosis.corpus == first.corpus)
    return {
        "first": first,
        "title": name_of(first),
        "count": len(results),
        "fertility": bars(lambda result: result.fertility, tables.fertility),
        "windows": bars(lambda result: result.words_in_context, tables.words_in_context),
        "marks": list(tables.marks(results)),
        "plot": size_plot(results),
        "tables": tables.score_tables(results),
        "details": list({one.diagnosis.tokenizer: one for one in details}.values()),
    }


def _colours(results: Sequence[Result]) -> dict[str, str]:
    """One for each group, all through the page. After the palette, by the golden angle."""
    further = (f"oklch(0.62 0.13 {number * 137.508 % 360:.1f})" for number in count())
    groups = dict.fromkeys(result.family for result in results)
    return dict(zip(groups, chain(_PALETTE, further), strict=False))


def _without_folders(report: EvaluationReport) -> EvaluationReport:
    """A page is shared, so a path from the root keeps only as much as tells it from the others."""
    labels = {
        text for r in report.results for text in (r.tokenizer, r.family, r.corpus, r.parallel)
    }
    paths = {
        label: PurePath(label).parts for label in labels if label and PurePath(label).is_absolute()
    }

    def short(label: str, parts: tuple[str, ...]) -> str:
        others = [PurePath(other).parts for other in labels if other and other != label]
        lengths = range(1 + (parts[-1] in MAIN_FILES), len(parts))
        apart = (n for n in lengths if all(other[-n:] != parts[-n:] for other in others))
        return "/".join(parts[-next(apart, len(parts) - 1) :])

    names = {label: short(label, parts) for label, parts in paths.items()}

    def renamed(record: Any, *keys: str) -> Any:
        values = {key: getattr(record, key) for key in keys if record}
        return record and replace(record, **{k: names.get(v, v) for k, v in values.items()})

    results = (
        replace(result, premium=renamed(result.premium, "against")) for result in report.results
    )
    return EvaluationReport(
        tuple(renamed(r, "tokenizer", "family", "corpus", "parallel") for r in results),
        tuple(
            replace(d, diagnosis=renamed(d.diagnosis, "tokenizer", "corpus"))
            for d in report.details
        ),
        tuple(renamed(probe, "tokenizer") for probe in report.probes),
    )


def _breakable(name: str) -> Markup:
    """A long name may wrap after each of its parts."""
    return Markup("<wbr>").join(re.split(r"(?<=[_/:])", one_line(name)))


def _ticks(overview: Overview) -> list[tuple[float, str]]:
    ticks = _round_ticks(overview.lowest, overview.highest) or [overview.lowest, overview.highest]
    return [(overview.place(tick), _short(tick)) for tick in ticks[:: len(ticks) // 7 + 1]]


def _marked_up(text: str) -> Markup:
    """Commands become code, and a quotation keeps its direction of writing to itself."""
    parts = re.split(r"""(`montok [^`]*`|(?<= )'(?:[^'\\]|\\.)*'|(?<= )"[^"]*")""", one_line(text))
    for i in range(1, len(parts), 2):
        tag = "<code>{}</code>" if parts[i].startswith("`") else "<bdi>{}</bdi>"
        parts[i] = Markup(tag).format(parts[i].strip("`"))
    return Markup().join(parts)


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
        Line(
            results[number].tokenizer,
            [(x(size), y(tokens)) for size, tokens in curve],
            results[number].family,
        )
        for number, curve in curves.items()
    ]
    return Plot(lines, x_ticks, y_ticks)


def _log_axis(
    values: Sequence[int], start: int, end: int
) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    low, high = max(min(values), 1) / 1.1, max(values) * 1.1

    def place(value: float) -> float:
        return round(start + (end - start) * math.log(max(value, low) / low, high / low), 1)

    return place, [(place(tick), _short(tick)) for tick in _round_ticks(low, high)]


def _round_ticks(low: float, high: float) -> list[int]:
    ticks = list(_round_numbers(low, high, (1, 2, 5)))
    if len(ticks) < 3:
        return list(_round_numbers(low, high, (1, 1.2, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 9)))
    return ticks


def _short(number: int) -> str:
    """Short enough for the margin, whatever the size of the corpus."""
    thousands = (len(str(number)) - 1) // 3
    return f"{number / 1000**thousands:g}{('', 'k', 'M', 'G', 'T')[thousands]}"


def _round_numbers(low: float, high: float, steps: Sequence[float]) -> Iterator[int]:
    powers = range(len(str(int(high))))
    numbers = dict.fromkeys(round(step * 10**power) for power in powers for step in steps)
    return (number for number in numbers if low <= number <= high)
