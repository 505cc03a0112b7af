"""Write an evaluation or a vocabulary as one HTML page, which loads nothing else."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from itertools import chain, count
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from montok.evaluation import tables, vocabulary
from montok.evaluation.outputs import output_path, short_names, without_folders
from montok.evaluation.results import EvaluationReport, Result, VocabReport
from montok.runtime.files import write_together
from montok_cards import svg
from montok_cards.markdown import group, grouped
from montok_manifests.errors import one_line
from montok_manifests.languages import language_name


def write_page(report: EvaluationReport, path: str | Path) -> Path:
    """Write the page, and return its path. Findings and samples need `details` in the report."""
    report = without_folders(report)
    results, colours = report.results, _colours(report.results)
    by_corpus = group(results, lambda result: result.corpus)
    return write_template(
        "report.html.jinja",
        path,
        overviews=list(map(_overview, tables.summaries_of(results))),
        overview_notes=list(tables.summary_notes(results)),
        probes=grouped(report.probes, lambda probe: probe.word),
        sections=[_section(on_corpus, report, colours) for on_corpus in by_corpus],
        notes=list(tables.notes(results)),
        colours=colours,
    )


def write_vocabulary_page(report: VocabReport, path: str | Path) -> Path:
    names = short_names([report.tokenizer, corpus := report.corpus or ""])
    tokens = [(t.id, one_line(t.text), t.script, t.length, t.uses) for t in report.tokens]
    script = files("montok.evaluation").joinpath("templates/vocabulary.js").read_text("utf-8")
    return write_template(
        "vocabulary.html.jinja",
        path,
        report=replace(report, tokenizer=names[report.tokenizer], corpus=names[corpus] or None),
        rows=vocabulary,
        data={"tokens": tokens, "findings": report.findings},
        script=Markup(script),
        # The page's content security policy lets only the script with this hash run.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def page_path(path: str | Path) -> Path:
    return output_path(path, ".html", ".htm")


def write_template(template: str, path: str | Path, **values: object) -> Path:
    """Fill in an HTML template, escaping every value, and write it to `path`."""
    environment = Environment(
        loader=PackageLoader("montok.evaluation"),
        undefined=StrictUndefined,
        autoescape=True,
        finalize=lambda value: one_line(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters.update(figure=tables.figure, percent=tables.percent, marked_up=_marked_up)
    environment.filters.update(breakable=_breakable, name_of=_name_of, tick=svg.tick_label)
    page, file = environment.get_template(template).render(values, tables=tables), page_path(path)
    write_together(file.parent, {file.name: page.encode()}, flag="--html")
    return file


def _overview(summaries: Sequence[tables.GroupSummary]) -> dict[str, Any]:
    """The top of the page for a parallel text: a matrix of its languages by the tokenizers."""
    results = [result for summary in summaries for result in summary.results]
    texts = {result.corpus: result for result in sorted(results, key=_name_of)}
    columns = [{result.corpus: result for result in each.results} for each in summaries]
    # The page sorts without a script, so it needs the order of the rows under each heading.
    costs: list[Mapping[str, float]] = [
        {},
        {text: result.byte_premium or 0 for text, result in texts.items()},
        *({text: r.tokens_with_fallback for text, r in column.items()} for column in columns),
    ]
    return {
        "summaries": summaries,
        "table": tables.summary_table(summaries),
        "axis": svg.log_axis([result.tokens_with_fallback for result in results]),
        "texts": texts,
        "columns": columns,
        "orders": [sorted(texts, key=lambda text: -cost.get(text, 0)) for cost in costs],
    }


def _section(
    results: Sequence[Result], report: EvaluationReport, colours: Mapping[str, str]
) -> dict[str, Any]:
    """The part of the page for one corpus."""
    results = tables.each_once(results)
    details = (one for one in report.details if one.diagnosis.corpus == results[0].corpus)
    series = [
        svg.Series(r.tokenizer, r.size_curve or own, colours[r.family], dots=own)
        for r in results
        if r.tokens and (own := [(r.vocab_size, r.tokens)])
    ]
    chart = series and svg.line_chart(
        "Size curve: tokens for this text",
        series,
        "Vocabulary size",
        subtitle="A dot is a tokenizer as it is. A line shows a BPE cut to smaller sizes.",
        log_x=True,
        log_y=True,
        in_page=True,
    )
    return {
        "results": results,
        "chart": Markup(chart or ""),
        "details": list({one.diagnosis.tokenizer: one for one in details}.values()),
    }


def _colours(results: Sequence[Result]) -> dict[str, str]:
    """A colour for each group. Once the palette is used up, hues step by the golden angle."""
    further = (f"oklch(0.62 0.13 {number * 137.508 % 360:.1f})" for number in count())
    groups = dict.fromkeys(result.family for result in results)
    return dict(zip(groups, chain(svg.COLOURS, further), strict=False))


def _name_of(result: Result) -> str:
    return language_name(result.lang) if result.lang else result.corpus


def _breakable(name: str) -> Markup:
    """Let a long name wrap after each of its parts."""
    return Markup("<wbr>").join(re.split(r"(?<=[_/:])", one_line(name)))


def _marked_up(text: str) -> Markup:
    """Show commands as code, and isolate quotations, which may be written from right to left."""
    parts = re.split(r"""(`montok [^`]*`|(?<= )'(?:[^'\\]|\\.)*'|(?<= )"[^"]*")""", one_line(text))
    for i in range(1, len(parts), 2):
        tag = "<code>{}</code>" if parts[i].startswith("`") else "<bdi>{}</bdi>"
        parts[i] = Markup(tag).format(parts[i].strip("`"))
    return Markup().join(parts)
