"""Results as rows of plain text, for a terminal, Markdown and a page alike."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from montok.evaluation.results import Comparison, Result

LOSES_TEXT, UNSPACED = "†", "‡"
_NOTHING = "-"

_Column = tuple[str, Callable[[Result], str]]


@dataclass(frozen=True)
class ResultTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int = 1
    """How many columns of names come before the figures."""


def percent(share: float | None) -> str:
    """Never rounded to all or nothing, since one lost document matters."""
    if share is None:
        return _NOTHING
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def figure(value: float | None, decimals: int = 0) -> str:
    return _NOTHING if value is None else f"{value:,.{decimals}f}"


def tokens(result: Result) -> str:
    return figure(result.tokens) + _marks(result)


def fertility(result: Result) -> str:
    return figure(result.fertility, 2) + _marks(result, by_words=True)


def words_in_context(result: Result) -> str:
    return figure(result.words_in_context) + _marks(result, by_words=True)


def premium(result: Result) -> str:
    return _with_interval(result.premium) + _marks(result)


def _marks(result: Result, by_words: bool = False) -> str:
    return LOSES_TEXT * result.loses_text + UNSPACED * (by_words and result.unspaced_script)


def _with_interval(comparison: Comparison | None) -> str:
    if comparison is None:
        return _NOTHING
    interval = " [{:.3f}, {:.3f}]".format(*comparison.interval) if comparison.interval else ""
    return f"{comparison.ratio:.3f}{interval}"


def _scripts(result: Result) -> str:
    largest = list(result.tokens_by_script.items())[:3]
    return ", ".join(f"{script} {percent(count / result.tokens)}" for script, count in largest)


_COST: Sequence[_Column] = (
    ("Tokens", tokens),
    ("Fertility", fertility),
    ("Chars/token", lambda r: figure(r.chars_per_token, 2)),
    ("Bytes/token", lambda r: figure(r.bytes_per_token, 2)),
    ("Words/window", words_in_context),
    ("KB/window", lambda r: figure(r.kb_in_context, 1)),
    ("Over the first [95%]", lambda r: _with_interval(r.comparison)),
)
_HEALTH: Sequence[_Column] = (
    ("Round trip", lambda r: percent(r.round_trip_rate)),
    ("Unknown", lambda r: percent(r.unknown_rate)),
    ("Fallback", lambda r: percent(r.byte_fallback_rate)),
    ("Split", lambda r: percent(r.split_character_rate)),
    ("Used", lambda r: figure(r.unique_tokens_used)),
    ("Coverage", lambda r: percent(r.vocab_coverage)),
    ("Rényi", lambda r: figure(r.renyi_efficiency, 3)),
    ("Tokens by script", _scripts),
)


def grouped(results: Iterable[Result], key: Callable[[Result], str]) -> dict[str, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return dict(groups)


def score_tables(results: Sequence[Result]) -> list[ResultTable]:
    """What the text costs, and what becomes of it."""
    first = results[0]
    title = f"{first.corpus}: {first.documents:,} documents, {first.words:,} words"
    names: list[_Column] = [("Tokenizer", lambda result: result.tokenizer)]
    if any(result.corpus != first.corpus for result in results):
        title, names = "", [("Corpus", lambda result: result.corpus), *names]
    cost = _COST if any(result.comparison for result in results) else _COST[:-1]

    def table(title: str, columns: Sequence[_Column]) -> ResultTable:
        rows = [[cell(result) for _, cell in columns] for result in results]
        return ResultTable(title, [name for name, _ in columns], rows, len(names))

    return [table(title, [*names, *cost]), table("", [*names, *_HEALTH])]


def by_premium(results: Iterable[Result]) -> list[list[Result]]:
    """Each group's results, from the cheapest language to the costliest."""
    groups = grouped((result for result in results if result.premium), lambda r: r.family)
    return [sorted(group, key=lambda result: result.tokens) for group in groups.values()]


def tables(results: Sequence[Result]) -> Iterator[ResultTable]:
    by_corpus = list(grouped(results, lambda result: result.corpus).values())
    # Corpora with one result each are what is being compared, so they share their tables.
    for compared in by_corpus if len(results) > len(by_corpus) else [results]:
        yield from score_tables(compared)
    for group in by_premium(results):
        title = f"{group[0].family}: premiums, with Gini {figure(group[0].premium_gini, 3)}"
        rows = [[r.lang or r.corpus, tokens(r), premium(r)] for r in group]
        yield ResultTable(title, ["Language", "Tokens", "Premium [95%]"], rows)


def marks(results: Sequence[Result]) -> Iterator[str]:
    if any(result.loses_text for result in results):
        yield (
            f"{LOSES_TEXT} Loses text: some documents do not come back as they were, so this "
            "score flatters it. `montok doctor` says why."
        )
    if any(result.unspaced_script for result in results):
        yield f"{UNSPACED} This script has no spaces between words. Compare tokens, not fertility."


def notes(results: Sequence[Result]) -> Iterator[str]:
    """What the marks and the columns mean."""
    yield from marks(results)
    first = " Over the first: tokens over those of the first tokenizer."
    yield f"Fertility: tokens a word.{first * any(result.comparison for result in results)}"
    yield (
        "Round trip is a share of documents, Unknown and Fallback (bytes) of tokens, and Split "
        "(across tokens) of characters."
    )
    signature = results[0].signature
    yield (
        f"A window is {results[0].context:,} tokens. Rényi efficiency has alpha "
        f"{signature.renyi_alpha}, over {signature.renyi_denominator}. "
        f'"{_NOTHING}" cannot be measured.'
    )


def signatures(results: Sequence[Result]) -> Iterator[str]:
    for corpus, (first, *_) in grouped(results, lambda result: result.corpus).items():
        yield f"{corpus}: {first.signature}"
