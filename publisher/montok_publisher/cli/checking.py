"""Commands that check a suite, and mend what is derived from its manifests."""

from typing import Any

import click

from montok.corpus import Corpus
from montok_publisher.cli.options import corpus_options
from montok_publisher.cli.terminal import say, showing_progress


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--eval", metavar="CORPUS", multiple=True, help="More text that must round-trip.")
@corpus_options
def validate(folder: str, eval: tuple[str, ...], **reader: Any) -> None:
    """Check every tokenizer of a suite, its hash, and the index.

    \b
    Example:
      montok validate suite --eval held_out.txt
    """
    from montok_publisher.validation import validate_suite

    with showing_progress() as progress:
        report = validate_suite(folder, Corpus(eval, **reader) if eval else None, progress)
    for fault in report.faults:
        say(fault)
    verdict = "is not valid" if report.faults else "is valid"
    say(f"{folder} {verdict}. Tokenizers: {report.tokenizers}. Faults: {len(report.faults)}.")
    if report.faults:
        click.get_current_context().exit(1)


@click.command()
@click.argument("folder", metavar="DIR")
def card(folder: str) -> None:
    """Write a suite's card and index again from its manifests.

    \b
    Example:
      montok card suite
    """
    from montok_publisher.suite import refresh_card

    refresh_card(folder)
    say(f"Wrote the card and the index of {folder}")
