"""The commands that change a vocabulary, `extend` and `trim`, and `resize`, which follows them."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click

import montok
from montok.formats.extension_record import METHODS
from montok.models.resizing.options import CALIBRATIONS, INITIALISERS, Initialisation
from montok.runtime.shell import command_line
from montok_cards.model_card import NEEDS_NO_TRAINING, NEEDS_TRAINING
from montok_publisher.cli import options as shared
from montok_publisher.cli.options import choice, option, with_corpora
from montok_publisher.cli.terminal import run, say, warn

if TYPE_CHECKING:
    from montok.extension.api import Extended
    from montok.extension.plan import ExtensionPlan

_eval_option = option(
    "--eval CORPUS",
    "Text to score the result on. Repeatable.  [default: held-out documents of the corpus]",
    multiple=True,
)
_overwrite_option = option("--overwrite", "Replace another tokenizer in the --out folder.")

# How new tokens are learned. `adapt` has these options too.
learning_options = shared.together(
    option(
        "--join-marks/--no-join-marks",
        "Keep combining marks in their words, where the base's split cuts at them.  "
        "[default: if the text needs it, as Indic scripts and Thai do]",
        default=None,
    ),
    option(
        "--keep-normalizer",
        "Keep the base's normaliser even if it deletes the language's accents or vowel signs.",
    ),
    shared.runtime_option,
    option(
        "--lang LANG",
        "The language, such as hin_deva or hindi. It selects the script of the new tokens, and the "
        "files of an --eval folder.  [default: the main scripts of the text]",
    ),
    option(
        "--only-script/--no-only-script",
        "Learn tokens only in the language's script, so that other scripts keep their ids.",
        default=True,
    ),
)


@click.command()
@click.argument("base")
@option("--corpus CORPUS", "Text to learn from. Repeatable.", multiple=True)
@option("--donor TOKENIZER", "Learn from this tokenizer's tokens instead of a corpus.")
@option("--add N", "Number of new tokens. Required, except for swap.", type=int)
@option("--out DIR", "The folder to write. Required, except for --dry-run.")
@choice(
    "--method",
    METHODS,
    "add continues the base's training. replace first removes the base's tokens of the script. "
    "expand stores the new tokens as added tokens. swap takes all of --donor's vocabulary.",
)
@learning_options
@choice(
    "--clean",
    ["nfc", "nfkc", "indic"],
    "Normalise the training text in this way. The tokenizer is not changed. Repeatable.",
    multiple=True,
    default=(),
)
@shared.size_option
@option("--min-frequency N", "A new token must occur at least this often.", default=2)
@_eval_option
@shared.suite_options
@_overwrite_option
@option("--dry-run", "Check the arguments and print the plan.")
@shared.corpus_options
@shared.threads_option
def extend(base: str, out: str | None, overwrite: bool, dry_run: bool, **options: Any) -> None:
    """Give a model's tokenizer new tokens for a language.

    BASE is a BPE, Unigram or WordPiece tokenizer: a Hub model id, a model folder, a tokenizer's
    file or a montok name. Afterwards, `montok resize` fits the model to the new tokenizer.

    \b
    Example:
      montok extend openai-community/gpt2 --corpus hindi.txt --add 8000 --out tok
    """
    from montok.extension import api
    from montok.extension.plan import ExtensionPlan, ExtensionRequest

    _skip_torch()
    options = with_corpora(options)
    if dry_run:
        plan = ExtensionPlan(base, ExtensionRequest(**options))
        if out is not None:
            api.check_destination(out, overwrite, plan.base)
        _print_plan(plan)
    else:
        result = run(api.extend, base, out=out or "", overwrite=overwrite, **options)
        _print_result(result, base, str(out))


@click.command()
@click.argument("base")
@option("--corpus CORPUS", "Text whose tokens to keep. Repeatable.", multiple=True, required=True)
@option("--vocab N", "Keep exactly N tokens.  [default: all that are used]", type=int)
@option("--out DIR", "The folder to write.", required=True)
@shared.size_option
@_eval_option
@shared.runtime_option
@shared.suite_options
@_overwrite_option
@shared.corpus_options
def trim(base: str, out: str, **options: Any) -> None:
    """Keep only the tokens that some languages need.

    BASE is a tokenizer, as for `montok extend`. Special tokens, bytes and the tokens of the chat
    template always stay. Afterwards, `montok resize` makes the model smaller, and the smaller
    model computes the same on the corpus as before.

    \b
    Example:
      montok trim FacebookAI/xlm-roberta-base --corpus hindi.txt --out tok
    """
    _skip_torch()
    _print_result(run(montok.trim, base, out=out, **with_corpora(options)), base, out)


@click.command()
@click.argument("model")
@option("--tokenizer DIR", "Folder that extend or trim wrote.", required=True)
@option("--out DIR", "Folder to write. Must be new or empty.", required=True)
@option(
    "--init NAME",
    f"How to initialise the new embedding rows: {', '.join(INITIALISERS)}.",
    default=Initialisation.init,
)
@option("--output-init NAME", "The same for an untied output head.  [default: as --init]")
@choice(
    "--calibrate",
    CALIBRATIONS,
    "Scale the new rows of these matrices to the median norm of the old rows.",
    default=None,
)
@option("--pad-to-multiple-of N", "Add padding rows up to a multiple of N.", type=int)
@option("--seed N", "Random seed for the hf-default and focus initialisers.", default=0)
@option(
    "--encoder MODEL",
    "Text encoder for the encoder-weighted initialiser.",
    default=Initialisation.encoder,
)
@option("--corpus CORPUS", "Text for the focus initialiser. Repeatable.", multiple=True)
@option("--size 20mb", "How much of --corpus to read.", default=Initialisation.size)
@shared.corpus_options
@shared.device_option
@option(
    "--link",
    "Hard-link unchanged shards instead of copying them. Saving over a linked shard later would "
    "change MODEL too.",
)
@option("--dry-run", "Check the model, and print what would be written.")
def resize(model: str, tokenizer: str, out: str, **options: Any) -> None:
    """Fit a model's embeddings to an extended or trimmed tokenizer.

    MODEL is the folder or Hub model id that the tokenizer came from. montok writes a copy of MODEL
    with one embedding row for each token, without loading or changing MODEL. The rows of new tokens
    need training afterwards.

    \b
    Example:
      montok resize HuggingFaceTB/SmolLM2-135M-Instruct --tokenizer tok --out model
    """
    resized = run(montok.resize_checkpoint, model, tokenizer, out, **with_corpora(options))
    old_mb, mb = resized.old_size / 1e6, resized.size / 1e6
    say(f"Tokens: {resized.new_tokens:,} new, {resized.removed_tokens:,} removed")
    say(f"Rows: {resized.old_rows:,} -> {resized.rows:,}{', tied head' if resized.tied else ''}")
    for name, initialiser in resized.tensors.items():
        say(f"  {name}: {initialiser}" if resized.new_tokens else f"  {name}")
    if resized.rows < resized.old_rows:
        say(f"Size: {old_mb:,.1f} -> {mb:,.1f} MB, {1 - mb / old_mb:.0%} smaller")
    if resized.left_behind:
        say(f"Not copied, as they may hold the old vocabulary: {', '.join(resized.left_behind)}")
    say(f"{'Would write' if options['dry_run'] else 'Wrote'} {mb:,.1f} MB to {resized.folder}")
    say(NEEDS_TRAINING if resized.new_tokens else NEEDS_NO_TRAINING)
    if resized.new_tokens and resized.can_warm:
        say(f"Next: montok warm {command_line([out])} --corpus CORPUS --out DIR")


def _skip_torch() -> None:
    """Keep transformers from importing torch, which takes seconds and which no tokenizer needs.

    This lasts for the whole process, so it is skipped if another program has called the command.
    """
    if sys.argv[1:2] == [click.get_current_context().info_name]:
        sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # Or it would warn of that.


def _print_result(result: "Extended", base: str, out: str) -> None:
    summary = result.summary
    new, removed = f"{summary['tokens_spliced']:,} new", f"{summary['tokens_removed']:,} removed"
    change = {"add": new, "expand": new, "trim": removed}.get(
        summary["method"], f"{new}, {removed}"
    )
    say(f"Tokens: {summary['size_before']:,} -> {summary['size_after']:,} ({change})")
    for score in summary["scores"]:
        figures = f"Fertility: {score['fertility_before']:.3f} -> {score['fertility_after']:.3f}"
        if score["unspaced_script"]:  # Without spaces, a "word" is a whole phrase.
            figures = f"Length: {score['tokens_before']:,} -> {score['tokens_after']:,} tokens"
        say(
            f"{figures} on {score['text']}, where {score['documents_changed']:,} of "
            f"{score['documents']:,} documents have other tokens"
        )
        if score["unknown_before"] or score["unknown_after"]:
            before = score["unknown_before"] / score["tokens_before"]
            after = score["unknown_after"] / score["tokens_after"]
            say(f"Unknown tokens: {before:.2%} -> {after:.2%}")
    is_model = result.base and result.base.settings.model_config and not base.endswith(".json")
    arguments = command_line([base if is_model else "MODEL", "--tokenizer", out, "--out", "DIR"])
    say(f"Wrote {out}. Next: montok resize {arguments}")
    for note in summary["notes"]:
        warn(f"Note: {note}")


def _print_plan(plan: "ExtensionPlan") -> None:
    request, base = plan.request, plan.base.file
    kind = "SentencePiece-style BPE" if base.kind == "BPE" else base.kind
    split = "the base's"
    if request.method == "swap":
        split = "the donor's"
    elif plan.base.settings.can_join_marks(base):
        if request.join_marks:
            split += ", with combining marks joined"
        elif request.join_marks is None and not plan.base.has_fixed_pipeline:
            split += ", with combining marks joined if the text needs it"
    if base.byte_level:
        kind = f"byte-level {base.kind}"
    say(f"Base: {base.label}, {kind} of {base.size:,} tokens")
    say(f"Method: {request.method}" + (f", {request.add:,} new tokens" if request.add else ""))
    if plan.donor:
        say(f"Donor: {plan.donor.label}")
    say(*(f"Corpus: {source.name}" for source in plan.sources))
    say(f"Script: {plan.script or 'to be found from the text'}")
    say(f"Split: {split}")
    say(f"Cleaning: {', '.join(plan.cleaners) or 'none'}")
    say("Nothing was written.")
