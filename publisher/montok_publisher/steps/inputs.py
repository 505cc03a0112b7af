"""One pass over a corpus, and all that the jobs which train on it have in common."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from montok.corpus import Batch, Corpus, HoldOut, Reading, Source, find_sources
from montok.corpus.sample import HELD_OUT_BYTES, Sample, read_sample, sample_of
from montok.learning.counts.pretokens import count_pretokens
from montok.learning.trainers.bpe import train_bpe
from montok.learning.trainers.superbpe import StageTwo
from montok.learning.unigram.prune import FIRST_MERGES
from montok.runtime.workers import Resources
from montok_manifests.errors import InputError
from montok_manifests.manifest import Text
from montok_publisher.job import Job

FindSources = Callable[[Corpus], list[Source]]


def shared_by(job: Job) -> object:
    """Jobs for which this is equal can share one `Material`."""
    return job.parts(), job.eval, job.also_eval, job.pipeline, job.min_frequency


class Material:
    """Reads at once. What is learned from the text is made on first use, and then kept."""

    def __init__(
        self, jobs: Sequence[Job], resources: Resources, find: FindSources = find_sources
    ) -> None:
        self.resources, self._jobs = resources, jobs
        self._bpe_size = max(map(_bpe_size_for, jobs))
        self.reachable = 0
        """So many of the first entries of `bpe` have proved reachable in one of its cuts."""
        job, hold_out = jobs[0], HoldOut(HELD_OUT_BYTES)
        readings = [
            Reading(corpus, budget, resources.progress, find(corpus))
            for corpus, budget in job.parts()
        ]
        scored_on = [corpus for corpus in (job.eval, job.also_eval) if corpus]
        samples = [read_sample(corpus, *readings, sources=find(corpus)) for corpus in scored_on]
        self.documents: list[list[bytes]] = []
        """The training text in batches, if some job needs more than its pre-tokens."""

        batches: Iterable[Batch] = chain.from_iterable(readings)
        if not job.eval:
            batches = hold_out.withhold(batches)
        if any(job.type not in ("bpe", "unigram") for job in jobs):
            batches = self._keeping(batches)
        if any(job.byte_level for job in jobs):
            self.pretokens = count_pretokens(batches, job.pipeline, resources.threads)
        else:
            list(batches)
        for reading in readings:
            _check_size(reading, job)
        self.text = _joined([reading.ledger.text() for reading in readings])
        self.samples: list[Sample] = [*filter(None, [sample_of(hold_out)]), *samples]

    @cached_property
    def bpe(self) -> dict[str, Any]:
        """The largest BPE that any of the jobs can want, or that the text fills."""
        return self._train_bpe(self._bpe_size)

    def bpe_of(self, size: int) -> dict[str, Any]:
        """One of at least `size` entries, if the text fills them."""
        return self.bpe if size <= self._bpe_size else self._train_bpe(size)

    @cached_property
    def stage_two(self) -> StageTwo:
        job, stage_one, threads = self._jobs[0], self.bpe, self.resources.threads
        self.resources.progress("Encoding")
        return StageTwo(stage_one, self.documents, job.pipeline, job.min_frequency, threads)

    def _train_bpe(self, size: int) -> dict[str, Any]:
        job, progress = self._jobs[0], self.resources.progress
        return train_bpe(self.pretokens, job.pipeline, size, job.min_frequency, progress)

    def _keeping(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self.documents.append(batch.documents)
            yield batch


def _bpe_size_for(job: Job) -> int:
    return job.first_entries + FIRST_MERGES if job.type == "unigram" else job.largest_bpe()


def _check_size(reading: Reading, job: Job) -> None:
    if job.size and not reading.reached_budget:
        raise InputError(
            f"{reading.corpus} holds {reading.ledger.bytes:,} bytes of text, and {job.size} "
            f"{job.scaling} needs {reading.budget:,}. Give a smaller size, or none to read all."
        )


def _joined(parts: list[Text]) -> Text:
    if len(parts) == 1:
        return parts[0]
    return Text(
        tuple(dict.fromkeys(source for part in parts for source in part.sources)),
        hashlib.sha256("".join(part.sha256 for part in parts).encode()).hexdigest(),
        sum(part.bytes for part in parts),
        sum(part.documents for part in parts),
    )
