"""The two ways to make tokenizers: `train` for one job, and `build` for those of a recipe."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from montok.runtime.extras import needs_extra
from montok.runtime.files import created_on_trial, output_folder
from montok.runtime.progress import Progress, silent
from montok.runtime.workers import Resources
from montok.suites.stores import FolderStore
from montok_manifests.errors import MontokError, first_few
from montok_manifests.manifest import Manifest
from montok_publisher.executors import Dask, Slurm
from montok_publisher.job import Job
from montok_publisher.steps.plan import check_references, waves
from montok_publisher.steps.write import Mode, check_destination, conclude

with needs_extra("train"):
    from montok_publisher.steps.language import BuildOutcome, build_language

_log = logging.getLogger(__name__)

_MOST_NAMES = 20

_Waves = list[list[list[Job]]]


def train(
    job: Job,
    out: str | Path,
    *,
    threads: int | None = None,
    memory: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Manifest:
    """Train and validate the tokenizers of `job`, and add them to the suite in `out`.

    Returns what this job made and skipped. If a name in the suite would get other ids, this raises
    `InputError` and writes nothing, unless `overwrite` is set.
    """
    folder, mode = output_folder(out), Mode.OVERWRITE if overwrite else Mode.ADD
    check_destination(folder)
    return build_language([job], folder, Resources(threads, memory, progress), mode).manifest


def build_suite(
    jobs: Sequence[Job],
    out: str | Path,
    *,
    executor: Dask | Slurm | None = None,
    threads: int | None = None,
    memory: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    report: Callable[[BuildOutcome], None] = lambda outcome: None,
    whole: bool = True,
) -> list[BuildOutcome]:
    """Bring the suite in `out` up to date with `jobs`, and `report` each language as it ends.

    Languages run in this process, one after another, or on the workers of an `executor`. No
    tokenizer is removed. If a name in the suite would get other ids, its language fails, unless
    `overwrite` is set.

    A warning names the suite's tokenizers that the jobs did not make. Set `whole` to False if the
    jobs are only part of a recipe, so that the warning ignores other languages.
    """
    folder, ordered = output_folder(out), waves(jobs)
    check_destination(folder)
    check_references(jobs, folder)
    mode = Mode.RECIPE | Mode.OVERWRITE if overwrite else Mode.RECIPE
    resources, outcomes = Resources(threads, memory, progress), []
    if executor:
        running = _on_workers(executor, ordered, folder, resources, mode)
    else:
        running = (build_language(own, folder, resources, mode) for wave in ordered for own in wave)
    for outcome in running:
        report(outcome)
        outcomes.append(outcome)
    _warn_of_leftovers(jobs, outcomes, FolderStore(folder).manifests(), whole)
    return outcomes


def _warn_of_leftovers(
    jobs: Sequence[Job], outcomes: list[BuildOutcome], suite: list[Manifest], whole: bool
) -> None:
    if len({manifest.about for manifest in suite} - {None}) > 1:
        _log.warning("The languages have different card titles. Build them all to change the card.")
    # A language that failed, or that was built only as a reference, is incomplete.
    in_part = {outcome.manifest.lang for outcome in outcomes if outcome.errors}
    in_part |= {job.language for job in jobs if job.only_as_reference}
    built = {outcome.manifest.lang for outcome in outcomes}
    asked = {entry.name for outcome in outcomes for entry in outcome.manifest.tokenizers}
    for manifest in suite:
        unasked = [entry.name for entry in manifest.offered.tokenizers if entry.name not in asked]
        if unasked and manifest.lang not in in_part and (whole or manifest.lang in built):
            _log.warning(
                "The suite keeps %s, which the recipe no longer makes. "
                "`montok retire` withdraws a tokenizer.",
                first_few(unasked, _MOST_NAMES),
            )


def _on_workers(
    executor: Dask | Slurm, ordered: _Waves, folder: Path, resources: Resources, mode: Mode
) -> Iterator[BuildOutcome]:
    folder, start, quiet = folder.absolute(), Path.cwd(), replace(resources, progress=silent)

    def task(jobs: list[Job], memory_limit: int | None) -> BuildOutcome:
        """This function runs on a worker, whose current folder may be another."""
        if not folder.is_dir():
            raise MontokError(f"The worker cannot see {folder}. Give an --out that all can see.")
        jobs = [job.anchored(start) for job in jobs]
        return build_language(jobs, folder, replace(quiet, worker_memory=memory_limit), mode)

    tasks = [{jobs[0].language: partial(task, jobs) for jobs in wave} for wave in ordered]
    total = sum(map(len, tasks))
    resources.progress("Building languages", 0, total)
    with created_on_trial(folder):
        for done, (lang, result) in enumerate(executor.run(tasks, folder, resources), 1):
            if isinstance(result, MontokError):
                conclude(folder, Manifest(lang, failure="The worker failed."))
                result = BuildOutcome(Manifest(lang), errors=(str(result),))
            resources.progress("Building languages", done, total)
            yield result
