"""How results, findings and tokens look in a terminal."""

import os
import sys
from collections.abc import Sequence
from itertools import cycle

import click

from montok.evaluation import tables
from montok.evaluation.results import Diagnosis, Result
from montok.evaluation.segments import Segment
from montok_cards.markdown import escape
from montok_manifests.errors import one_line
from montok_publisher.cli.terminal import aligned, say, say_styled

_CHARACTERS_SHOWN = 5
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
# Pale backgrounds from the 256-colour palette, on which black text reads in any theme.
_BACKGROUNDS, _UNKNOWN_BACKGROUND, _BLACK = (153, 223, 157, 183), 210, 16


def print_results(results: Sequence[Result]) -> None:
    """Rows are never wrapped or cut: names get copied."""
    for table in tables.tables(results):
        if table.title:
            say(table.title)
        for line in aligned([table.header, *table.rows], table.names):
            say(line)
        say("")
    for line in (*tables.notes(results), *tables.signatures(results)):
        say(line)


def print_markdown(results: Sequence[Result]) -> None:
    for table in tables.tables(results):
        if table.title:
            say(f"### {escape(table.title)}")
            say("")
        rule = ["---"] * table.names + ["--:"] * (len(table.header) - table.names)
        for row in (table.header, rule, *table.rows):
            say(f"| {' | '.join(map(escape, row))} |")
        say("")
    for line in (*tables.notes(results), *tables.signatures(results)):
        say(f"- {escape(line)}")


def print_diagnosis(diagnosis: Diagnosis) -> None:
    amounts = f"{diagnosis.tokens:,} tokens for {diagnosis.words:,} words"
    say(f"{diagnosis.tokenizer} on {diagnosis.corpus}: {amounts}")
    for finding in diagnosis.findings:
        cost = "" if finding.cost is None else f", {finding.cost:,} tokens"
        say("")
        say(f"{finding.severity.upper()} {finding.check}{cost}")
        say(f"  {finding.message}")
        for costly in finding.characters[:_CHARACTERS_SHOWN]:
            say(f"  {tables.percent(costly.share):>8}  {costly.code_point} {costly.name}")
        say(f"  Cause: {finding.cause}")
        say(f"  Fix: {finding.fix}")
    if diagnosis.passed:
        say("")
        say("No errors." if diagnosis.findings else "No findings.")


def print_segments(rows: Sequence[tuple[str, Sequence[Segment]]]) -> None:
    """Each tokenizer's name, its number of tokens, and the text as it cuts it."""
    counts = [[label, f"{sum(len(segment.ids) for segment in row):,}"] for label, row in rows]
    in_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for start, (_, row) in zip(aligned(counts, 1), rows, strict=True):
        pieces = [one_line(segment.text) + _number_of(segment) for segment in row]
        if not in_colour:
            say(f"{start}  |{'|'.join(pieces)}|")
            continue
        painted = (
            click.style(piece, fg=_BLACK, bg=_UNKNOWN_BACKGROUND if segment.unknown else background)
            for piece, segment, background in zip(pieces, row, cycle(_BACKGROUNDS), strict=False)
        )
        say_styled(f"{start}  {''.join(painted)}")


def _number_of(segment: Segment) -> str:
    return str(len(segment.ids)).translate(_RAISED) if len(segment.ids) > 1 else ""
