"""The card's tables. A `brief` one has a row for a language where a full one has several."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

from montok_cards.markdown import (
    Markdown,
    ends,
    escape,
    extent,
    group,
    listing,
    shortened,
    sizes,
    span,
)
from montok_manifests.languages import language_name
from montok_manifests.manifest import Entry, Manifest, Score, Skip, Target
from montok_manifests.names import Name, describe_size
from montok_manifests.tokenizer_types import TYPES

# The settings that languages share. Byte premiums and shares go with the data.
SETTING_LABELS = {
    "normalize": "Normaliser",
    "pattern": "Split",
    "min_frequency": "Minimum frequency",
    "superword_pattern": "Split after the transition",
    "max_words": "Most words in a token",
    "coverage": "Character coverage",
    "byte_fallback": "Byte fallback",
    "split_digits": "Digits kept apart",
}

_FIGURES = ("Fertility", "Bytes per token", "Read", "Documents", "Tokenizers", "Languages")
_TEXTS = ("Scored on", "Chosen on", "Other text", "Source", "Credit", "Licence of the text")


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __bool__(self) -> bool:
        return bool(self.rows)

    def without_repeats(self) -> Self:
        """Texts are spelled out only where more changes than the language's code."""

        def gist(row: Sequence[object], column: int) -> str:
            lang = str(row[0]).rpartition("(")[2].removesuffix(")")
            return str(row[column]).replace(lang, "")

        rows = [list(row) for row in self.rows]
        for column in (i for i, title in enumerate(self.header) if title in _TEXTS):
            for number, (above, row) in enumerate(pairwise(self.rows), 1):
                if gist(row, column) == gist(above, column) and len(gist(row, column)) > 20:
                    rows[number][column] = "likewise"
        return replace(self, rows=rows)

    def markdown(self, most_rows: int) -> Markdown:
        def line(cells: Sequence[object]) -> str:
            return f"| {' | '.join(map(escape, cells))} |"

        rule = "".join("|--:" if title in _FIGURES else "|---" for title in self.header)
        lines = [line(self.header), f"{rule}|", *map(line, self.rows[:most_rows])]
        if left_out := len(self.rows[most_rows:]):
            lines += ["", f"Rows left out for room: {left_out:,}. The manifests have them all."]
        return Markdown("\n".join(lines))


def is_optimal(entry: Entry) -> bool:
    return bool(entry.scores) and entry.scores[0].chose_size


def recipe_of(entry: Entry) -> Hashable:
    shared = [entry.settings.get(key) for key in (*SETTING_LABELS, "special_tokens")]
    return entry.name.type, json.dumps(shared)


def families(grid: Sequence[Entry]) -> Table:
    """A row for tokenizers that differ only in vocabulary size and transition."""
    rows = []
    for family in group(grid, lambda entry: (_family_of(entry.name), recipe_of(entry))):
        name, scored = family[0].name, _comparable_ends(family)
        scores = [entry.scores[0] for entry in scored]
        scored_on = escape(scores[0].scored_on if scores else "nothing")
        if scores and (scored != ends(family) or name.transition):
            at = " and ".join(sizes([entry.name]) for entry in scored)
            scored_on = Markdown(f"{scored_on}, {'for' if name.transition else 'at'} {at}")
        rows.append(
            [
                *(_language(name.lang), name.type, _text(name)),
                sizes(entry.name for entry in family),
                _fertility(scores),
                span((score.bytes_per_token for score in scores), ".2f"),
                scored_on,
            ]
        )
    figures = "Fertility", "Bytes per token", "Scored on"
    return Table(["Language", "Type", "Text", "Vocabulary sizes", *figures], rows)


def kinds(grid: Sequence[Entry]) -> Table:
    """`families` across all languages, without the scores."""
    rows = []
    for alike in group(grid, lambda entry: (entry.name.type, _text(entry.name))):
        names = [entry.name for entry in alike]
        languages = len({name.lang for name in names})
        rows.append([names[0].type, _text(names[0]), sizes(names), languages, f"{len(names):,}"])
    return Table(["Type", "Text", "Vocabulary sizes", "Languages", "Tokenizers"], rows)


def fertilities(grid: Sequence[Entry]) -> Table:
    """The scores that `kinds` leaves out: of each type, one family, unscaled if there is one."""
    types = [type for type in TYPES if any(entry.name.type == type for entry in grid)]
    rows = []
    for entries in group(grid, lambda entry: entry.name.lang):
        scores: dict[str, list[Score]] = {type: [] for type in types}
        for family in group(entries, lambda entry: _family_of(entry.name)):
            scores[family[0].name.type] = [entry.scores[0] for entry in _comparable_ends(family)]
        texts = listing((score.scored_on for pair in scores.values() for score in pair), most=2)
        figures = map(_fertility, scores.values())
        rows.append([_language(entries[0].name.lang), len(entries), *figures, texts or "nothing"])
    return Table(["Language", "Tokenizers", *types, "Scored on"], rows).without_repeats()


def optimal_sizes(optimal: Sequence[Entry], brief: bool) -> Table:
    rows = []
    for family in group(optimal, _optimal_family):
        name, scored = family[0].name, ends(family)
        chose = [entry.scores[0] for entry in scored]
        fair = [entry.scores[1] for entry in scored if entry.scores[1:]]
        vocabs = [entry.name.vocab for entry in family]
        rows.append(
            [
                *(name.lang, _kind(name)),
                f"{len(vocabs)}: {extent(vocabs, 'd')}" if brief else listing(vocabs),
                *(_fertility(chose), listing(chose[0].text.sources)),
                *(_fertility(fair), fair[0].scored_on if fair else "-"),
            ]
        )
    scores = "Fertility on the text that chose the size", "Chosen on", "Fertility", "Other text"
    table = Table(["Language", "Kind", "Vocabulary sizes", *scores], rows)
    return table.without_repeats() if brief else table


def targets(asked: Sequence[Target], brief: bool) -> Table:
    def counts(some: list[Target]) -> str:
        if brief and len(some) > 2:
            return f"{len(some)}: {extent(target.tokens for target in some)}"
        spelled = (f"{t.tokens:,}{f' (as {t.reference})' if t.reference else ''}" for t in some)
        return listing(spelled, separator="; ") or "-"

    rows = []
    for family in group(asked, lambda target: target.question[0]):
        reached, missed = ([t for t in family if t.reached == wanted] for wanted in (True, False))
        best = f" (at best {min(target.count for target in missed):,})" if missed else ""
        name = family[0].name
        rows.append([name.lang, _kind(name), counts(reached), Markdown(counts(missed) + best)])
    return Table(["Language", "Kind", "Reached", "Out of reach"], rows)


def corpora(entries: Sequence[Entry], brief: bool) -> Table:
    def origin(entry: Entry) -> Hashable:
        corpus = replace(entry.corpus, sha256="", bytes=0, documents=0) if brief else entry.corpus
        return entry.name.lang, corpus, _numbers(entry.settings.get("shares"))

    rows = []
    for alike in group(entries, origin):
        corpus, source = alike[0].corpus, listing(alike[0].corpus.sources)
        if shares := _numbers(alike[0].settings.get("shares")):
            source = Markdown(f"{source}, in shares of {' : '.join(f'{s:.3g}' for s in shares)}")
        read = " to ".join(map(describe_size, ends(sorted({e.corpus.bytes for e in alike}))))
        if premiums := _numbers([entry.settings.get("byte_premium") for entry in alike]):
            read += f" (byte premium {extent(premiums, '.2f')})"
        documents = extent(entry.corpus.documents for entry in alike)
        terms = (shortened(text or "not stated") for text in (corpus.credit, corpus.license))
        rows.append([alike[0].name.lang, source, read, documents, *terms])
    header = ["Language", "Source", "Read", "Documents", "Credit", "Licence of the text"]
    return Table(header, rows).without_repeats() if brief else Table(header, rows)


def skips(skipped: Sequence[Skip], brief: bool) -> Table:
    def cause(skip: Skip) -> Hashable:
        return _family_of(skip.name), skip.failed, brief or skip.reason

    rows = []
    for alike in group(skipped, cause):
        name, why = alike[0].name, escape(shortened(alike[0].reason, 120 if brief else 300))
        if len({skip.reason for skip in alike}) > 1:
            why = Markdown(f"For {sizes([name])}: {why}")
        if alike[0].failed:
            why = Markdown(f"**Failed a quality floor.** {why}")
        rows.append([name.lang, name.type, _text(name), sizes(s.name for s in alike), why])
    return Table(["Language", "Type", "Text", "Vocabulary sizes", "Why"], rows)


def failures(manifests: Sequence[Manifest]) -> Table:
    failed = [manifest for manifest in manifests if manifest.failure]
    rows = [[_language(m.lang), len(m.tokenizers), shortened(str(m.failure))] for m in failed]
    return Table(["Language", "Tokenizers", "Why its last build stopped"], rows)


def _comparable_ends(family: Sequence[Entry]) -> list[Entry]:
    """The smallest and the largest of those that were scored on one and the same text."""
    scored = [entry for entry in family if entry.scores]
    return ends([e for e in scored if e.scores[0].text.sha256 == scored[-1].scores[0].text.sha256])


def _family_of(name: Name) -> Hashable:
    return name.lang, name.type, name.size, name.scaling


def _optimal_family(entry: Entry) -> Hashable:
    texts = tuple(score.text.sha256 for score in entry.scores[:2])
    return _family_of(entry.name), entry.name.transition, texts


def _numbers(values: Any) -> tuple[float, ...]:
    """Settings are free-form, and a manifest may come from anyone."""
    items = values if isinstance(values, list) else []
    return tuple(item for item in items if isinstance(item, int | float) and abs(item) < 1e18)


def _fertility(scores: Sequence[Score]) -> str:
    return span((score.fertility for score in scores), ".2f")


def _language(lang: str) -> str:
    return f"{language_name(lang)} ({lang})"


def _text(name: Name) -> str:
    return f"{name.size} {name.scaling}"


def _kind(name: Name) -> str:
    return f"{name.type} {_text(name)}" + (f" at {name.transition}" if name.transition else "")
