"""The charts on a suite's card: compression by size, token premiums, and fairness."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from statistics import fmean, median
from typing import NamedTuple

from montok_cards.markdown import group, shortened
from montok_cards.svg import COLOURS, Series, line_chart, linear_axis, render_svg
from montok_manifests.languages import ENGLISH, byte_premiums, gini
from montok_manifests.manifest import Entry, Target
from montok_manifests.parallel import are_parallel

SIZE_CURVE_PATH = "plots/montok-size-curve.svg"
PREMIUMS_PATH = "plots/montok-premiums.svg"
FAIRNESS_PATH = "plots/montok-fairness.svg"
PLOT_PATHS = (SIZE_CURVE_PATH, PREMIUMS_PATH, FAIRNESS_PATH)

_ROWS_IN_A_COLUMN = 33
_MOST_TARGETS, _MOST_SHARED = 3, 6
_COST_AXIS = (360, 710)  # The x coordinates of the two ends of the fairness chart's axis.


class _Costs(NamedTuple):
    """What the same content costs in each language, with one tokenizer or with one for each."""

    label: str
    text: str
    by_language: Mapping[str, float]

    def relative(self) -> dict[str, float]:
        """Each language's cost divided by the mean cost, cheapest first."""
        costs, mean = self.by_language, fmean(self.by_language.values())
        return {lang: costs[lang] / mean for lang in sorted(costs, key=costs.__getitem__)}


def render_plots(entries: Sequence[Entry], targets: Sequence[Target]) -> dict[str, bytes]:
    """Draw each chart for which the suite has scores. Return the SVG files by their paths."""
    # A manifest may come from anyone, so scores that no chart could show are left out.
    scored = [
        entry
        for entry in entries
        if entry.scores
        and 0 < entry.scores[0].bytes_per_token < 1e9
        and 0 < entry.scores[0].tokens < 1e18
    ]
    charts = _size_curve(scored), _premiums(scored), _fairness(_costs(entries, targets))
    return {path: svg.encode() for path, svg in zip(PLOT_PATHS, charts, strict=True) if svg}


def _size_curve(scored: list[Entry]) -> str | None:
    alike = group(scored, lambda entry: (entry.name.family, entry.scores[0].text.sha256))
    families = [family for family in alike if len(family) > 1]
    # Scripts need different numbers of bytes, so comparing languages takes their byte premiums.
    premiums = byte_premiums() if len({family[0].name.lang for family in families}) > 1 else {}
    families = [family for family in families if not premiums or family[0].name.lang in premiums]

    def per_token(entry: Entry) -> float:
        return entry.scores[0].bytes_per_token / premiums.get(entry.name.lang, 1)

    if len(families) > len(COLOURS):
        by_language = group(families, lambda family: family[0].name.lang)
        families = [max(own, key=len) for own in by_language] if by_language[1:] else families
    if not families:
        return None
    families.sort(key=lambda family: -per_token(family[-1]))
    # With more curves than colours, the legend names a selection from the best to the worst.
    step = (len(families) - 1) / (len(COLOURS) - 1)
    named = dict(zip(sorted({round(i * step) for i in range(len(COLOURS))}), COLOURS, strict=False))
    curves = [[(entry.name.vocab, per_token(entry)) for entry in family] for family in families]
    others = [curve for i, curve in enumerate(curves) if i not in named]
    series = [Series("", curve, "#ccc") for curve in others[1:]]
    series += [Series(f"{len(others)} others", curve, "#ccc") for curve in others[:1]]
    series += [Series(_label(families[i][0]), curves[i], colour) for i, colour in named.items()]
    return line_chart(
        "Bytes per token, by vocabulary size",
        series,
        "Vocabulary size, on a log scale",
        subtitle="Divided by each language's byte premium" if premiums else "",
        log_x=True,
        from_zero=True,
    )


def _premiums(scored: list[Entry]) -> str | None:
    """Draw token premiums for the type and size that the most languages have on parallel text."""

    def kind_of(entry: Entry) -> object:
        name = entry.name
        return name.type, name.vocab, name.scaling, name.transition, entry.scores[0].documents

    def on_parallel_text(alike: list[Entry]) -> list[Entry]:
        """Return the reference language's tokenizer, then those scored on translated text."""
        ordered = sorted(alike, key=lambda entry: (entry.name.lang != ENGLISH, entry.name.lang))
        kept = (e for e in ordered if are_parallel(ordered[0].scores[0], e.scores[0]))
        return [own[0] for own in group(kept, lambda entry: entry.name.lang)]

    fair = (e for e in scored if not (e.scores[0].held_out or e.is_optimal or e.is_shared))
    kinds = map(on_parallel_text, group(fair, kind_of))
    entries = max(kinds, key=lambda kind: (len(kind), kind[0].name.vocab), default=[])
    if len(entries) < 2:
        return None
    reference = entries[0]
    premiums = {e.name.lang: e.scores[0].tokens / reference.scores[0].tokens for e in entries}
    bars = sorted(premiums.items(), key=lambda bar: bar[1])
    columns = min(3, math.ceil(len(bars) / _ROWS_IN_A_COLUMN))
    return render_svg(
        "premiums.svg.jinja",
        bars=bars,
        rows=math.ceil(len(bars) / columns),
        columns=columns,
        reference=reference,
    )


def _fairness(rows: Sequence[_Costs]) -> str | None:
    if not rows:
        return None
    axis, drawn = linear_axis([cost for row in rows for cost in row.relative().values()]), []
    for row, colour in zip(rows, cycle(COLOURS)):
        costs = row.relative().items()
        dots = [(shortened(lang, 12), axis.pixel(cost, *_COST_AXIS)) for lang, cost in costs]
        unevenness = gini(list(row.by_language.values())) or 0
        drawn.append((row.label, shortened(row.text, 55), dots, f"{unevenness:.3f}", colour))
    return render_svg("fairness.svg.jinja", rows=drawn, across=axis.labels(*_COST_AXIS))


def _costs(entries: Sequence[Entry], targets: Sequence[Target]) -> list[_Costs]:
    """Return the rows of the fairness chart: optimal sizes first, then shared tokenizers."""
    reached = (target for target in targets if target.reached)
    alike = group(reached, lambda t: (t.name.type, t.name.scaling, t.name.transition, t.tokens))
    widest = sorted(alike, key=len, reverse=True)[:_MOST_TARGETS]
    rows = [row for same_count in widest for row in _optimal_costs(same_count, entries)]
    shared = [(entry.name, score) for entry in entries if (score := entry.score_by_language)]
    for name, score in shared[:_MOST_SHARED]:
        costs = {own.lang: own.cost or 0 for own in score.languages}
        rows.append(_Costs(f"One {name.type} of {name.vocab:,} for all", score.scored_on, costs))
    drawable = {
        (row.label, row.text): row
        for row in rows
        if len(row.by_language) > 1 and all(0 < cost < 1e18 for cost in row.by_language.values())
    }
    return list(drawable.values())


def _optimal_costs(targets: Sequence[Target], entries: Sequence[Entry]) -> Iterator[_Costs]:
    """Yield the costs with one vocabulary size for all languages, then with the optimal sizes."""
    # A target's reference tokenizer has exactly that token count, so it represents its language.
    names = {t.reference for t in targets} | {t.name for t in targets}
    chosen = {e.name.lang: e for e in entries if e.name in names and e.scores}
    if not chosen:
        return
    # The first evaluation text chose the sizes, so a second one gives a fairer score.
    has_other = all(entry.scores[1:] for entry in chosen.values())
    scores = {lang: entry.scores[has_other] for lang, entry in chosen.items()}
    if not are_parallel(*scores.values()):
        return
    like, usual = targets[0].name, median(entry.name.vocab for entry in chosen.values())
    kind = like.type, like.scaling, like.transition
    text = f"{next(iter(scores.values())).text.documents:,} parallel documents"
    fixed: dict[int, dict[str, float]] = {}
    for entry in entries:
        name, wanted = entry.name, scores.get(entry.name.lang)
        if wanted and (name.type, name.scaling, name.transition) == kind and not entry.is_optimal:
            for score in (s for s in entry.scores if s.text.sha256 == wanted.text.sha256):
                fixed.setdefault(name.vocab, {})[name.lang] = score.tokens
    if complete := [vocab for vocab, counts in fixed.items() if len(counts) == len(scores)]:
        vocab = min(complete, key=lambda vocab: abs(vocab - usual))
        yield _Costs(f"A {like.type} of {vocab:,} for each", text, fixed[vocab])
    text += "" if has_other else "; they chose the sizes"
    label = f"An optimal {like.type} for each, for {targets[0].tokens:,} tokens"
    yield _Costs(label, text, {lang: score.tokens for lang, score in scores.items()})


def _label(entry: Entry) -> str:
    name = entry.name
    words = name.lang, name.type, name.transition, name.scaling == "scaled" and "scaled"
    return " ".join(str(word) for word in words if word)
