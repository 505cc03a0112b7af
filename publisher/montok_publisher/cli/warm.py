"""The commands that load a whole model: `warm`, `adapt` and `bpb`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import click

import montok
from montok.models.warming import options as defaults
from montok_publisher.cli import options as shared
from montok_publisher.cli.extend import learning_options
from montok_publisher.cli.options import choice, option, with_corpora
from montok_publisher.cli.terminal import aligned, print_json, run, say, warn

_corpus_and_budget = shared.together(
    click.argument("model"),
    option("--corpus CORPUS", "Text to train on. Repeatable.", multiple=True, required=True),
    option("--out DIR", "New or empty folder to write the model to.", required=True),
    option(
        "--minutes M",
        "Time limit for the whole command, including loading and scoring.  "
        f"[default: {defaults.DEFAULT_MINUTES}]",
        type=float,
    ),
    option(
        "--tokens N",
        "Train on N tokens, in place of a time limit. On a CPU, the result is reproducible.",
        type=int,
    ),
)

_training = shared.together(
    shared.device_option,
    choice(
        "--dtype",
        defaults.TRAINING_DTYPES,
        "Precision to run the model in. auto is bfloat16 if the hardware supports it.",
        default="auto",
    ),
    option("--seed N", "Seed for the order of the text and all other choices.", default=0),
    option("--window TOKENS", "Length of one training sequence.", default=defaults.DEFAULT_WINDOW),
    option(
        "--batch N",
        "Number of sequences in one training step.  "
        f"[default: {defaults.CPU_BATCH}; on a GPU, what fits, up to {defaults.LARGEST_GPU_BATCH}]",
        type=int,
    ),
    option(
        "--adapter/--no-adapter",
        "Also train the linear layers, through an adapter that is merged in.  "
        "[default: if the model knows the language, and writes in its script]",
        default=None,
    ),
    option("--size 300mb", "How much of the corpus to read.", default=defaults.DEFAULT_SIZE),
    shared.corpus_options,
    shared.json_option,
)


@click.command()
@_corpus_and_budget
@_training
def warm(as_json: bool, **options: Any) -> None:
    """Train the new rows of a resized model.

    MODEL is a folder that `montok resize` wrote. The rows that score best on held-out text are
    written. If the command is interrupted, run it again to resume from its last checkpoint.

    \b
    Example:
      montok warm resized --corpus hindi.txt --minutes 15 --out model
    """
    from montok.models.warming import api

    with _interruptible(options["out"]):
        warmed = run(api.warm, **with_corpora(options))
    if not api.is_first_process():
        return
    if as_json:
        print_json(asdict(warmed) | {"before": warmed.before, "after": warmed.after})
        return
    _print_training(warmed)
    if copying := warmed.copying:
        base = f"{copying.base:.3f} in the base, " if copying.base else ""
        say(f"Bits per byte when copying a sentence: {base}{copying.result:.3f} now")
    say(f"Wrote {warmed.folder}")


@click.command()
@_corpus_and_budget
@option(
    "--add N",
    "Number of tokens to add.  [default: 8000, or fewer if the budget cannot teach that many]",
    type=int,
)
@option(
    "--eval CORPUS",
    "Text from another source, on which to compare the result with the base. Repeatable.",
    multiple=True,
)
@learning_options
@option("--init NAME", "How to initialise the new rows, as in `montok resize`.", default="mean")
@_training
def adapt(as_json: bool, **options: Any) -> None:
    """Give a model tokens for a language, and train them: extend, resize and warm in one.

    MODEL is a folder or a Hub model id. At the end, the result is compared with MODEL. If the
    command is interrupted, run it again to resume from its last checkpoint.

    \b
    Example:
      montok adapt HuggingFaceTB/SmolLM2-135M-Instruct --corpus hindi.txt --minutes 15 --out model
    """
    from montok.models.warming import comparison

    with _interruptible(options["out"]):
        adapted = run(montok.adapt, **with_corpora(options))
    if as_json:
        report = asdict(adapted)
        print_json(report | {"copying": report["warmed"]["copying"], "verdict": adapted.verdict})
        return
    if adapted.marks_joined:
        say("The tokenizer now keeps combining marks in their words.")
    _print_training(adapted.warmed)
    table = aligned(comparison.table(adapted.comparisons), 2)
    say("", *table, "", *adapted.verdict, f"Wrote {adapted.folder}")


@click.command()
@click.argument("model")
@option(
    "--corpus CORPUS",
    "Text to score, which the model was not trained on. Repeatable.",
    multiple=True,
    required=True,
)
@shared.corpus_options
@option("--max-documents N", "Score only the first N documents.", type=int)
@option(
    "--window TOKENS",
    "The most context that the model sees.  "
    f"[default: {defaults.SCORING_WINDOW}, or the model's context length if that is shorter]",
    type=int,
)
@option(
    "--stride TOKENS",
    "How far the window moves through a long document.  [default: a quarter of the window]",
    type=int,
)
@shared.device_option
@choice("--dtype", defaults.SCORING_DTYPES, "Precision to run the model in.", default="float32")
@shared.json_option
def bpb(as_json: bool, **options: Any) -> None:
    """Score a causal language model in bits per byte.

    MODEL is a folder or a Hub model id. Lower is better. Unlike a loss per token, the figure is
    comparable across tokenizers, so score the base on the same text. On a CPU, start with a few
    documents.

    \b
    Example:
      montok bpb model --corpus held_out.txt --max-documents 20
    """
    score = run(montok.bits_per_byte, **with_corpora(options))
    if as_json:
        print_json(asdict(score))
        return
    say(f"{score.bpb:.4f} bits per byte")
    say(f"{score.documents:,} documents, {score.bytes:,} bytes, {score.tokens:,} tokens")
    say(score.signature)


@contextmanager
def _interruptible(out: str) -> Iterator[None]:
    """After Ctrl-C, say how to resume."""
    from montok.models.warming.api import checkpoint_of

    try:
        yield
    except KeyboardInterrupt:
        if (checkpoint := checkpoint_of(out)).exists():
            warn(f"Run the same command to resume from {checkpoint}.")
        raise


def _print_training(warmed: defaults.Warmed) -> None:
    end = warmed.curve[-1]
    say(f"Trained {warmed.rows:,} rows on {end.tokens:,} tokens, in {end.seconds / 60:.1f} minutes")
    if warmed.layers:
        say(f"Merged an adapter into {len(warmed.layers):,} linear layers")
    say(f"Held-out {warmed.unit}: {warmed.before:.3f} as resized, {warmed.after:.3f} now")
