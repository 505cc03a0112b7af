"""Build one language: documents -> counts -> tokenizers -> checks -> manifest -> suite."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from montok.corpus import Corpus, Replay, Source
from montok.learning.jit import on_compile
from montok.runtime.workers import Resources
from montok.suites.stores import FolderStore
from montok_manifests.changes import merged
from montok_manifests.errors import MontokError
from montok_manifests.manifest import Manifest
from montok_manifests.names import Name
from montok_publisher.job import Job
from montok_publisher.steps.entries import Made, make_grid, make_optimal
from montok_publisher.steps.inputs import Material, shared_by
from montok_publisher.steps.plan import recipe_key
from montok_publisher.steps.write import conclude, rebuild_in_suite

COMPILING = "Compiling the kernels (only the first run does this)"


@dataclass(frozen=True)
class Outcome:
    """How the build of one language went."""

    manifest: Manifest
    """The tokenizers, skips and targets of its jobs, whether new or not."""
    trained: frozenset[Name] = frozenset()
    errors: tuple[str, ...] = ()

    @property
    def failed(self) -> bool:
        return bool(self.errors) or any(skip.failed for skip in self.manifest.skipped)


def build_language(jobs: Sequence[Job], folder: Path, resources: Resources) -> Outcome:
    """Bring the suite up to date with the jobs of one language, saving each as it ends.

    The corpus is read once. A fault is recorded, and jobs that it does not touch go on.
    """
    store, groups = FolderStore(folder), _by_material(jobs)
    done, errors = Made(Manifest(jobs[0].language)), []
    corpora = [c for job in jobs for c in (*(c for c, _ in job.parts()), job.eval, job.also_eval)]
    paths = [str(folder / "*"), *(a for corpus in corpora if corpus for a in corpus.addresses)]

    @contextmanager
    def recording_faults() -> Iterator[None]:
        try:
            yield
        except MontokError as error:
            errors.append(str(error))
        except MemoryError:
            errors.append("Out of memory. Give a smaller size, or fewer threads.")
        except Exception as error:  # Even a fault of ours must not cost the other languages.
            errors.append(f"montok itself failed, with {error!r}. Please report that.")

    def find(corpus: Corpus, keep: bool) -> list[Source]:
        sources = replay.sources(corpus, keep)
        paths.extend(source.name for source in sources)
        return sources

    def save(made: Made) -> None:
        rebuild_in_suite(folder, made.manifest, made.files)
        done.manifest = merged(done.manifest, made.manifest)
        done.trained |= made.trained

    def run(group: list[Job]) -> None:
        material = Material(group, resources, partial(find, keep=group is not groups[-1]))
        for job in group:
            with recording_faults():
                save(make_grid(job, material, store))
        for job in (job for job in group if job.target_tokens):
            with recording_faults():
                save(make_optimal(job, material, store, done.manifest))

    with closing(Replay()) as replay, on_compile(lambda: resources.progress(COMPILING)):
        for group in groups:
            with recording_faults():
                run(group)
    if not errors:
        with recording_faults():
            check_something_was_made(jobs[0], done.manifest)
    with recording_faults():
        conclude(folder, _ending(jobs, done.manifest, [_without_folders(e, paths) for e in errors]))
    return Outcome(done.manifest, frozenset(done.trained), tuple(dict.fromkeys(errors)))


def _ending(jobs: Sequence[Job], made: Manifest, errors: list[str]) -> Manifest:
    if jobs[0].only_as_reference:
        return Manifest(made.lang)
    if below := sum(skip.failed for skip in made.skipped):
        errors = [*errors, f"Tokenizers that missed a quality floor: {below}."]
    if errors:
        return Manifest(made.lang, failure=" ".join(dict.fromkeys(errors)))
    return Manifest(made.lang, recipe=recipe_key(jobs))


def _by_material(jobs: Sequence[Job]) -> list[list[Job]]:
    """Jobs that share a pass over the text.

    One that makes a reference tokenizer comes first. The longest is last, so need not be kept.
    """
    references = [reference for job in jobs for reference in job.references]
    groups: dict[str, list[Job]] = {}
    by_length = sorted(jobs, key=lambda job: job.budget() or math.inf)
    for job in sorted(by_length, key=lambda job: not any(map(job.makes, references))):
        groups.setdefault(repr(shared_by(job)), []).append(job)
    return list(groups.values())


def check_something_was_made(job: Job, made: Manifest) -> None:
    if made.tokenizers or made.targets or any(skip.failed for skip in made.skipped):
        return
    sizes: dict[tuple[str, str], set[int]] = {}
    for skip in made.skipped:
        sizes.setdefault((skip.name.type, skip.reason), set()).add(skip.name.vocab)
    reasons = " ".join(
        f"For {type} at {', '.join(map(str, sorted(own)))}, {reason}."
        for (type, reason), own in sizes.items()
    )
    raise MontokError(
        f"Nothing was made from {job.corpus}. {reasons} Give other vocabulary sizes, or more text."
    )


def _without_folders(message: str, paths: Sequence[str]) -> str:
    """A manifest is published, and must hold no local path."""
    local = (Path(os.path.expanduser(path)) for path in paths if not path.startswith("hf://"))
    folders = {folder for path in local for folder in path.parents}
    for folder in sorted((f for f in folders if f.name), key=lambda f: -len(str(f))):
        message = message.replace(f"{folder}{os.sep}", "")
    return message.encode(errors="replace").decode()
