"""Run the jobs of one language, for `train` and `build` alike: inputs -> entries -> write."""

import logging
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from montok.corpus import Corpus, Replay, Source, as_corpus
from montok.runtime.progress import labelled
from montok.runtime.workers import Resources
from montok.suites.stores import FolderStore
from montok.text.backtracking import explaining_panics
from montok_manifests import changes
from montok_manifests.errors import MontokError, first_few
from montok_manifests.manifest import Entry, Manifest
from montok_manifests.names import Family, Name
from montok_publisher.job import Job
from montok_publisher.steps.entries import EntryMaker, PendingEntries, is_outdated
from montok_publisher.steps.inputs import TrainingInputs
from montok_publisher.steps.plan import recipe_key
from montok_publisher.steps.write import ConflictError, Mode, conclude, refuse_conflicts, save

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BuildOutcome:
    """How the build of one language went."""

    manifest: Manifest
    """The tokenizers, skips and targets of the language's jobs, whether new or reused."""
    trained: frozenset[Name] = frozenset()
    errors: tuple[str, ...] = ()

    @property
    def failed(self) -> bool:
        return bool(self.errors) or any(skip.failed for skip in self.manifest.skipped)


def build_language(
    jobs: Sequence[Job], folder: Path, resources: Resources, mode: Mode
) -> BuildOutcome:
    """Run the jobs of one language, reading its corpus once, and put the results in the suite.

    For a recipe, each job is saved as it ends and errors are recorded, so that the other jobs go
    on. Otherwise everything is written at the end, and an error means that nothing is written.
    In both cases, a refusal to give a name other ids leaves the language as it was.
    """
    if Mode.RECIPE in mode:
        resources = replace(resources, progress=labelled(resources.progress, jobs[0].language))
    run, groups = _LanguageRun(jobs, folder, resources, mode), _sharing_inputs(jobs)
    try:
        with closing(Replay()) as replay:
            for group in groups:
                with run.step():
                    run.make(group, replay, keep_text=group is not groups[-1])
        if not run.errors:
            with run.step():
                _check_something_was_made(jobs[0], run.made)
        with run.step():
            run.finish()
    except ConflictError as refusal:
        if Mode.RECIPE not in mode:
            raise
        return BuildOutcome(Manifest(jobs[0].language), errors=(*run.errors, str(refusal)))
    return BuildOutcome(run.made, frozenset(run.trained), tuple(dict.fromkeys(run.errors)))


class _LanguageRun:
    """What the jobs of one language have made so far, and the errors that they have met."""

    def __init__(self, jobs: Sequence[Job], folder: Path, resources: Resources, mode: Mode) -> None:
        self._jobs, self._resources, self._mode = jobs, resources, mode
        self._store = FolderStore(folder)
        corpora = [c for job in jobs for c in (*job.mixture.corpora, *job.scored_on)]
        corpora += [as_corpus(job.balance) for job in jobs if job.balance]
        self._paths = ["~/*", str(folder / "*"), *(a for c in corpora for a in c.addresses)]
        """The local paths that an error message may contain."""
        self.made, self.trained = Manifest(jobs[0].language), set[Name]()
        self.errors: list[str] = []
        self._before = self._store.manifest(jobs[0].language)
        names = [entry.name for entry in self._before.tokenizers]
        names += (target.name for target in self._before.targets)
        stored = {(name.type, name.scaling) for name in names}
        self._may_conflict = [
            job for job in jobs if mode is Mode.RECIPE and (job.type, job.scaling) in stored
        ]
        """The unfinished jobs that may yet be refused. Nothing is saved while there are any."""
        self._unsaved: list[PendingEntries] = []

    @contextmanager
    def step(self) -> Iterator[None]:
        """For a recipe, record an error in the block and go on."""
        try:
            with explaining_panics():
                yield
        except Exception as error:  # Even a bug in montok must not stop the other languages.
            if Mode.RECIPE not in self._mode or isinstance(error, ConflictError):
                raise
            self.errors.append(_message_of(error))

    def make(self, group: Sequence[Job], replay: Replay, keep_text: bool) -> None:
        """Make the listed sizes before the optimal ones, because a target may refer to one."""

        def find(corpus: Corpus) -> list[Source]:
            sources = replay.sources(corpus, keep_text)
            self._paths.extend(source.name for source in sources)
            return sources

        inputs, searching = TrainingInputs(group, self._resources, find), []
        maker = partial(EntryMaker, inputs=inputs, store=self._store, mode=self._mode)
        for job in group:
            with self.step():
                self._keep(job, maker(job).listed_sizes(), ends_job=not job.target_tokens)
                searching += [job] if job.target_tokens else []
        for job in searching:
            with self.step():
                self._keep(job, maker(job).optimal_sizes(self.made), ends_job=True)

    def finish(self) -> None:
        """Write whatever is still unsaved, and record whether the language succeeded."""
        folder, made, failure = self._store.folder, self.made, self._failure()
        if Mode.RECIPE not in self._mode:
            self._resources.progress("Writing")
            files = {path: c for each in self._unsaved for path, c in each.files.items()}
            save(folder, replace(made, failure=failure), files, self._mode)
        else:
            self._save()
            recipe = None if failure else recipe_key(self._jobs)
            ending = Manifest(made.lang, failure=failure, recipe=recipe)
            conclude(folder, Manifest(made.lang) if self._jobs[0].only_as_reference else ending)
        _log_notes(self._store, made, self.trained)

    def _keep(self, job: Job, made: PendingEntries, ends_job: bool) -> None:
        if job in self._may_conflict:
            refuse_conflicts(self._before, made.manifest)
            if ends_job:
                self._may_conflict.remove(job)
        self._unsaved.append(made)
        if Mode.RECIPE in self._mode and not self._may_conflict:
            self._save()
        self.made = changes.add(self.made, made.manifest)
        self.trained |= made.trained

    def _save(self) -> None:
        while self._unsaved:
            made = self._unsaved.pop(0)
            save(self._store.folder, made.manifest, made.files, self._mode)

    def _failure(self) -> str | None:
        errors = [_without_folders(error, self._paths) for error in self.errors]
        if below := sum(skip.failed for skip in self.made.skipped):
            errors.append(f"Tokenizers that missed a quality threshold: {below}.")
        return " ".join(dict.fromkeys(errors)) or None


def _sharing_inputs(jobs: Sequence[Job]) -> list[list[Job]]:
    """Group the jobs that can share one pass over the text, in the order in which to run them.

    A group that makes a reference tokenizer comes first. Otherwise shorter texts come first,
    because the text of every group but the last is kept in memory for the next.
    """
    references = [reference for job in jobs for reference in job.references]
    groups: dict[str, list[Job]] = {}
    by_length = sorted(jobs, key=lambda job: job.budget() or math.inf)
    for job in sorted(by_length, key=lambda job: not any(map(job.makes, references))):
        texts = job.corpus, job.budget(), job.eval, job.also_eval, job.upsample, job.temperature
        counts = job.pipeline, job.min_frequency, job.merges, job.counting
        balancing = job.row.balances, job.balance, job.fairness
        groups.setdefault(repr((texts, counts, balancing)), []).append(job)
    return list(groups.values())


def _check_something_was_made(job: Job, made: Manifest) -> None:
    if made.tokenizers or made.targets or any(skip.failed for skip in made.skipped):
        return
    sizes: dict[tuple[str, str], set[int]] = {}
    for skip in made.skipped:
        sizes.setdefault((skip.name.type, skip.reason), set()).add(skip.name.vocab)
    reasons = " ".join(
        f"For {type} at {', '.join(map(str, sorted(own)))}, {reason}."
        for (type, reason), own in sizes.items()
    )
    limits = [skip.largest_vocab for skip in made.skipped if skip.largest_vocab]
    wanted = f"a vocabulary size of at most {min(limits)}" if limits else "other vocabulary sizes"
    advice = f"Give {wanted}, or more text."
    if limits and job.counting == "documents":
        advice += " Copies of a document count once, unless you pass --counting occurrences."
    raise MontokError(f"Nothing was made from {job.corpus}. {reasons} {advice}")


def _log_notes(store: FolderStore, done: Manifest, trained: set[Name]) -> None:
    """Say where the suite now behaves in a way that its publisher may not expect."""
    suite = store.manifest(done.lang)
    made, offered = done.tokenizers, suite.offered.tokenizers
    for family, new in {entry.name.family: entry for entry in made}.items():
        for old in offered:
            is_other_size = old.name.family == family and old.name != new.name
            if is_other_size and (how := changes.difference(old, new)):
                _log.warning("%s was trained with %s, unlike %s.", old.name, how, new.name)
                break
    arrivals = {_request_for(e): e.arrival for e in offered if e.name in trained}
    older = [e.name for e in offered if e.arrival < arrivals.get(_request_for(e), 0)]
    if older:
        _log.warning(
            "Requests without a corpus size still load the older tokenizers, so that their ids do "
            "not change. To switch to the new ones: montok retire %s --reason TEXT --repo %s",
            " ".join(map(str, older)),
            store,
        )
    if outdated := [entry.name for entry in made if is_outdated(entry)]:
        _log.warning(
            "Kept %s as trained by an earlier release of montok. --overwrite trains them with "
            "the current method, which may change their ids.",
            first_few(outdated),
        )
    if retired := [entry.name for entry in made if suite.is_retired(entry.name)]:
        _log.warning("Still retired: %s. `train --overwrite` undoes that.", first_few(retired))


def _request_for(entry: Entry) -> tuple[Family, int]:
    """The request that leaves out the entry's corpus size."""
    return entry.name.family.of_any_size(), entry.name.vocab


def _message_of(error: Exception) -> str:
    if isinstance(error, MontokError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Give a smaller size, or fewer threads."
    return f"montok itself failed, with {error!r}. Please report that."


def _without_folders(message: str, paths: Sequence[str]) -> str:
    """Remove the folders of `paths` from a message, because manifests are published."""
    local = (Path(os.path.expanduser(path)) for path in paths if not path.startswith("hf://"))
    folders = {folder for path in local for folder in path.parents}
    for folder in sorted((f for f in folders if f.name), key=lambda f: -len(str(f))):
        message = message.replace(f"{folder}{os.sep}", "")
    return message.encode(errors="replace").decode()
