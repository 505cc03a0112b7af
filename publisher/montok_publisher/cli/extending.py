"""The command that gives an existing tokenizer new tokens."""

import atexit
import gc
import os
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from montok.corpus import Corpus
from montok.extension.record import METHODS
from montok_publisher.cli.options import corpus_options, suite_options, take_reading, threads_option
from montok_publisher.cli.terminal import say, showing_progress, warn

if TYPE_CHECKING:
    from montok.extension.planning import Plan


@click.command()
@click.argument("base")
@click.option("--corpus", metavar="CORPUS", multiple=True, help="Text to learn from. Repeatable.")
@click.option("--donor", metavar="TOKENIZER", help="Learn from its vocabulary, without a corpus.")
@click.option("--add", metavar="N", type=int, required=True, help="How many new tokens.")
@click.option("--out", metavar="DIR", help="The folder to write.  [required, but for --dry-run]")
@click.option(
    "--method",
    type=click.Choice(METHODS),
    default="add",
    help="add continues BPE. replace first removes the base's tokens of the script. "
    "expand uses added tokens.",
)
@click.option(
    "--join-marks",
    is_flag=True,
    help="Repair a split that cuts at combining marks, as Indic scripts and Thai need.",
)
@click.option("--lang", metavar="LANG", help="hin_deva or hindi: selects the script.")
@click.option("--only-script", is_flag=True, help="Keep the new tokens to that script.")
@click.option(
    "--clean",
    type=click.Choice(["nfc", "nfkc", "indic"]),
    multiple=True,
    help="Clean the training text. Repeatable.",
)
@click.option("--size", metavar="300mb", help="Read only this much of the corpus.")
@click.option("--min-frequency", default=2, help="The fewest uses that earn a token.")
@click.option(
    "--eval",
    metavar="CORPUS",
    multiple=True,
    help="Text to score on, not a held-out share. Repeatable.",
)
@suite_options
@click.option("--overwrite", is_flag=True, help="Replace another tokenizer in that folder.")
@click.option("--dry-run", is_flag=True, help="Check the arguments, and print the plan.")
@corpus_options
@threads_option
def extend(
    base: str,
    corpus: tuple[str, ...],
    eval: tuple[str, ...],
    out: str | None,
    overwrite: bool,
    dry_run: bool,
    **options: Any,
) -> None:
    """Give a model's tokenizer new tokens for a language.

    BASE is a BPE tokenizer: a Hub model id, a model folder, a tokenizer.json, a SentencePiece
    .model or a montok name. `montok resize` then fits the model to the result.

    \b
    Example:
      montok extend openai-community/gpt2 --corpus hindi.txt --add 8000 --join-marks --out tok
    """
    from montok.extension.extending import carry_out, check_destination
    from montok.extension.planning import Request, plan_extension

    reading = take_reading(options)
    # --config and --split select from --corpus alone.
    scored_on = [replace(Corpus(each, **reading), config=None, split=None) for each in eval]
    request = Request(
        corpus=Corpus(corpus, **reading) if corpus else None, eval=scored_on, **options
    )
    if dry_run:
        plan = plan_extension(base, request)
        if out is not None:
            check_destination(plan, out, overwrite)
        _print_plan(plan)
        return
    atexit.register(gc.freeze)  # Or Python's exit searches all of numba for cycles, to no end.
    with showing_progress() as progress:
        extended = carry_out(base, request, out or "", overwrite, progress)
    summary = extended.summary
    _print_summary(summary)
    bare = extended.record.roles_guessed or os.path.isfile(base)  # noqa: PTH113 (it may be no path)
    arguments = shlex.join(["MODEL" if bare else base, "--tokenizer", str(out), "--out", "DIR"])
    say(f"Wrote {out}. Next: montok resize {arguments}")
    for note in summary["notes"]:
        warn(f"Note: {note}")
    for warning in summary["warnings"]:  # Last, where the eye falls.
        warn(f"WARNING: {warning}")


def _print_plan(plan: "Plan") -> None:
    request, base = plan.request, plan.base
    kind = "byte-level" if base.byte_level else "SentencePiece-style"
    say(f"Base: {base.label}, {kind} BPE of {base.size:,} tokens")
    say(f"Method: {request.method}, {request.add:,} new tokens")
    if plan.donor:
        say(f"Donor: {plan.donor.label}")
    for source in plan.sources:
        say(f"Corpus: {source.name}")
    say(f"Script: {plan.script or 'to be found from the text'}")
    say(f"Split: {plan.split_in_words}")
    say(f"Cleaning: {', '.join(plan.clean) or 'none'}")
    say("Nothing was written.")


def _print_summary(summary: Mapping[str, Any]) -> None:
    removed = f", {summary['tokens_removed']:,} removed" * (summary["method"] == "replace")
    say(
        f"Tokens: {summary['size_before']:,} -> {summary['size_after']:,} "
        f"({summary['tokens_spliced']:,} new{removed})"
    )
    for score in summary["scores"]:
        say(
            f"Fertility: {score['fertility_before']:.3f} -> {score['fertility_after']:.3f} "
            f"on {score['text']}, where {score['documents_changed']:,} of "
            f"{score['documents']:,} documents have new ids"
        )
