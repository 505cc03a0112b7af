"""Write a recommendation as one HTML page."""

from collections.abc import Callable
from pathlib import Path

from markupsafe import Markup

from montok.evaluation.choice.reasons import footnote, table
from montok.evaluation.choice.results import Candidate, Recommendation
from montok.evaluation.choice.selection import MOST_RARE_SHARE
from montok.evaluation.page import write_template
from montok_cards.markdown import grouped
from montok_cards.svg import COLOURS, Series, line_chart


def write_page(result: Recommendation, path: str | Path) -> Path:
    families = grouped(result.candidates, lambda each: each.name.family)
    colours = {family: COLOURS[n % len(COLOURS)] for n, family in enumerate(families)}

    def chart(title: str, subtitle: str, figure: Callable[[Candidate], float]) -> Markup:
        """Draw one figure against the size, with a line for each family."""
        series = []
        for family, own in families.items():
            points = [(each.vocab, figure(each)) for each in own]
            series.append(Series(family.pattern("*"), points, colours[family], dots=points))
        ends = [(result.best_vocab, end(map(figure, result.candidates))) for end in (min, max)]
        series.append(Series(f"Best size: {result.best_vocab:,}", ends, "#777777", dashed=True))
        return Markup(
            line_chart(
                title, series, "Vocabulary size", subtitle=subtitle, log_x=True, in_page=True
            )
        )

    cost = chart(
        "Training operations for each byte of text",
        "A larger vocabulary needs fewer tokens, but each token costs more.",
        lambda each: each.operations_per_byte,
    )
    rare = chart(
        "Rare tokens, as a percentage of the vocabulary",
        f"Training hardly learns a rare token's embedding. Up to {MOST_RARE_SHARE:.0%} is fine.",
        lambda each: 100 * each.rare_tokens / each.vocab,
    )
    return write_template(
        "choice.html.jinja",
        path,
        result=result,
        charts=[cost, rare],
        rivals=[each for each in result.candidates if each.name.vocab == result.choice.vocab],
        colours=colours,
        table=table(result),
        footnote=footnote(result),
    )
