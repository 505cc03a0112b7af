"""One pass over a corpus, for all the jobs that train on it."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from montok.corpus import Batch, Corpus, HoldOut, Reading, Source
from montok.corpus.sample import Sample, read_sample
from montok.learning.trainers import trainer_of
from montok.learning.trainers.shared import SharedText
from montok.runtime.workers import Resources
from montok.text.special_tokens import missing_markers
from montok_manifests.errors import InputError, first_few
from montok_manifests.manifest import Text
from montok_publisher.job import Job

_log = logging.getLogger(__name__)


class TrainingInputs:
    """The text to train on and the text to score on, which are read at once."""

    def __init__(
        self, jobs: Sequence[Job], resources: Resources, find: Callable[[Corpus], list[Source]]
    ) -> None:
        job, hold_out = jobs[0], HoldOut()
        _warn_of_missing_markers(job)
        readings = [
            Reading(corpus, budget, resources.progress, find(corpus))
            for corpus, budget in job.parts()
        ]
        samples = [
            read_sample(corpus, *readings, lang=job.language, find=find) for corpus in job.scored_on
        ]
        batches: Iterable[Batch] = chain.from_iterable(readings)
        if not job.eval:
            batches = hold_out.withhold(batches)
        needs = [
            trainer_of(each.type).needs(name, each.first_entries)
            for each in jobs
            for name in each.largest_names()
        ]
        self.shared = SharedText(batches, needs, job.pipeline, job.min_frequency, resources)
        if job.size and (short := next((r for r in readings if not r.reached_budget), None)):
            raise InputError(
                f"{short.corpus} holds {short.digest.bytes:,} bytes of text, and {job.size} "
                f"{job.scaling} needs {short.budget:,}. Give a smaller size, or none to read all."
            )
        self.text = _joined([reading.digest.text() for reading in readings])
        self.samples: list[Sample] = [*filter(None, [hold_out.sample()]), *samples]
        self.resources = resources
        self.reachable = 0
        """So many of the first entries of the shared BPE have proved reachable in some file."""


def _warn_of_missing_markers(job: Job) -> None:
    if missing := missing_markers(job.pipeline.chat_template or "", job.pipeline.reserved_tokens):
        _log.warning(
            "The chat template has markers that are no tokens, and will be cut into pieces: %s. "
            "Give each with --special.",
            first_few(missing),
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
