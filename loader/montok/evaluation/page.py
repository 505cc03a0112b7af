"""A report as one HTML page, with no script and nothing to fetch."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from montok.evaluation import charts, tables
from montok.evaluation.results import Report, Result
from montok.runtime.files import created_on_trial, write_together
from montok_manifests.errors import InputError, MontokError, one_line
from montok_manifests.languages import language_name


def render_page(report: Report) -> str:
    environment = Environment(
        loader=PackageLoader("montok.evaluation"),
        undefined=StrictUndefined,
        autoescape=True,
        finalize=lambda value: one_line(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=tables.figure, percent=tables.percent, prose=_prose)
    results = report.results
    by_corpus = tables.grouped(results, lambda result: result.corpus)
    highest = max(result.premium.ratio if result.premium else 0 for result in results)
    return environment.get_template("report.html.jinja").render(
        sections=[_section(on_corpus, report) for on_corpus in by_corpus.values()],
        premiums=[(of[0], _premium_bars(of, highest)) for of in tables.by_premium(results)],
        notes=list(tables.notes(results)),
        size=(charts.WIDTH, charts.HEIGHT),
    )


def write_page(report: Report, path: str | Path) -> Path:
    file = page_path(path)
    files = {file.name: render_page(report).encode()}
    try:
        write_together(file.parent, files)
    except MontokError as error:
        raise MontokError(str(error).replace("another --out", "another --html")) from None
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


def _section(results: Sequence[Result], report: Report) -> dict[str, Any]:
    first = results[0]
    fertility = [(r.tokenizer, r.fertility, tables.fertility(r)) for r in results]
    windows = [(r.tokenizer, r.words_in_context, tables.words_in_context(r)) for r in results]
    return {
        "first": first,
        "title": language_name(first.lang) if first.lang else first.corpus,
        "count": len(results),
        "fertility": charts.bars(fertility),
        "windows": charts.bars(windows),
        "marks": list(tables.marks(results)),
        "plot": charts.size_plot(results),
        "tables": tables.score_tables(results),
        "details": [one for one in report.details if one.diagnosis.corpus == first.corpus],
    }


def _premium_bars(results: Sequence[Result], highest: float) -> list[charts.Bar]:
    rows = [
        (language_name(r.lang) if r.lang else r.corpus, r.premium.ratio, tables.premium(r))
        for r in results
        if r.premium
    ]
    return charts.bars(rows, highest, one_colour=True)


def _prose(text: str) -> Markup:
    """Commands become code, and a quotation keeps its direction of writing to itself."""
    parts = re.split(r"""(`montok [^`]*`|(?<= )'(?:[^'\\]|\\.)*'|(?<= )"[^"]*")""", one_line(text))
    for i in range(1, len(parts), 2):
        tag = "<code>{}</code>" if parts[i].startswith("`") else "<bdi>{}</bdi>"
        parts[i] = Markup(tag).format(parts[i].strip("`"))
    return Markup().join(parts)
