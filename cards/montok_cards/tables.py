"""The tables on a suite's card.

A large suite would exceed the Hub's size limit for cards. Its tables are therefore made `brief`,
with one row for each language where a full table has several.
"""

import json
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeVar

from montok_cards import markdown
from montok_cards.markdown import Markdown, Numeric, escape, group, listing, shortened
from montok_manifests.languages import language_name
from montok_manifests.manifest import Entry, Manifest, Score, Skip, Target, Text
from montok_manifests.names import Name, describe_size
from montok_manifests.roles import ROLE_KEYS, roles_among
from montok_manifests.tokenizer_types import TYPES

T = TypeVar("T")

_MOST_COLUMNS = 6
# The settings that the card lists for each type. Byte premiums and mixture shares differ between
# languages, so they appear in the table of corpora instead.
SETTING_LABELS = {
    "normalize": "Normaliser",
    "pattern": "Split",
    "min_frequency": "Minimum frequency",
    "merges": "Merges join whole characters, or any bytes",
    "counting": "Counts are of documents, or of occurrences",
    "fairness": "Fairness, from the lowest mean at 0 to equal counts at 1",
    "temperature": "Temperature of the upsampling",
    "upsample": "Short sources repeated",
    "superword_pattern": "Split after the transition",
    "max_words": "Most words in a token",
    "coverage": "Character coverage",
    "byte_fallback": "Byte fallback",
    "split_digits": "Digits kept apart",
    "documents": "Documents of plain text",
    "add_bos": "BOS added on encoding",
}
_FINDINGS = {
    "joined_fragments": "Joined fragments of characters",
    "other_script": "Other script",
    "mojibake": "Mojibake",
    "address": "Addresses",
    "key": "Keys",
}


@dataclass(frozen=True)
class CardTable:
    """A table that a template prints with as many rows as the card has room for."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __bool__(self) -> bool:
        return bool(self.rows)

    def markdown(self, most_rows: int) -> Markdown:
        text: str = markdown.table(self.header, self.rows[:most_rows])
        if left_out := len(self.rows[most_rows:]):
            text += f"\n\nRows left out to save space: {left_out:,}. The manifests have them all."
        return Markdown(text)


def shared_settings(entry: Entry) -> Hashable:
    """Return a key that is equal for tokenizers whose settings can be listed together."""
    shared = [entry.full_settings.get(key) for key in (*SETTING_LABELS, "special_tokens")]
    shared += entry.settings.get("added_tokens"), entry.settings.get("chat_template")
    return entry.name.type, json.dumps(shared)


def families(grid: Sequence[Entry]) -> CardTable:
    """Tabulate the tokenizers. Those that differ only in size and transition share a row."""
    rows = []
    for family in group(grid, lambda e: (_without_transition(e.name), shared_settings(e))):
        name, scored = family[0].name, _comparable_ends(family)
        scores = [entry.scores[0] for entry in scored]
        scored_on = escape(scores[0].scored_on if scores else "nothing")
        if scores and (scored != _ends(family) or name.transition):
            at = " and ".join(_sizes([entry.name]) for entry in scored)
            scored_on = Markdown(f"{scored_on}, {'for' if name.transition else 'at'} {at}")
        what = language_label(name.lang), name.type, _trained_on(name)
        vocabs = _sizes(entry.name for entry in family)
        fertility = _span((score.fertility for score in scores), ".2f")
        rows.append([*what, vocabs, _bytes_per_token(scores), fertility, scored_on])
    figures = Numeric("Bytes per token"), Numeric("Fertility"), "Evaluation text"
    return CardTable(["Language", "Type", "Trained on", "Vocabulary sizes", *figures], rows)


def kinds(grid: Sequence[Entry]) -> CardTable:
    """Tabulate the tokenizers briefly: a row for each type and corpus size, without scores."""
    rows = []
    for alike in group(grid, lambda entry: (entry.name.type, _trained_on(entry.name))):
        names = [entry.name for entry in alike]
        counts = len({name.lang for name in names}), f"{len(names):,}"
        rows.append([names[0].type, _trained_on(names[0]), _sizes(names), *counts])
    totals = Numeric("Languages"), Numeric("Tokenizers")
    return CardTable(["Type", "Trained on", "Vocabulary sizes", *totals], rows)


def compression(grid: Sequence[Entry]) -> CardTable:
    """Tabulate bytes per token by language and type, preferring the unscaled tokenizers."""
    types = [type for type in TYPES if any(entry.name.type == type for entry in grid)]
    rows = []
    for entries in group(grid, lambda entry: entry.name.lang):
        scores: dict[str, list[Score]] = {type: [] for type in types}
        for family in group(entries, lambda entry: _without_transition(entry.name)):
            scores[family[0].name.type] = [entry.scores[0] for entry in _comparable_ends(family)]
        texts = listing((score.scored_on for pair in scores.values() for score in pair), most=2)
        figures = map(_bytes_per_token, scores.values())
        rows.append([entries[0].name.lang, len(entries), *figures, texts or "nothing"])
    header = ["Language", Numeric("Tokenizers"), *types, "Evaluation text"]
    return CardTable(header, _with_likewise(rows, columns=[-1]))


def optimal_sizes(optimal: Sequence[Entry], brief: bool) -> CardTable:
    """Tabulate the sizes that were chosen for a target, with their scores on two texts."""
    rows = []
    for family in group(optimal, lambda e: (e.name.family, *(s.text.sha256 for s in e.scores[:2]))):
        name, vocabs = family[0].name, [entry.name.vocab for entry in family]
        shown = f"{len(vocabs)}: {_extent(vocabs, 'd')}" if brief else listing(vocabs)
        row = [name.lang, _kind(name), shown]
        for position in (0, 1):  # The text that chose the size, and then another one.
            scores = [entry.scores[position] for entry in _ends(family) if entry.scores[position:]]
            row += _bytes_per_token(scores), _source(scores[0].text, brief) if scores else "-"
        rows.append(row)
    header = ["Language", "Kind", "Vocabulary sizes"]
    header += "Bytes per token on the text that chose the size", "Chosen on"
    header += Numeric("Bytes per token"), "Other text"
    return CardTable(header, _with_likewise(rows, columns=[4, 6]) if brief else rows)


def targets(asked: Sequence[Target], brief: bool) -> CardTable:
    """Tabulate the target token counts that each language reached, and those that it missed."""

    def counts(some: list[Target]) -> str:
        if brief and len(some) > 2:
            return f"{len(some)}: {_extent(target.tokens for target in some)}"
        phrases = (f"{t.tokens:,}{f' (as {t.reference})' if t.reference else ''}" for t in some)
        return listing(phrases, separator="; ") or "-"

    rows = []
    for family in group(asked, lambda target: target.name.family):
        reached, missed = ([t for t in family if t.reached == wanted] for wanted in (True, False))
        best = f" (at best {min(target.count for target in missed):,})" if missed else ""
        name = family[0].name
        rows.append([name.lang, _kind(name), counts(reached), Markdown(counts(missed) + best)])
    return CardTable(["Language", "Kind", "Reached", "Out of reach"], rows)


def corpora(entries: Sequence[Entry], brief: bool) -> CardTable:
    """Tabulate the training texts, with their credits and licences."""

    def origin(entry: Entry) -> Hashable:
        corpus = replace(entry.corpus, left_out=(), converted=())
        corpus = replace(corpus, sha256="", bytes=0, documents=0) if brief else corpus
        return entry.name.lang, corpus, _numbers(entry.settings.get("shares"))

    rows = []
    for alike in group(entries, origin):
        corpus, source = alike[0].corpus, _source(alike[0].corpus, brief)
        if shares := _numbers(alike[0].settings.get("shares")):
            source = Markdown(f"{source}, in shares of {' : '.join(f'{s:.3g}' for s in shares)}")
        read = " to ".join(map(describe_size, _ends(sorted({e.corpus.bytes for e in alike}))))
        if premiums := _numbers([entry.settings.get("byte_premium") for entry in alike]):
            read += f" (byte premium {_extent(premiums, '.2f')})"
        documents = _extent(entry.corpus.documents for entry in alike)
        terms = (shortened(text or "not stated") for text in (corpus.credit, corpus.license))
        rows.append([alike[0].name.lang, source, read, documents, *terms])
    header = ["Language", "Training text", Numeric("Read"), Numeric("Documents")]
    header += "Credit", "Licence of the text"
    return CardTable(header, _with_likewise(rows, columns=[1, 4, 5]) if brief else rows)


def cleaning(entries: Sequence[Entry]) -> CardTable:
    """Tabulate the text that was left out or converted, for the most that was read of a corpus."""
    rows, cleaned = [], [e for e in entries if e.corpus.left_out or e.corpus.converted]
    for own in group(cleaned, lambda entry: (entry.name.lang, entry.corpus.sources)):
        lang, corpus = own[0].name.lang, max((e.corpus for e in own), key=lambda text: text.bytes)
        sources = listing(corpus.sources)
        for verb, parts in {"Left out": corpus.left_out, "Converted": corpus.converted}.items():
            for part in parts:
                documents = f"{part.documents:,} of {corpus.documents:,}"
                what = f"{verb}: {shortened(part.reason, 80)}"
                rows.append([lang, sources, what, documents, describe_size(part.bytes)])
    header = ["Language", "Training text", "What was done", Numeric("Documents"), Numeric("Size")]
    return CardTable(header, rows)


def findings(entries: Sequence[Entry]) -> CardTable:
    """Tabulate what `montok vocab` found in each language's largest tokenizer, if anything."""
    largest = [
        max(own, key=lambda entry: entry.name.vocab)
        for own in group((e for e in entries if e.findings), lambda entry: entry.name.lang)
    ]
    counts = {entry.name: entry.findings or {} for entry in largest}
    kinds = [kind for kind in _FINDINGS if any(found.get(kind) for found in counts.values())]
    rows = [
        [name, *(f"{found[k]:,}" if k in found else "-" for k in kinds)]
        for name, found in counts.items()
        if any(map(found.get, kinds))
    ]
    return CardTable(["Tokenizer", *(Numeric(_FINDINGS[kind]) for kind in kinds)], rows)


def evaluation_texts(entries: Sequence[Entry]) -> CardTable:
    uses = {
        (entry.name.lang, score.text.sha256): (score, entry.corpus)
        for entry in entries
        for score in entry.scores
    }
    rows = []
    for (lang, sha256), (score, corpus) in uses.items():
        what = "held out from the training text" if score.held_out else "a separate text"
        if sha256 == corpus.sha256:
            what = Markdown("**the training text itself**")
        amounts = describe_size(score.text.bytes), f"{score.text.documents:,}"
        rows.append([lang, _source(score.text, brief=False), *amounts, what])
    header = ["Language", "Evaluation text", Numeric("Size"), Numeric("Documents"), "Origin"]
    return CardTable(header, rows)


def roles(entries: Sequence[Entry]) -> CardTable:
    """Tabulate the BOS, EOS and padding tokens, with a row for each distinct set."""

    def tokens(entry: Entry) -> tuple[str, ...]:
        listed = entry.settings.get("special_tokens")
        special = list(map(str, listed)) if isinstance(listed, list) else []
        found = roles_among(special, entry.settings)
        given = map(found.get, ROLE_KEYS)
        return tuple(f"{t} (id {special.index(t)})" if t in special else "-" for t in given)

    groups, rows = group(entries, tokens), []
    for alike in groups:
        types, langs = (listing(getattr(e.name, key) for e in alike) for key in ("type", "lang"))
        which = Markdown(f"{len(alike)}: {types} in {langs}") if groups[1:] else "All"
        if set(tokens(alike[0])) != {"-"}:
            rows.append([which, *tokens(alike[0])])
    return CardTable(["Tokenizers", "Start of text (BOS)", "End of text (EOS)", "Padding"], rows)


def fairness(entries: Sequence[Entry]) -> CardTable:
    """Tabulate the multilingual tokenizers, with a row for each evaluation text."""
    rows = []
    for entry in entries:
        for score in (score for score in entry.scores if score.languages):
            worst = max(score.languages, key=lambda own: own.cost or 0)
            costliest = f"{language_label(worst.lang)}, {worst.cost:.3f}" if worst.cost else "-"
            evenness = "-" if score.gini is None else f"{score.gini:.4f}", costliest
            short = listing(entry.out_of_text, most=100) or "-"
            rows.append([entry.name, score.scored_on, len(score.languages), *evenness, short])
    figures = Numeric("Languages"), Numeric("Gini")
    header = ["Tokenizer", "Evaluation text", *figures, "Highest cost", "Text ran out for"]
    return CardTable(header, rows)


def by_language(entries: Sequence[Entry]) -> list[tuple[Score, CardTable]]:
    """Make a table for each evaluation text: languages down, multilingual tokenizers across."""
    scored = [(entry.name, score) for entry in entries if (score := entry.score_by_language)]
    found = []
    for alike in group(scored, lambda pair: (pair[1].text.sha256, pair[1].balanced)):
        for start in range(0, len(alike), _MOST_COLUMNS):
            shown = alike[start : start + _MOST_COLUMNS]
            columns = [_language_cells(score) for _, score in shown]
            rows = [
                [language_label(lang), *(column.get(lang, "-") for column in columns)]
                for lang in columns[0]
            ]
            titles = (Numeric(f"{name.type} {name.vocab:,}, {name.size}") for name, _ in shown)
            found.append((shown[0][1], CardTable(["Language", *titles], rows)))
    return found


def retirements(manifests: Sequence[Manifest]) -> CardTable:
    rows = []
    for manifest in manifests:
        for alike in group(manifest.retired, lambda each: (each.reason, each.use, each.deleted)):
            first, names = alike[0], listing(each.name for each in alike)
            state = "deleted" if first.deleted else "kept"
            rows.append([names, shortened(first.reason), first.use or "-", state])
    return CardTable(["Tokenizers", "Why", "Use instead", "Files"], rows)


def skips(skipped: Sequence[Skip], brief: bool) -> CardTable:
    def cause(skip: Skip) -> Hashable:
        return _without_transition(skip.name), skip.failed, brief or skip.reason

    rows = []
    for alike in group(skipped, cause):
        name, why = alike[0].name, escape(shortened(alike[0].reason, 120 if brief else 300))
        if len({skip.reason for skip in alike}) > 1:
            why = Markdown(f"For {_sizes([name])}: {why}")
        if alike[0].failed:
            why = Markdown(f"**Failed a quality threshold.** {why}")
        vocabs = _sizes(skip.name for skip in alike)
        rows.append([name.lang, name.type, _trained_on(name), vocabs, why])
    return CardTable(["Language", "Type", "Trained on", "Vocabulary sizes", "Why"], rows)


def failures(manifests: Sequence[Manifest]) -> CardTable:
    rows = [
        [language_label(m.lang), len(m.tokenizers), shortened(m.failure)]
        for m in manifests
        if m.failure
    ]
    return CardTable(["Language", Numeric("Tokenizers"), "Why its last build stopped"], rows)


def _language_cells(score: Score) -> dict[str, str]:
    return {
        own.lang: (f"{own.tokens:,}" if score.parallel else f"{own.bytes_per_token:.2f}")
        + (f" ({own.cost:.3f})" if own.cost else "")
        for own in score.languages
    }


def _ends(items: Sequence[T]) -> list[T]:
    """Return the first and the last item, or the only one."""
    return [*items[:1], *items[1:][-1:]]


def _span(values: Iterable[float], format: str) -> str:
    return " to ".join(f"{value:{format}}" for value in values) or "-"


def _extent(values: Iterable[float], format: str = ",") -> str:
    """Write the range of the values, as in `3 to 1,200`."""
    return _span(_ends(sorted(set(values))), format)


def _sizes(names: Iterable[Name]) -> Markdown:
    """List vocabulary sizes, with any transitions: `65536, 81920 at 0.8, 0.9`."""
    by_vocab = group(sorted(names, key=lambda name: name.vocab), lambda name: name.vocab)
    phrases = []
    for alike in group(by_vocab, lambda names: frozenset(name.transition for name in names)):
        transitions = sorted({name.transition for name in alike[0] if name.transition})
        at = f" at {listing(transitions)}" if transitions else ""
        phrases.append(Markdown(listing(names[0].vocab for names in alike) + at))
    return listing(phrases, separator="; ")


def _with_likewise(rows: Sequence[Sequence[object]], columns: Sequence[int]) -> list[list[object]]:
    """Write "likewise" for long cells that repeat the cell above, but for the language code.

    Each row starts with its language code. A suite of 98 languages does not fit a card otherwise.
    """
    shorter = list(map(list, rows))
    for number, pair in enumerate(pairwise(rows), 1):
        for column in columns:
            above, own = (str(row[column]).replace(str(row[0]), "") for row in pair)
            if own == above and len(own) > 20:
                shorter[number][column] = "likewise"
    return shorter


def _source(text: Text, brief: bool) -> Markdown:
    """Name a text's files. A hash is added, since `train/x.txt` and `test/x.txt` share a name."""
    digest = "" if brief else f" (SHA-256 {escape(text.sha256[:8])})"
    return Markdown(listing(text.sources) + digest)


def _comparable_ends(family: Sequence[Entry]) -> list[Entry]:
    """Return a family's smallest and largest tokenizers that were scored on the same text."""
    scored = [entry for entry in family if entry.scores]
    return _ends([e for e in scored if e.scores[0].text.sha256 == scored[-1].scores[0].text.sha256])


def _without_transition(name: Name) -> Hashable:
    """Return a key that is equal for names that differ only in size and transition."""
    return name.lang, name.type, name.size, name.scaling


def _numbers(values: Any) -> tuple[float, ...]:
    """Return the printable numbers of a setting, which may hold anything in a foreign manifest."""
    items = values if isinstance(values, list) else []
    return tuple(item for item in items if isinstance(item, int | float) and abs(item) < 1e18)


def _bytes_per_token(scores: Sequence[Score]) -> str:
    return _span((score.bytes_per_token for score in scores), ".2f")


def language_label(lang: str) -> str:
    return f"{language_name(lang)} ({lang})"


def _trained_on(name: Name) -> str:
    return f"{name.size} {name.scaling}"


def _kind(name: Name) -> str:
    at = f" at {name.transition}" if name.transition else ""
    return f"{name.type} {_trained_on(name)}{at}"
