"""Options that several commands share."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

from montok_manifests.sizes import parse_size

F = TypeVar("F", bound=Callable[..., Any])

MAX_THREADS = 1024


def _together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _threads(ctx: click.Context, param: click.Parameter, threads: int | None) -> int | None:
    if threads:
        os.environ["RAYON_NUM_THREADS"] = str(threads)  # tokenizers has a pool of its own.
    return threads


def _memory(ctx: click.Context, param: click.Parameter, size: str | None) -> int | None:
    try:
        return None if size is None else parse_size(size)
    except ValueError:
        raise click.BadParameter("give an amount with a unit, as in 16gb.") from None


# How to read text. The names are those of `Corpus`'s fields.
corpus_options = _together(
    click.option("--text-field", default="text", help="The field or column with the text."),
    click.option("--encoding", default="utf-8", help="The encoding of every text file."),
    click.option("--quotes/--no-quotes", default=True, help='Whether " quotes CSV/TSV cells.'),
    click.option("--config", metavar="NAME", help="The config of a Hub dataset."),
    click.option("--split", metavar="NAME", help="Its split.  [default: train]"),
)

machine_options = _together(
    click.option(
        "--threads",
        type=click.IntRange(1, MAX_THREADS),
        callback=_threads,
        help="[default: all cores]",
    ),
    click.option(
        "--memory",
        metavar="8gb",
        callback=_memory,
        help="Train side by side only as far as this allows.  [default: 8gb, or what there is]",
    ),
)
