"""Digests by which work is known to be done. None depends on where files lie."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from montok.corpus import Corpus
from montok_publisher.job import Job


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def recipe_key(jobs: Sequence[Job]) -> str:
    """Of all that a recipe asks for one language. Its texts count by name: none is read."""
    return digest(*sorted(map(_job_key, jobs)))


def _job_key(job: Job) -> str:
    asked = job.families(0), job.names(0), sorted(set(map(str, job.target_tokens))), job.max_vocab
    texts = [corpus and _by_name(corpus) for corpus in (job.eval, job.also_eval)]
    parts = [(_by_name(corpus), budget) for corpus, budget in job.parts()]
    return digest(job.settings(), asked, asdict(job.floors), texts, parts)


def _by_name(corpus: Corpus) -> object:
    names = [
        a if a.startswith("hf://") else Path(os.path.abspath(a)).name for a in corpus.addresses
    ]
    return asdict(corpus) | {"sources": names}
