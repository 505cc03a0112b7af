"""The command that chooses a tokenizer to pre-train with."""

from typing import Any

import click

import montok
from montok.evaluation.choice.api import DEFAULT_SAMPLE
from montok.evaluation.results import DEFAULT_CONTEXT
from montok_publisher.cli.options import corpus_options, json_option, option, with_corpora
from montok_publisher.cli.terminal import aligned, print_json, run, say, warn


@click.command()
@click.argument("suite")
@option("--lang LANG", "The model's language, as in vie_latn or vietnamese.", required=True)
@option(
    "--corpus CORPUS",
    "The text that the model will train on or, with --tokens, a sample of it.",
    multiple=True,
    required=True,
)
@option("--parameters 300M", "The model's parameters, not counting its embeddings.", required=True)
@option(
    "--tokens 6B",
    "The number of tokens that the model will train on. Give it if the corpus is a sample.  "
    "[default: 20 for each parameter, but at most 4 passes over the corpus]",
)
@option("--width N", "The model's hidden size.  [default: the usual one for its size]", type=int)
@option("--context N", "The model's context length in tokens.", default=DEFAULT_CONTEXT)
@option("--size SIZE", "How much of the corpus to measure on.", default=DEFAULT_SAMPLE)
@option("--revision REV", "Branch, tag or commit of a suite on the Hub.")
@json_option
@option("--html FILE", "Also write a report with charts.")
@corpus_options
def choose(as_json: bool, **options: Any) -> None:
    """Choose the tokenizer of a suite to pre-train a model with.

    SUITE is a folder, or a dataset on the Hub. The vocabulary size comes from a published scaling
    law. Among tokenizers of that size, a bigram model's loss on held-out text picks the type.

    \b
    Example:
      montok choose suite --lang vie_latn --corpus vietnamese.txt --parameters 300M
    """
    result = run(montok.choose, **with_corpora(options))
    if options["html"]:
        warn(f"Wrote {options['html']}")
    if as_json:
        rows = [vars(each) | {"type": each.name.type} for each in result.candidates]
        print_json(vars(result) | {"candidates": rows})
        return
    from montok.evaluation.choice.reasons import footnote, table

    heading = f"Pre-train with {result.choice}", f"  {result.load}"
    for paragraph in filter(None, (heading, result.reasons, result.warnings)):
        say(*paragraph, "")
    candidates = table(result)
    say(*aligned([candidates.header, *candidates.rows], candidates.names), footnote(result))
