"""Commands that make and check a suite."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import click

from montok.corpus import Corpus
from montok.pipeline import NORMALIZERS, SPECIAL_TOKENS, Pipeline
from montok_manifests.names import SCALINGS
from montok_publisher.cli.terminal import print_entries, say, showing_progress, warn
from montok_publisher.job import DEFAULT_VOCAB, Job

F = TypeVar("F", bound=Callable[..., Any])

MAX_THREADS = 1024


def corpus_options(command: F) -> F:
    """How to read text. The names are those of `Corpus`'s fields."""
    options = (
        click.option("--text-field", default="text", help="The field or column with the text."),
        click.option("--encoding", default="utf-8", help="The encoding of every text file."),
        click.option("--quotes/--no-quotes", default=True, help='Whether " quotes CSV/TSV cells.'),
        click.option("--config", metavar="NAME", help="The config of a Hub dataset."),
        click.option("--split", metavar="NAME", help="Its split.  [default: train]"),
    )
    for option in reversed(options):
        command = option(command)
    return command


def _sizes(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> list[int]:
    try:
        return [int(size) for size in ",".join(values).replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter("give whole numbers, as in 8192,16384.") from None


def _eval_corpus(text: Corpus, sources: tuple[str, ...], config: str | None, split: str) -> Corpus:
    # A split would turn a mistyped `data/test` into a Hub dataset, so it is set only for one.
    on_hub = config or text.split or any(source.startswith("hf://") for source in sources)
    return replace(text, sources=sources, config=config, split=split if on_hub else None)


def _choice(choices: tuple[str, ...]) -> dict[str, Any]:
    return {"type": click.Choice(choices, case_sensitive=False), "default": choices[0]}


@click.command()
@click.argument("corpus", nargs=-1, required=True)
@click.option("--lang", metavar="LANG", required=True, help="Language and script, as in vie_latn.")
@click.option("--out", metavar="DIR", required=True, help="The suite to create or add to.")
@click.option("--type", default="bpe", help="The kind of tokenizer.")
@click.option(
    "--vocab",
    metavar="N,N,...",
    multiple=True,
    default=[",".join(map(str, DEFAULT_VOCAB))],
    callback=_sizes,
    help="Vocabulary sizes, special tokens included.",
)
@click.option("--size", metavar="300mb", help="How much text to read.  [default: all]")
@click.option("--scaling", **_choice(SCALINGS), help="scaled reads size x byte premium.")
@click.option("--byte-premium", type=float, help="For a language that montok does not list.")
@click.option(
    "--eval",
    metavar="CORPUS",
    multiple=True,
    help="Text to score on; repeatable.  [default: up to 1% of the corpus, held out]",
)
@click.option("--eval-config", help="The config, if --eval is a Hub dataset.  [default: --config]")
@click.option("--eval-split", default="test", help="The split, if --eval is a Hub dataset.")
@click.option("--pretokenizer", metavar="marks|gpt2|REGEX", default="marks", help="The split.")
@click.option("--normalize", **_choice(NORMALIZERS), help="The Unicode normaliser.")
@click.option(
    "--special",
    metavar="TOKEN",
    multiple=True,
    default=SPECIAL_TOKENS,
    help="Special tokens, in order of id; repeatable. They replace the defaults.",
)
@click.option("--min-frequency", default=2, help="Merge no pair that is rarer than this.")
@corpus_options
@click.option("--credit", help="Whose text this is, or its address, for the card.")
@click.option("--data-license", help="The licence of the text, for the card.")
@click.option("--license", help="The licence of the tokenizers, as a Hub id such as apache-2.0.")
@click.option("--threads", type=click.IntRange(1, MAX_THREADS), help="[default: all cores]")
@click.option("--overwrite", is_flag=True, help="Replace tokenizers of the same name.")
def train(
    corpus: tuple[str, ...],
    out: str,
    eval: tuple[str, ...],
    eval_config: str | None,
    eval_split: str,
    pretokenizer: str,
    normalize: str,
    special: tuple[str, ...],
    threads: int | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Train tokenizers for one language, validate them and add them to a suite.

    CORPUS is a file (text with a document a line, JSON Lines, CSV, TSV or Parquet; plain, gz, bz2,
    xz or zst), a folder, a glob, hf://datasets/ORG/NAME/FILE, or hf://datasets/ORG/NAME.

    \b
    Example:
      montok train vie_latn.txt --lang vie_latn --vocab 8192,16384,32768 --out suite
    """
    if threads:
        os.environ["RAYON_NUM_THREADS"] = str(threads)  # tokenizers has a pool of its own.
    reader = ("text_field", "encoding", "quotes", "config", "split")
    text = Corpus(corpus, **{key: options.pop(key) for key in reader})
    scored_on = _eval_corpus(text, eval, eval_config or text.config, eval_split) if eval else None
    job = Job(text, pipeline=Pipeline(pretokenizer, normalize, special), eval=scored_on, **options)
    from montok_publisher import build

    with showing_progress() as progress:
        made = build.train(job, out, threads=threads, overwrite=overwrite, progress=progress)
    print_entries(made.tokenizers)
    for skip in made.skipped:
        say(f"Skipped {skip.name}: {skip.reason}.")
    if not made.tokenizers[0].scores:
        warn("The corpus has too few short documents to hold any out. Give --eval for scores.")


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
