"""The command that builds a whole suite from a recipe."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click
import yaml

from montok.files import output_folder
from montok_publisher import planning
from montok_publisher.cli.options import machine_options
from montok_publisher.cli.terminal import print_omissions, say, showing_progress, warn
from montok_publisher.executors import Dask, Executor, Slurm
from montok_publisher.job import Job

if TYPE_CHECKING:
    from montok_publisher.build import Outcome


@click.command()
@click.argument("recipe_path", metavar="RECIPE")
@click.argument("overrides", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--out", metavar="DIR", help="The suite to create or bring up to date.")
@click.option(
    "--executor",
    type=click.Choice(("local", "dask", "slurm"), case_sensitive=False),
    default="local",
    help="Where languages are built. Workers must see the corpus and DIR.",
)
@click.option(
    "--scheduler", metavar="ADDRESS", help="For dask.  [default: a cluster on this machine]"
)
@click.option("--workers", type=click.IntRange(1, 1024), help="For that cluster.  [default: 2]")
@click.option(
    "--slurm",
    metavar="KEY=VALUE",
    multiple=True,
    help="An sbatch option, such as partition=cpu; repeatable. cluster=local tries the jobs here.",
)
@click.option("--shard", metavar="I/N", help="Build only the Ith of N parts of the languages.")
@click.option("--dry-run", is_flag=True, help="Print the recipe, the jobs and the disk use.")
@machine_options
def build(
    recipe_path: str,
    overrides: tuple[str, ...],
    out: str | None,
    shard: str | None,
    dry_run: bool,
    threads: int | None,
    memory: int | None,
    **placement: Any,
) -> None:
    """Build all that a recipe lists. A second run does only what is missing or has changed.

    RECIPE is a YAML file, and each KEY=VALUE overrides one of its keys. A small one:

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
    from montok_publisher.recipe import load_recipe

    executor = _executor(**placement)
    recipe = load_recipe(recipe_path, overrides)
    jobs = planning.shard_of(recipe.jobs, shard) if shard is not None else recipe.jobs
    if dry_run:
        planning.check_references(jobs, out)
        for line in yaml.safe_dump(
            recipe.document, sort_keys=False, default_flow_style=None, allow_unicode=True
        ).splitlines():
            say(line)
        _print_plan(jobs)
        return
    folder = output_folder(out or "")
    from montok_publisher.build import build as build_suite

    with showing_progress() as progress:
        outcomes = build_suite(
            jobs,
            folder,
            executor=executor,
            threads=threads,
            memory=memory,
            progress=progress,
            report=_print_outcome,
        )
    if failed := [outcome.manifest.lang for outcome in outcomes if outcome.failed]:
        warn(f"Failed: {', '.join(failed)}. Mend the cause and run again; all else is kept.")
        click.get_current_context().exit(1)
    say(f"{out} is up to date." if jobs else "This shard has no language.")


def _executor(
    executor: str, scheduler: str | None, workers: int | None, slurm: tuple[str, ...]
) -> Executor | None:
    if (scheduler or workers) and executor != "dask":
        raise click.UsageError("--scheduler and --workers need --executor dask.")
    if slurm and (executor != "slurm" or not all(re.fullmatch(r"\w[\w-]*=.+", o) for o in slurm)):
        raise click.UsageError("--slurm takes KEY=VALUE, and needs --executor slurm.")
    if executor == "slurm":
        options = dict(option.split("=", 1) for option in slurm)
        return Slurm(cluster=options.pop("cluster", Slurm.cluster), options=options)
    return Dask(scheduler, workers or Dask.workers) if executor == "dask" else None


def _print_plan(jobs: Sequence[Job]) -> None:
    """As comments, so that all of the output is a recipe."""
    ordered = [job for wave in planning.waves(jobs) for language in wave for job in language]
    counts = [len(job.names(0)) + planning.optimal_sizes(job) for job in ordered]
    say("")
    for job, count in zip(ordered, counts, strict=True):
        what = f"{job.language} {job.type} {job.size or 'all'} {job.scaling}"
        say(f"# {what}: {count} from {job.corpus}")
    megabytes = math.ceil(sum(map(planning.expected_bytes, jobs)) / 10**6)
    say(f"# Jobs: {len(jobs):,}. Tokenizers: up to {sum(counts):,}. Disk: about {megabytes:,} MB.")


def _print_outcome(outcome: "Outcome") -> None:
    manifest = outcome.manifest
    new = sum(entry.name in outcome.trained for entry in manifest.tokenizers)
    kept, skipped = len(manifest.tokenizers) - new, len(manifest.skipped)
    say(f"{manifest.lang}: {new} trained, {kept} up to date, {skipped} skipped")
    print_omissions(manifest)
    for error in outcome.errors:
        warn(f"Error in {manifest.lang}: {error}")
