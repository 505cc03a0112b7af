"""The top of the page, for parallel text: each tokenizer's spread, and the matrix of languages."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from montok.evaluation import tables
from montok.evaluation.results import Result
from montok.evaluation.summaries import GroupSummary, grouped
from montok_manifests.languages import language_name


class MatrixCell(NamedTuple):
    tokens: str
    premium: str
    interval: str
    place: float
    """On the page's one scale of tokens, in percent."""


class MatrixRow(NamedTuple):
    name: str
    code: str
    byte_premium: str
    cells: Sequence[MatrixCell | None]
    ranks: Sequence[int]
    """Its place when sorted by each column, from the costliest."""


class Overview:
    def __init__(self, name: str, summaries: Sequence[GroupSummary]) -> None:
        self.name, self.summaries = name, summaries
        self.table = tables.summary_table(name, summaries)
        self._results = [result for summary in summaries for result in summary.results]
        counts = [max(result.tokens_with_fallback, 1) for result in self._results]
        self.lowest, self.highest = min(counts), max(counts)

    def place(self, tokens: float) -> float:
        """On a log scale, in percent."""
        span = math.log(self.highest / self.lowest) or 1
        return round(100 * math.log(max(tokens, 1) / self.lowest) / span, 1)

    def rows(self) -> list[MatrixRow]:
        by_text = grouped(self._results, lambda result: result.corpus)
        texts = sorted(by_text, key=lambda text: name_of(by_text[text][0]))
        columns = [{result.corpus: result for result in each.results} for each in self.summaries]
        values: list[Mapping[str, float]] = [
            {text: own[0].byte_premium or 0 for text, own in by_text.items()},
            *({text: r.tokens_with_fallback for text, r in column.items()} for column in columns),
        ]
        orders = [texts, *(_costliest_first(texts, column) for column in values)]
        return [
            MatrixRow(
                name_of(first := by_text[text][0]),
                first.lang or "",
                tables.figure(first.byte_premium, 2),
                [self._cell(column[text]) if text in column else None for column in columns],
                [order.index(text) + 1 for order in orders],
            )
            for text in texts
        ]

    def _cell(self, result: Result) -> MatrixCell:
        ratio = tables.short_premium(result)
        place = self.place(result.tokens_with_fallback)
        return MatrixCell(tables.tokens_with_fallback(result), ratio, tables.premium(result), place)


def name_of(result: Result) -> str:
    return language_name(result.lang) if result.lang else result.corpus


def _costliest_first(texts: Sequence[str], values: Mapping[str, float]) -> list[str]:
    return sorted(texts, key=lambda text: -values.get(text, 0))
