"""Terminal output: results go to stdout, and progress and warnings to stderr.

Control characters in users' text are escaped, so that the text cannot steer the terminal.
"""

import io
import json
import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import click
from rich.cells import cell_len

from montok.corpus.stream import SUMMARY_LOG
from montok.runtime.progress import Progress, reporting_compiling, unit_of
from montok_cards.markdown import shortened
from montok_manifests.errors import one_line

_SECONDS_BETWEEN_LOG_LINES = 10
_SHOWN_CHARACTERS = 80

T = TypeVar("T")


def print_in_utf8() -> None:
    """On Windows, redirected output would use a code page that lacks most scripts' characters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def say(*lines: str) -> None:
    for line in lines:
        click.echo(one_line(line))


def print_json(result: object) -> None:
    click.echo(json.dumps(result, indent=2, default=str))


def warn(message: str) -> None:
    print(one_line(message), file=sys.stderr)  # rich moves its progress bar below this line.


class Notices(logging.Handler):
    """Prints the warnings that the library logs, and what it read, so that a misread shows."""

    def __init__(self) -> None:
        super().__init__()
        self._files_read: set[object] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.name != SUMMARY_LOG.name:
            warn(f"Note: {record.getMessage()}")
        elif not vars(record)["files"] <= self._files_read:  # A command may make several passes.
            self._files_read |= vars(record)["files"]
            warn(record.getMessage())
            if sys.stderr.isatty():  # A log may be shared, and the text may be private.
                text = shortened(vars(record)["first_document"], _SHOWN_CHARACTERS)
                warn(f"  First document: {text}")


@contextmanager
def printing_notices() -> Iterator[None]:
    notices, loggers = Notices(), list(map(logging.getLogger, ("montok", "montok_publisher")))
    SUMMARY_LOG.setLevel(logging.INFO)
    for logger in loggers:
        logger.addHandler(notices)
    try:
        yield
    finally:
        SUMMARY_LOG.setLevel(logging.NOTSET)
        for logger in loggers:
            logger.removeHandler(notices)


def aligned(rows: Sequence[Sequence[str]], names: int) -> Iterator[str]:
    """Lay out a table: the first `names` columns are aligned left, and the others right."""
    rows = [list(map(one_line, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = enumerate(zip(row, gaps, strict=True))
        yield "  ".join(cell + gap if i < names else gap + cell for i, (cell, gap) in cells)


def run(function: Callable[..., T], /, *arguments: Any, **options: Any) -> T:
    """Call a command's Python function, and show its progress."""
    with showing_progress() as progress:
        return function(*arguments, progress=progress, **options)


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
