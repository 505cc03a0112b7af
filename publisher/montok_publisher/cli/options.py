"""How a command declares its options, and the options that several commands share."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

import click

from montok.corpus import Corpus, EvalCorpus
from montok.corpus.spec import DOCUMENTS
from montok.formats.llama_cpp import RUNTIME
from montok.suites.stores import DEFAULT_REPO
from montok_manifests.names import parse_size

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

MAX_THREADS = 1024


def option(usage: str, help: str, keyword: str = "", **settings: Any) -> Decorator:
    """An option, written as the help shows it: `--out DIR` takes a value, and `--pr` does not.

    `keyword` names the function's parameter, if the flag does not. `settings` are click's.
    """
    flag, _, value = usage.partition(" ")
    settings |= {"metavar": value} if value else {"is_flag": True}
    return click.option(flag, *filter(None, [keyword]), help=help, **settings)


def choice(flag: str, choices: Sequence[str], help: str, **settings: Any) -> Decorator:
    """An option that takes one of `choices`, by default the first."""
    settings.setdefault("default", choices[0])
    kind = click.Choice(choices, case_sensitive=False)
    return click.option(flag, type=kind, help=help, **settings)


def listed(
    usage: str, help: str, kind: Callable[[str], Any] = str, expected: str = "", keyword: str = ""
) -> Decorator:
    """An option that takes a list, with commas or by repetition. `expected` describes the list."""

    def parse(ctx: click.Context, param: click.Parameter, lists: Sequence[str]) -> list[Any]:
        separator = "," if kind is str else "[, ]+"  # A language's name may have a space.
        try:
            return [kind(item) for each in lists for item in re.split(separator, each.strip(", "))]
        except ValueError:
            raise click.BadParameter(f"give {expected}.") from None

    return option(usage, help, keyword, multiple=True, callback=parse)


def together(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for one in reversed(options):
            command = one(command)
        return command

    return decorate


def take_reading(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the values of `corpus_options` from a command's options, and return them."""
    return {each.name: options.pop(each.name) for each in fields(Corpus)[1:]}


def with_corpora(options: dict[str, Any]) -> dict[str, Any]:
    """Move the reading options into `corpus` and `eval`, as the Python functions take them."""
    reading = take_reading(options)
    options["corpus"] = Corpus(options["corpus"], **reading) if options["corpus"] else None
    if "eval" in options:
        reading |= {"config": None, "split": None}  # These select from `corpus` only.
        options["eval"] = [EvalCorpus(each, **reading) for each in options["eval"]]
    return options


def _threads(ctx: click.Context, param: click.Parameter, threads: int | None) -> int | None:
    if threads:
        os.environ["RAYON_NUM_THREADS"] = str(threads)  # tokenizers has a pool of its own.
    return threads


def _memory(ctx: click.Context, param: click.Parameter, size: str | None) -> int | None:
    try:
        return None if size is None else parse_size(size)
    except ValueError:
        raise click.BadParameter("give an amount with a unit, as in 16gb.") from None


# How to read text. Each option sets the field of `Corpus` that has its name.
corpus_options = together(
    choice(
        "--documents",
        DOCUMENTS,
        "What counts as one document in a plain text file. With paragraphs or files, tokens can "
        "hold newlines.",
    ),
    option(
        "--text-field NAME",
        "The field or column that holds the text: a name, a path such as translation.af, or a "
        "column's number in a table without a header.",
        default=Corpus.text_field,
    ),
    option("--encoding NAME", "Character encoding of the corpus files.", default=Corpus.encoding),
    option(
        "--quotes/--no-quotes",
        'With --no-quotes, " is an ordinary character in CSV and TSV files.',
        default=True,
    ),
    option("--config NAME", "Which config of a Hub dataset to read."),
    option("--split NAME", "Which split of a dataset to read.  [default: train]"),
)
# Where montok names are looked up.
suite_options = together(
    option(
        "--repo DIR|ORG/NAME",
        "The suite in which to look up tokenizer names: a folder or a Hub dataset.  "
        f"[default: $MONTOK_REPO, else {DEFAULT_REPO}]",
    ),
    option("--revision REV", "Branch, tag or commit of the Hub repo."),
)
recipe_arguments = together(
    click.argument("recipe"), click.argument("overrides", metavar="[KEY=VALUE]...", nargs=-1)
)
json_option = option("--json", "Print the result as JSON.", "as_json")
size_option = option("--size 300mb", "Read at most this much of the corpus.  [default: all]")
runtime_option = option(
    f"--for {RUNTIME}",
    "Use only a pre-tokenizer and a normaliser that this runtime implements, so that the "
    "tokenizer can be exported to it.",
    "runtime",
    type=click.Choice([RUNTIME], case_sensitive=False),
)
device_option = option(
    "--device NAME", "Device to run the model on: auto, cpu, cuda, cuda:N or mps.", default="auto"
)
threads_option = option(
    "--threads N",
    "Number of threads to use.  [default: all cores]",
    type=click.IntRange(1, MAX_THREADS),
    callback=_threads,
)
memory_option = option(
    "--memory 8gb",
    "Most memory to use. A corpus that needs more is refused before training.  "
    "[default: all of the machine's, with 8gb for steps that run in parallel]",
    callback=_memory,
)
