"""Print results, findings, tokens and a suite's tokenizers in a terminal."""

import os
import sys
from collections.abc import Sequence
from itertools import cycle

import click

from montok.evaluation import tables, vocabulary
from montok.evaluation.outputs import without_folders
from montok.evaluation.results import Diagnosis, EvaluationReport, Segment, VocabReport, VocabToken
from montok_cards import markdown
from montok_cards.markdown import grouped
from montok_manifests.errors import one_line
from montok_manifests.manifest import Entry, Manifest
from montok_publisher.cli.terminal import aligned, say

_CHARACTERS_SHOWN, _TOKENS_SHOWN, _TOKEN_WIDTH = 5, 10, 40
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
# Pale backgrounds from the 256-colour palette, on which black text reads in any theme.
_BACKGROUNDS, _UNKNOWN_BACKGROUND, _BLACK = (153, 223, 157, 183), 210, 16


def print_entries(entries: Sequence[Entry], scores: int = 1) -> None:
    """Print a row for each tokenizer and score. Rows are never cut, since users copy the names."""
    rows = [("Tokenizer", "Tokens", "Bytes/token", "Fertility", "Scored on")]
    for entry in entries:
        if not entry.scores:
            rows.append((str(entry.name), "-", "-", "-", "nothing"))
        for score in entry.scores[:scores]:
            ratios = f"{score.bytes_per_token:.3f}", f"{score.fertility:.3f}"
            rows.append((str(entry.name), f"{score.tokens:,}", *ratios, score.scored_on))
    for start, row in zip(aligned([row[:-1] for row in rows], 1), rows, strict=True):
        say(f"{start}  {row[-1]}")


def print_fairness(entries: Sequence[Entry]) -> None:
    """Print how evenly each multilingual tokenizer treats its languages."""
    for entry in entries:
        for score in (score for score in entry.scores if score.gini is not None):
            worst = max(score.languages, key=lambda language: language.cost or 0)
            say(
                f"{entry.name}: Gini {score.gini:.4f} over {len(score.languages)} languages, and "
                f"{worst.lang} takes {worst.cost:.3f} times the mean, on {score.scored_on}."
            )
        if entry.out_of_text:
            langs = ", ".join(entry.out_of_text)
            say(f"{entry.name}: the corpus has too little text in {langs} to even out the costs.")


def print_omissions(manifest: Manifest) -> None:
    """Print the tokenizers that were skipped, and the token targets that were not reached."""
    for skip in manifest.skipped:
        say(f"Skipped {skip.name}: {skip.reason}.")
    for target in manifest.targets:
        if not target.reached:
            why = f"{target.name} takes {target.count:,}"
            if target.count <= target.tokens:
                why = f"the corpus is too small for any size at transition {target.name.transition}"
            say(f"The target of {target.tokens:,} tokens is out of reach: {why}.")


def print_left_out(entries: Sequence[Entry]) -> None:
    """Say how much of each corpus was converted or left out, and why."""
    corpora = (entry.corpus for entry in entries)
    for text in {(text.converted, text.left_out): text for text in corpora}.values():
        for verb, parts in {"Converted": text.converted, "Left out": text.left_out}.items():
            for part in parts:
                amount = f"{part.documents:,} of {text.documents:,} documents"
                say(f"{verb} {amount} ({part.bytes / text.bytes:.1%} of the text): {part.reason}.")


def print_results(report: EvaluationReport, full: bool) -> None:
    """Print tables. Rows are never wrapped or cut, so that names can be copied from them."""
    for table in tables.tables(report.results, full):
        if table.title:
            say(table.title)
        say(*aligned([table.header, *table.rows], table.names), "")
    for word, probes in grouped(report.probes, lambda probe: probe.word).items():
        say(word)
        print_segments([(probe.tokenizer, probe.segments) for probe in probes])
        say("")
    say(*tables.footnotes(report.results, full))


def print_markdown(report: EvaluationReport, full: bool) -> None:
    report = without_folders(report)
    shown = list(tables.tables(report.results, full))
    for word, probes in grouped(report.probes, lambda probe: probe.word).items():
        rows = [(p.tokenizer, "|".join(_pieces(p.segments)), _count(p.segments)) for p in probes]
        shown.append(tables.ResultTable(word, ("Tokenizer", "Pieces", "Tokens"), rows, names=2))
    for table in shown:
        if table.title:
            say(f"### {markdown.escape(table.title)}", "")
        header = [*table.header[: table.names], *map(markdown.Numeric, table.header[table.names :])]
        say(*markdown.table(header, table.rows).split("\n"), "")
    say(*(f"- {markdown.escape(line)}" for line in tables.footnotes(report.results, full)))


def print_diagnosis(diagnosis: Diagnosis) -> None:
    amounts = f"{diagnosis.tokens:,} tokens for {tables.amount(diagnosis)}"
    say(f"{diagnosis.tokenizer} on {diagnosis.corpus}: {amounts}")
    for finding in diagnosis.findings:
        cost = "" if finding.cost is None else f", {finding.cost:,} tokens"
        say("", f"{finding.severity.upper()} {finding.check}{cost}", f"  {finding.message}")
        for costly in finding.characters[:_CHARACTERS_SHOWN]:
            say(f"  {tables.percent(costly.share):>8}  {costly.code_point} {costly.name}")
        say(f"  Cause: {finding.cause}", f"  Fix: {finding.fix}")
    if diagnosis.passed:
        say("", "No errors." if diagnosis.findings else "No findings.")


def print_vocabulary(report: VocabReport) -> None:
    say(f"{report.tokenizer}: {vocabulary.title(report)}")
    make_up = {"Script": vocabulary.scripts(report), "Characters": vocabulary.lengths(report)}
    for heading, counts in make_up.items():
        rows = [(key, f"{n:,}", tables.percent(n / report.vocab_size)) for key, n in counts.items()]
        say("", *aligned([(heading, "Tokens", "Share"), *rows], 1))
    longest = [token for token in report.tokens if token.id in report.longest]
    _print_tokens("Longest tokens", sorted(longest, key=lambda token: -token.length))
    for kind, meaning, tokens in vocabulary.findings(report):
        if tokens:
            share = tables.percent(len(tokens) / report.vocab_size)
            _print_tokens(f"{kind}: {len(tokens):,} ({share}). These tokens {meaning}.", tokens)
    say("")
    if absent := [kind for kind, ids in report.findings.items() if not ids]:
        say(f"None found: {', '.join(absent)}.")
    if not report.corpus:
        say("To find unused tokens, and those from one document, add --corpus.")
    say("For all the tokens, add --html FILE or --json.")


def _print_tokens(heading: str, tokens: Sequence[VocabToken]) -> None:
    say("", heading)
    for token in tokens[:_TOKENS_SHOWN]:
        end = "..." if len(token.text) > _TOKEN_WIDTH else "|"
        say(f"{token.id:>9}  |{token.text[:_TOKEN_WIDTH]}{end}")


def print_segments(rows: Sequence[tuple[str, Sequence[Segment]]]) -> None:
    """Print a row for each tokenizer: its name, its token count, and the text cut into tokens."""
    counts = [[label, _count(row)] for label, row in rows]
    in_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for start, (_, row) in zip(aligned(counts, 1), rows, strict=True):
        pieces = _pieces(row)
        if not in_colour:
            say(f"{start}  |{'|'.join(pieces)}|")
            continue
        painted = (
            click.style(piece, fg=_BLACK, bg=_UNKNOWN_BACKGROUND if segment.unknown else background)
            for piece, segment, background in zip(pieces, row, cycle(_BACKGROUNDS), strict=False)
        )
        click.echo(f"{start}  {''.join(painted)}")  # `say` would escape the colour codes.


def _count(row: Sequence[Segment]) -> str:
    return f"{sum(len(segment.ids) for segment in row):,}"


def _pieces(row: Sequence[Segment]) -> list[str]:
    """Each segment's text, followed by its number of tokens as a superscript if it has several."""
    counts = (str(len(one.ids)).translate(_RAISED) if one.ids[1:] else "" for one in row)
    return [one_line(one.text) + count for one, count in zip(row, counts, strict=True)]
