"""Terminal output: results go to stdout, and progress and warnings to stderr.

Control characters in users' text are escaped, so that the text cannot steer the terminal.
"""

import io
import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import click
from rich.cells import cell_len

from montok.runtime.progress import Progress, reporting_compiling, unit_of
from montok_manifests.errors import one_line
from montok_manifests.manifest import Entry, Manifest

_SECONDS_BETWEEN_LOG_LINES = 10


def print_in_utf8() -> None:
    """On Windows, redirected output would use a code page that lacks most scripts' characters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def say(message: str) -> None:
    say_styled(one_line(message))


def say_styled(line: str) -> None:
    """Print a line with colour codes. Users' text in it must have passed through `one_line`."""
    click.echo(line)


def warn(message: str) -> None:
    print(one_line(message), file=sys.stderr)  # rich moves its progress bar below this line.


class Notices(logging.Handler):
    """Prints the warnings that the library logs."""

    def emit(self, record: logging.LogRecord) -> None:
        warn(f"Note: {record.getMessage()}")


def aligned(rows: Sequence[Sequence[str]], names: int) -> Iterator[str]:
    """Lay out a table: the first `names` columns are aligned left, and the others right."""
    rows = [list(map(one_line, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = enumerate(zip(row, gaps, strict=True))
        yield "  ".join(cell + gap if i < names else gap + cell for i, (cell, gap) in cells)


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


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Yield a progress callback that draws a bar in a terminal, and prints lines in a log."""
    display = _bar() if sys.stderr.isatty() else nullcontext(_log_lines())
    with display as progress, reporting_compiling(progress):
        yield progress


@contextmanager
def _bar() -> Iterator[Progress]:
    from rich import console, progress

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[amount]}"),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        bar.console.show_cursor()  # Or Ctrl-C, which may end the process at once, leaves it hidden.
        task = bar.add_task("Starting", total=None, amount="")

        def update(stage: str, done: int = 0, total: int | None = None) -> None:
            bar.tasks[task].total = total  # `update` takes None to mean "as before".
            bar.update(task, description=stage, completed=done, amount=_amount(stage, done, total))

        yield update


def _log_lines() -> Progress:
    printed: dict[str, float] = {}

    def log(stage: str, done: int = 0, total: int | None = None) -> None:
        now = time.monotonic()
        if stage not in printed:
            printed[stage] = now
            warn(f"{stage} ...")
        elif done and now - printed[stage] > _SECONDS_BETWEEN_LOG_LINES:
            printed[stage] = now
            warn(f"{stage}: {_amount(stage, done, total)}")

    return log


def _amount(stage: str, done: int, total: int | None) -> str:
    scale, unit = (10**6, " MB") if unit_of(stage) == "bytes" else (1, "")
    amounts = [f"{amount // scale:,}" for amount in (done, total) if amount is not None]
    return " of ".join(amounts) + unit if done or total else ""
