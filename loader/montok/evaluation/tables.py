"""Results as rows of plain text, for a terminal, Markdown and a page alike."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from statistics import fmean
from typing import NamedTuple

from montok.evaluation.results import Comparison, Diagnosis, Result
from montok_cards.markdown import group

LOSES_TEXT, UNSPACED = "†", "‡"
MOST_LANGUAGES_IN_DETAIL = 4
_NOTHING = "-"

_Columns = dict[str, Callable[[Result], str]]
"""Each heading, with the function that writes its cell for a result."""


class ResultTable(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int = 1
    """How many columns of names come before the figures."""


class GroupSummary:
    """A tokenizer, or a group of a suite, across the languages of one parallel text."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.results = sorted(results, key=lambda result: result.tokens_with_fallback)
        self.name, self.worst = results[0].family, self.results[-1]
        self.mean = fmean(result.tokens_with_fallback for result in results)


def summaries_of(results: Sequence[Result]) -> list[list[GroupSummary]]:
    """For each parallel text, a summary of each group that has premiums."""
    by_text = group((r for r in results if r.premium), lambda result: result.parallel)
    return [list(map(GroupSummary, group(own, lambda result: result.family))) for own in by_text]


def percent(share: float | None) -> str:
    """Format a share without rounding it to 0% or 100%, since one lost document matters."""
    if share is None:
        return _NOTHING
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def figure(value: float | None, decimals: int = 0) -> str:
    return _NOTHING if value is None else f"{value:,.{decimals}f}"


def amount(text: Result | Diagnosis) -> str:
    """The length of a text. Words mean little in a script without spaces."""
    return f"{text.characters:,} characters" if text.unspaced_script else f"{text.words:,} words"


def tokens_with_fallback(result: Result) -> str:
    return figure(result.tokens_with_fallback) + _marks(result)


def premium(result: Result) -> str:
    return _with_interval(result.premium) + _marks(result)


def short_premium(result: Result) -> str:
    return figure(result.premium.ratio if result.premium else None, 2)


def _marks(result: Result, by_words: bool = False) -> str:
    return LOSES_TEXT * result.loses_text + UNSPACED * (by_words and result.unspaced_script)


def _with_interval(comparison: Comparison | None) -> str:
    return figure(comparison.ratio, 3) + _interval(comparison.interval) if comparison else _NOTHING


def _interval(ends: tuple[float, float] | None) -> str:
    return f" [{ends[0]:.3f}, {ends[1]:.3f}]" if ends else ""


def _scripts(result: Result) -> str:
    largest = list(result.tokens_by_script.items())[:3]
    return ", ".join(f"{script} {percent(count / result.tokens)}" for script, count in largest)


COST_COLUMNS: _Columns = {
    "Tokens": lambda r: figure(r.tokens) + _marks(r),
    "Fertility": lambda r: figure(r.fertility, 2) + _marks(r, by_words=True),
    "Chars/token": lambda r: figure(r.chars_per_token, 2),
    "Bytes/token": lambda r: figure(r.bytes_per_token, 2),
    "Words/window": lambda r: figure(r.words_in_context) + _marks(r, by_words=True),
    "KB/window": lambda r: figure(r.kb_in_context, 1),
}
_HEALTH_COLUMNS: _Columns = {
    "Round trip": lambda r: percent(r.round_trip_rate),
    "Unknown": lambda r: percent(r.unknown_rate),
    "Fallback": lambda r: percent(r.byte_fallback_rate),
    "Split": lambda r: percent(r.split_character_rate),
    "Vocabulary": lambda r: figure(r.vocab_size),
    "Used": lambda r: figure(r.unique_tokens_used),
    "Coverage": lambda r: percent(r.vocab_coverage),
    "Rényi": lambda r: figure(r.renyi_efficiency, 3),
    "Tokens by script": _scripts,
}


def each_once(results: Sequence[Result]) -> list[Result]:
    """Drop repeats: a suite's tokenizer has a result for each group that it is in."""
    return [first for first, *_ in group(results, lambda r: (r.tokenizer, r.corpus))]


def score_tables(results: Sequence[Result]) -> list[ResultTable]:
    """Two tables: what the text costs, and how faithfully it is encoded."""
    first, results = results[0], each_once(results)
    title = f"{first.corpus}: {first.documents:,} documents, {amount(first)}"
    names: _Columns = {"Tokenizer": lambda result: result.tokenizer}
    if any(result.corpus != first.corpus for result in results):
        title, names = "", {"Corpus": lambda result: result.corpus, **names}
    cost = dict(COST_COLUMNS)
    if any(result.comparison for result in results):
        cost["Ratio to first [95%]"] = lambda result: _with_interval(result.comparison)
    if any(result.unspaced_script for result in results):  # Figures about words then come last.
        cost |= {heading: cost.pop(heading) for heading in ("Fertility", "Words/window")}

    def table(title: str, columns: _Columns) -> ResultTable:
        rows = [[cell(result) for cell in columns.values()] for result in results]
        return ResultTable(title, list(columns), rows, len(names))

    return [table(title, names | cost), table("", names | _HEALTH_COLUMNS)]


def summary_table(summaries: Sequence[GroupSummary]) -> ResultTable:
    """A row for each tokenizer or group, across all the languages of one parallel text."""
    worst = [summary.worst for summary in summaries]
    references = " or ".join(dict.fromkeys(r.premium.against for r in worst if r.premium))
    text, documents = worst[0].parallel, worst[0].documents
    title = f"{text}: tokens for {documents:,} documents, with premiums over {references}"
    rows = list(map(_summary_row, summaries))
    return ResultTable(title, list(rows[0]), [list(row.values()) for row in rows])


def _summary_row(summary: GroupSummary) -> dict[str, str]:
    results, worst = summary.results, summary.worst
    sizes, interval = [result.vocab_size for result in results], worst.premium_gini_interval
    unknown = sum((result.unknown_rate or 0) * result.tokens for result in results)
    tokens = sum(result.tokens for result in results)
    return {
        "Tokenizer": summary.name,
        "Vocabulary": "-".join(map(figure, sorted({min(sizes), max(sizes)}))),
        "Languages": figure(len(results)),
        "Mean": figure(summary.mean) + LOSES_TEXT * any(r.loses_text for r in results),
        "Worst": f"{worst.lang or worst.corpus} {tokens_with_fallback(worst)}",
        "Gini [95%]": figure(worst.premium_gini, 3) + _interval(interval),
        "Top premium": short_premium(worst),
        "Unknown": percent(None if worst.unknown_rate is None else unknown / tokens),
    }


def in_detail(results: Sequence[Result], full: bool) -> list[Result]:
    """The results that get rows of their own. Many languages get only a summary, unless `full`."""
    summed_up = {result.corpus for result in results if result.premium}
    if full or len(summed_up) <= MOST_LANGUAGES_IN_DETAIL:
        return list(results)
    return [result for result in results if result.corpus not in summed_up]


def tables(results: Sequence[Result], full: bool = False) -> Iterator[ResultTable]:
    """All the tables of `eval`: summaries across languages, then scores, then premiums."""
    yield from map(summary_table, summaries_of(results))
    if not (detailed := in_detail(results, full)):
        return
    by_corpus = group(detailed, lambda result: result.corpus)
    # Corpora with one result each are what is being compared, so they share their tables.
    for compared in by_corpus if len(detailed) > len(by_corpus) else [detailed]:
        yield from score_tables(compared)
    for summary in chain(*summaries_of(detailed)):
        title = f"{summary.name}: premiums, with Gini {figure(summary.worst.premium_gini, 3)}"
        rows = [
            [r.lang or r.corpus, tokens_with_fallback(r), premium(r), figure(r.byte_premium, 3)]
            for r in summary.results
        ]
        yield ResultTable(title, ["Language", "Tokens", "Premium [95%]", "Byte premium"], rows)


def footnotes(results: Sequence[Result], full: bool = False) -> Iterator[str]:
    """The lines that follow the `tables`."""
    yield from summary_notes(results)
    if detailed := in_detail(results, full):
        yield from notes(detailed)
        yield from dict.fromkeys(f"{result.corpus}: {result.signature}" for result in detailed)
    if len(detailed) < len(results):
        yield "For each language's scores, add --html FILE, --csv FILE or --full."


def summary_notes(results: Sequence[Result]) -> Iterator[str]:
    if not (compared := [result for result in results if result.premium]):
        return
    yield (
        "A premium is a language's tokens divided by the reference's. Gini measures how unequal "
        "the languages are, and is 0 if all take the same number of tokens."
    )
    if any(result.loses_text for result in compared):
        yield (
            f"{LOSES_TEXT} Loses text. Across languages, a character that is unknown or dropped "
            "counts as a token for each of its bytes."
        )


def marks(results: Sequence[Result]) -> Iterator[str]:
    """What the marks beside these results' figures mean."""
    if any(result.loses_text for result in results):
        yield (
            f"{LOSES_TEXT} Loses text: some documents change in a round trip, which flatters "
            "this score. Ratios count a token for each lost byte. `montok doctor` finds the cause."
        )
    if any(result.unspaced_script for result in results):
        yield f"{UNSPACED} This script has no spaces between words. Compare tokens, not fertility."


def notes(results: Sequence[Result]) -> Iterator[str]:
    """What the marks and the columns mean."""
    yield from marks(results)
    first = " Ratio to first: tokens divided by those of the first tokenizer."
    yield f"Fertility: tokens per word.{first * any(result.comparison for result in results)}"
    yield (
        "Round trip: documents that decode unchanged. Unknown, Fallback: tokens that are unknown, "
        "or fallback bytes. Split: characters that span several tokens."
    )
    signature = results[0].signature
    yield (
        f"A window is {results[0].context:,} tokens. Rényi is the entropy at alpha "
        f"{signature.renyi_alpha}, divided by {signature.renyi_denominator}. "
        f'"{_NOTHING}" means that a figure cannot be measured.'
    )
