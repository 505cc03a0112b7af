"""`montok build`, `montok validate` and `montok card`: commands for a whole suite."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click
import yaml

import montok_publisher
from montok.corpus import Corpus
from montok_publisher.cli import options as shared
from montok_publisher.cli import reports
from montok_publisher.cli.options import choice, option
from montok_publisher.cli.terminal import run, say, warn
from montok_publisher.executors import Dask, Slurm
from montok_publisher.job import Job
from montok_publisher.steps import plan

if TYPE_CHECKING:
    from montok_publisher.steps.language import BuildOutcome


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
