"""The commands that make a suite and keep it in order: `train`, `build`, `validate` and `card`."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click
import yaml
from click.core import ParameterSource

import montok_publisher
from montok.corpus import Corpus, EvalCorpus, Mixture
from montok.text.pipeline import NORMALIZERS, SPECIAL_TOKENS
from montok_manifests.names import DEFAULT_TRANSITION, SCALINGS, parse_target
from montok_manifests.tokenizer_types import COUNTINGS, MERGES, TYPES, SentencePieceOptions
from montok_publisher.chat_template import read_chat_template
from montok_publisher.cli import options as shared
from montok_publisher.cli import reports
from montok_publisher.cli.options import choice, listed, option
from montok_publisher.cli.terminal import run, say, warn
from montok_publisher.executors import Dask, Slurm
from montok_publisher.job import Job
from montok_publisher.steps import plan

if TYPE_CHECKING:
    from montok_publisher.steps.language import BuildOutcome

_BY_NAME = "  [default: recognised by its name]"


def _number_or_path(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


@click.command()
@click.argument("corpus", nargs=-1, required=True)
@option("--lang LANG", "Language and script, as in vie_latn.", required=True)
@option("--out DIR", "The suite folder to create or add to.", required=True)
@option(f"--type {'|'.join(TYPES)}", "The type of tokenizer.", default=Job.type)
@listed(
    "--vocab N,N,...",
    "Vocabulary sizes, special tokens included.  "
    f"[default: {','.join(map(str, Job.vocab))}; none with --target-tokens]",
    int,
    "whole numbers, as in 8192,16384",
)
@listed(
    "--transition 0.8,0.9",
    "For SuperBPE: the share of the vocabulary that is learned before merges may cross words.  "
    f"[default: {DEFAULT_TRANSITION}]",
    float,
    "fractions with a point, as in 0.8,0.9",
)
@listed(
    "--target-tokens N,N,...",
    "Find the smallest vocabulary that encodes the --eval text in at most N tokens. In place of N, "
    "name a tokenizer of the suite to match its count on a translation of that text.",
    parse_target,
    "token counts, as in 56000,60000, or a tokenizer's name",
)
@option("--max-vocab N", "The largest size to try for a target.", default=Job.max_vocab)
@option("--size 300mb", "How much of the corpus to read.  [default: all]")
@choice(
    "--scaling",
    SCALINGS,
    "scaled multiplies --size by the language's byte premium, so that every language trains on "
    "the same amount of content.",
)
@option(
    "--byte-premium N|FOLDER",
    "For --scaling scaled: the bytes that the language needs per byte of English, or a folder of "
    "parallel text to measure that on.  [default: from montok's table]",
    type=_number_or_path,
)
@listed(
    "--shares 0.7,0.3",
    "The fraction of --size to take from each CORPUS.",
    float,
    "a number for each CORPUS, as in 0.7,0.3",
)
@option("--upsample", "Repeat a CORPUS that is too short for its share.")
@option(
    "--temperature T",
    "Upsample small languages or corpora: each gets a share in proportion to size^(1/T).",
    type=float,
)
@option(
    "--balance FOLDER",
    "For fairbpe: parallel text on which to even out the languages' token counts.  "
    "[default: held-out text, corrected by byte premiums]",
)
@option(
    "--fairness F",
    "For fairbpe: 0 aims for the lowest mean token count, and 1 for equal counts in all.",
    default=Job.fairness,
)
@option(
    "--eval CORPUS",
    "Text to score the tokenizers on; repeatable. From a FLORES-style folder, the files of --lang "
    "are read.  [default: up to 1% of the corpus, held out]",
    multiple=True,
)
@option("--also-eval CORPUS", "A second text to score on.", multiple=True)
@option("--eval-config NAME", "The config, if --eval is a Hub dataset.  [default: --config]")
@option("--eval-split NAME", "The split, if --eval is a Hub dataset.", default="test")
@option(
    "--pretokenizer marks|gpt2|qwen35|REGEX",
    "How text is split into pre-tokens, which merges do not cross.",
    default="marks",
)
@choice("--normalize", NORMALIZERS, "Unicode normalisation of the input.")
@shared.runtime_option
@option("--split-digits", "Never put two digits in one token.")
@option(
    "--special TOKEN",
    "A special token. Repeat the option for each token, in order of id; they replace the defaults. "
    "A range such as '<r_{0..9}>' gives several.",
    "special_tokens",
    multiple=True,
    default=SPECIAL_TOKENS,
)
@option(
    "--added-token TOKEN",
    "A token that stays whole and that decoding does not skip, such as <think>. Repeatable.",
    "added_tokens",
    multiple=True,
)
@option("--bos-token TOKEN", f"The special token that begins a text.{_BY_NAME}")
@option("--eos-token TOKEN", f"The special token that ends a text.{_BY_NAME}")
@option("--pad-token TOKEN", f"The special token that pads a batch.{_BY_NAME}")
@option("--add-bos", "Begin every encoding with the BOS token.")
@option(
    "--chat-template FILE",
    "The chat template: a Jinja file, or a tokenizer_config.json that holds one.",
)
@choice(
    "--merges",
    MERGES,
    "characters builds each character from its bytes, and never joins part of a character to "
    "anything else. bytes may join any bytes, as the tokenizers library does.",
)
@choice(
    "--counting",
    COUNTINGS,
    "documents counts repeated text and copied pages once. occurrences counts the corpus exactly "
    "as it is, as the tokenizers library does.",
)
@option("--min-frequency N", "Do not merge pairs with a lower count than this.", default=2)
@option(
    "--coverage SHARE",
    "For SentencePiece types: the share of the corpus's characters to give a piece.",
    default=SentencePieceOptions.coverage,
)
@option(
    "--byte-fallback/--no-byte-fallback",
    "For SentencePiece types: encode a character without a piece as bytes, not as <unk>.",
    default=True,
)
@shared.corpus_options
@option("--credit TEXT", "Who made the corpus, or its public address, for the card.")
@option("--data-license TEXT", "The licence of the corpus, for the card.")
@option("--license ID", "The licence of the tokenizers, as a Hub id such as apache-2.0.")
@shared.threads_option
@shared.memory_option
@option(
    "--overwrite", "Train again and replace tokenizers of the same name, even if their ids change."
)
def train(out: str, **options: Any) -> None:
    """Train tokenizers on a corpus, validate them and add them to a suite.

    CORPUS is a file (text, JSON, JSON Lines, CSV, TSV, Parquet or xlsx; plain, compressed, or in a
    zip or tar), a folder, a glob, hf://datasets/ORG/NAME/FILE, or hf://datasets/ORG/NAME.

    \b
    Examples:
      montok train vie_latn.txt --lang vie_latn --vocab 8192,16384,32768 --out suite
      montok train vie_latn.txt --lang vie_latn --type superbpe --transition 0.8,0.9 --out suite
      montok train vie_latn.txt --lang vie_latn --target-tokens 70000 --eval dev.txt --out suite
      montok train ntrex --lang mul_zyyy --type fairbpe --balance flores/dev --out suite
    """
    running = {key: options.pop(key) for key in ("threads", "memory", "overwrite")}
    job = _job(options)  # It is checked before the trainers are imported, which takes a moment.
    made = run(montok_publisher.train, job, out, **running)
    if made.tokenizers:
        reports.print_entries(made.tokenizers, scores=2)
    reports.print_fairness(made.tokenizers)
    say(*(f"{target.tokens:,} tokens: {target.name}" for target in made.targets if target.reached))
    reports.print_left_out(made.tokenizers)
    reports.print_omissions(made)
    if not made.tokenizers:
        click.get_current_context().exit(1)
    if not made.tokenizers[0].scores:
        warn("There are no scores: the corpus is too small to hold text out. Give --eval.")


def _job(options: dict[str, Any]) -> Job:
    reading = shared.take_reading(options)
    text = Corpus(options["corpus"], **reading)
    source_of = click.get_current_context().get_parameter_source
    given = {k: v for k, v in options.items() if source_of(k) is not ParameterSource.DEFAULT}
    given["corpus"] = text
    if shares := given.get("shares"):
        # One reading option may suit only some of the parts, as `--text-field` does only the JSON.
        given["corpus"] = Mixture([EvalCorpus(each, **reading) for each in text.addresses], shares)
    if "chat_template" in given:
        given["chat_template"] = read_chat_template(given["chat_template"])
    if "balance" in given:
        given["balance"] = EvalCorpus.like(text, given["balance"])
    for key in given.keys() & {"eval", "also_eval"}:
        config = options["eval_config"] or text.config
        # Set a split only for a Hub dataset, or a mistyped `data/test` would be taken for one.
        on_hub = config or text.split or any(source.startswith("hf://") for source in given[key])
        split = options["eval_split"] if on_hub else None
        given[key] = replace(EvalCorpus.like(text, given[key]), config=config, split=split)
    return Job.from_options(given)


@click.command()
@shared.recipe_arguments
@option("--out DIR", "The suite folder to create or bring up to date.")
@choice(
    "--executor",
    ("local", "dask", "slurm"),
    "Where to build the languages. Workers need access to the corpus and to DIR.",
)
@option("--scheduler ADDRESS", "The Dask scheduler.  [default: start a cluster on this machine]")
@option(
    "--workers N",
    "Number of workers in a Dask cluster on this machine.  [default: 2]",
    type=click.IntRange(1, shared.MAX_THREADS),
)
@option(
    "--slurm KEY=VALUE",
    "An sbatch option, such as partition=cpu; repeatable. With cluster=local, the jobs run on this "
    "machine, as a trial.",
    multiple=True,
)
@option("--shard I/N", "Divide the languages into N shards, and build only shard I.")
@option("--dry-run", "Print the recipe, its jobs and the expected disk use, and train nothing.")
@shared.threads_option
@shared.memory_option
@option(
    "--overwrite",
    "Replace tokenizers whose text, settings or trainer have changed. Their ids change.",
)
def build(
    recipe: str, overrides: Sequence[str], out: str | None, shard: str | None, **options: Any
) -> None:
    """Train all the languages and tokenizer types that a recipe lists.

    A second run trains only what is missing. It replaces a tokenizer only with --overwrite, and
    removes none.

    RECIPE is a YAML file, and each KEY=VALUE overrides one of its keys. A small recipe:

    \b
      languages: [afr_latn, vie_latn]
      corpus: "text/{lang}.txt"
      tokenizers:
        bpe: {vocab: [8192, 16384]}
        superbpe: {vocab: [16384], transitions: [0.8, 0.9]}

    \b
    Examples:
      montok build recipe.yaml --out suite
      montok build recipe.yaml languages=vie_latn size=10mb --dry-run
    """
    options["executor"] = _executor(
        *map(options.pop, ("executor", "scheduler", "workers", "slurm"))
    )
    loaded = montok_publisher.load_recipe(recipe, overrides)
    jobs = plan.shard_of(loaded.jobs, shard) if shard is not None else loaded.jobs
    if options.pop("dry_run"):
        plan.check_references(jobs, out)
        _print_plan(loaded.document, jobs)
        return
    options["whole"] = shard is None and loaded.has_all_languages
    outcomes = run(montok_publisher.build_suite, jobs, out or "", report=_print_outcome, **options)
    if failed := [outcome.manifest.lang for outcome in outcomes if outcome.failed]:
        warn(f"Failed: {', '.join(failed)}. Fix the cause and run again; finished work is kept.")
        click.get_current_context().exit(1)
    say(f"{out} is up to date." if jobs else "This shard has no language.")


def _executor(
    executor: str, scheduler: str | None, workers: int | None, slurm: Sequence[str]
) -> Dask | Slurm | None:
    if (scheduler or workers) and executor != "dask":
        raise click.UsageError("--scheduler and --workers need --executor dask.")
    if slurm and (executor != "slurm" or not all(re.fullmatch(r"\w[\w-]*=.+", o) for o in slurm)):
        raise click.UsageError("--slurm takes KEY=VALUE, and needs --executor slurm.")
    if executor == "slurm":
        options = dict(each.split("=", 1) for each in slurm)
        return Slurm(cluster=options.pop("cluster", Slurm.cluster), options=options)
    return Dask(scheduler, workers or Dask.workers) if executor == "dask" else None


def _print_plan(recipe: dict[str, Any], jobs: Sequence[Job]) -> None:
    """Print the recipe, and the jobs as YAML comments so that the output is a valid recipe."""
    text = yaml.safe_dump(recipe, sort_keys=False, default_flow_style=None, allow_unicode=True)
    say(*text.splitlines(), "")
    ordered = [job for wave in plan.waves(jobs) for language in wave for job in language]
    counts = [len(job.names(0)) + plan.optimal_sizes(job) for job in ordered]
    for job, count in zip(ordered, counts, strict=True):
        what = f"{job.language} {job.type} {job.size or 'all'} {job.scaling}"
        say(f"# {what}: {count} from {job.corpus}")
    megabytes = math.ceil(sum(map(plan.expected_bytes, jobs)) / 10**6)
    say(f"# Jobs: {len(jobs):,}. Tokenizers: up to {sum(counts):,}. Disk: about {megabytes:,} MB.")


def _print_outcome(outcome: "BuildOutcome") -> None:
    manifest = outcome.manifest
    trained = [entry for entry in manifest.tokenizers if entry.name in outcome.trained]
    kept, skipped = len(manifest.tokenizers) - len(trained), len(manifest.skipped)
    say(f"{manifest.lang}: {len(trained)} trained, {kept} up to date, {skipped} skipped")
    reports.print_fairness(trained)
    reports.print_left_out(trained)
    reports.print_omissions(manifest)
    for error in outcome.errors:
        warn(f"Error in {manifest.lang}: {error}")


@click.command()
@click.argument("folder", metavar="DIR|ORG/NAME")
@option("--revision REV", "For a suite on the Hub: the branch, tag or commit to check.")
@option("--full", "For a suite on the Hub: also download each tokenizer and check its contents.")
@option(
    "--eval CORPUS",
    "Text that every tokenizer must encode and decode unchanged. From a FLORES-style folder, each "
    "language reads its own files.",
    multiple=True,
)
@shared.corpus_options
def validate(folder: str, eval: Sequence[str], **options: Any) -> None:
    """Check every tokenizer of a suite, the files' hashes and the index.

    For a suite on the Hub, the hashes that the Hub lists are checked, along with the index and the
    card. The tokenizers are downloaded only with --full or --eval.

    \b
    Examples:
      montok validate suite --eval held_out.txt
      montok validate org/name --revision v1
    """
    reading = shared.take_reading(options)
    text = Corpus(eval, **reading) if eval else None
    report = run(montok_publisher.validate_suite, folder, text, **options)
    state = "is not valid" if report.faults else "is valid"
    say(*report.faults)
    say(f"{folder} {state}. Tokenizers: {report.tokenizers}. Faults: {len(report.faults)}.")
    if report.faults:
        click.get_current_context().exit(1)


@click.command()
@click.argument("folder", metavar="DIR")
def card(folder: str) -> None:
    """Regenerate a suite's README.md, plots and index from its manifests.

    \b
    Example:
      montok card suite
    """
    from montok_publisher.steps.write import refresh_card

    refresh_card(folder)
    say(f"Wrote the card and the index of {folder}")
