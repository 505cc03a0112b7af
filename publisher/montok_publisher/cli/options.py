"""Options that several commands share."""

import os
from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

import click

from montok.corpus import Corpus
from montok.formats.llama_cpp import RUNTIME
from montok.suites.stores import DEFAULT_REPO
from montok_manifests.names import parse_size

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


def take_reading(settings: dict[str, Any]) -> dict[str, Any]:
    """Remove what `corpus_options` gave from a command's settings."""
    return {f.name: settings.pop(f.name) for f in fields(Corpus) if f.name in settings}


# Where montok names are looked up.
suite_options = _together(
    click.option(
        "--repo",
        metavar="DIR|ORG/NAME",
        help="The suite of montok names: a folder, or a Hub dataset.  "
        f"[default: $MONTOK_REPO, else {DEFAULT_REPO}]",
    ),
    click.option("--revision", metavar="REV", help="That suite's branch, tag or commit."),
)

runtime_option = click.option(
    "--for",
    "runtime",
    type=click.Choice([RUNTIME], case_sensitive=False),
    help="Choose a split and a normaliser that this runtime implements.",
)

threads_option = click.option(
    "--threads",
    metavar="N",
    type=click.IntRange(1, MAX_THREADS),
    callback=_threads,
    help="How many to work with.  [default: all cores]",
)

machine_options = _together(
    threads_option,
    click.option(
        "--memory",
        metavar="8gb",
        callback=_memory,
        help="Train side by side only as far as this allows.  [default: 8gb, or what there is]",
    ),
)
