"""Commands that work on a model."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from montok.corpus import Corpus
from montok.embeddings import options
from montok_publisher.cli.options import corpus_options, take_reading
from montok_publisher.cli.terminal import say, showing_progress

if TYPE_CHECKING:
    from montok.embeddings.resizing import Resized

_device = click.option("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps.")
_initialiser: dict[str, Any] = {"type": click.Choice(options.INITIALISERS), "metavar": "NAME"}


@click.command()
@click.argument("model")
@click.option("--tokenizer", metavar="DIR", required=True, help="What `montok extend` wrote.")
@click.option("--out", metavar="DIR", required=True, help="A new or empty folder.")
@click.option(
    "--init",
    **_initialiser,
    default="mean",
    help=f"How new rows start: {', '.join(options.INITIALISERS)}.",
)
@click.option("--output-init", **_initialiser, help="For an untied head.  [default: as --init]")
@click.option(
    "--calibrate",
    type=click.Choice(options.CALIBRATIONS),
    help="Give these new rows the median length of the old ones. Not for a tied head.",
)
@click.option("--pad-to-multiple-of", metavar="N", type=int, help="Round the rows up, as to 128.")
@click.option("--seed", default=0, help="For hf-default and focus.")
@click.option(
    "--encoder", metavar="MODEL", default=options.DEFAULT_ENCODER, help="For encoder-weighted."
)
@click.option("--corpus", metavar="CORPUS", multiple=True, help="For focus: text in the language.")
@click.option("--size", default=options.DEFAULT_FOCUS_SIZE, help="How much of that to read.")
@corpus_options
@_device
@click.option(
    "--link",
    is_flag=True,
    help="Hard-link the unchanged shards. Writing into one later would change MODEL too.",
)
@click.option("--dry-run", is_flag=True, help="Check the model, and print what would be written.")
def resize(
    model: str, tokenizer: str, out: str, corpus: tuple[str, ...], dry_run: bool, **settings: Any
) -> None:
    """Fit a model's embeddings to an extended tokenizer.

    MODEL is the folder or Hub model id whose tokenizer was extended. It is never loaded or
    changed. The result needs continued training.

    \b
    Example:
      montok resize HuggingFaceTB/SmolLM2-135M-Instruct --tokenizer tok --out model
    """
    from montok.embeddings.resizing import resize_checkpoint

    reading = take_reading(settings)
    text = Corpus(corpus, **reading) if corpus else None
    with showing_progress() as progress:
        resized = resize_checkpoint(
            model, tokenizer, out, corpus=text, dry_run=dry_run, progress=progress, **settings
        )
    _print_resized(resized)
    say(f"{'Would write' if dry_run else 'Wrote'} {resized.size / 1e6:,.1f} MB to {resized.folder}")
    say(options.TRAIN_NEXT)


def _print_resized(resized: "Resized") -> None:
    say(f"Tokens: {resized.new_tokens:,} new, {resized.removed_tokens:,} removed")
    say(f"Rows: {resized.old_rows:,} -> {resized.rows:,}{', tied head' * resized.tied}")
    for name, initialiser in resized.tensors.items():
        say(f"  {name}: {initialiser}")
    say(f"Shards: {len(resized.rewritten)} rewritten, {len(resized.unchanged)} unchanged")
    if resized.left_behind:
        say(f"Left behind, as they may hold the old vocabulary: {', '.join(resized.left_behind)}")


@click.command()
@click.argument("model")
@click.option("--corpus", metavar="CORPUS", multiple=True, required=True, help="Held-out text.")
@corpus_options
@click.option("--max-documents", metavar="N", type=int, help="Score only the first N.")
@click.option(
    "--window",
    metavar="TOKENS",
    type=int,
    help=f"The longest context.  [default: {options.DEFAULT_WINDOW}, or the model's if shorter]",
)
@click.option(
    "--stride", metavar="TOKENS", type=int, help="How far it moves.  [default: a quarter of it]"
)
@_device
@click.option(
    "--dtype", type=click.Choice(options.DTYPES), default=options.DTYPES[0], help="To score in."
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def bpb(model: str, corpus: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Score a causal language model in bits per byte.

    MODEL is a folder or a Hub model id. Lower is better, and unlike a loss per token the figure
    compares across tokenizers: score the base on the same text. On a CPU, start with a few
    documents.

    \b
    Example:
      montok bpb model --corpus held_out.txt --max-documents 20
    """
    from montok.embeddings.scoring import bits_per_byte

    reading = take_reading(settings)
    with showing_progress() as progress:
        score = bits_per_byte(model, Corpus(corpus, **reading), progress=progress, **settings)
    if as_json:
        click.echo(json.dumps(asdict(score), indent=2))
        return
    say(f"{score.bpb:.4f} bits per byte")
    say(f"{score.documents:,} documents, {score.bytes:,} bytes, {score.tokens:,} tokens")
    say(score.signature)
