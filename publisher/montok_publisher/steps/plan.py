"""Which languages a build runs and in what order, and the digests that show work to be done."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from montok.corpus import Corpus, as_corpus
from montok.runtime.files import output_folder
from montok.suites.stores import FolderStore
from montok_manifests.errors import InputError, NotFoundError
from montok_manifests.languages import byte_premiums
from montok_manifests.manifest import Text
from montok_manifests.names import parse_size
from montok_publisher.job import Job

_NFC_TABLE_BYTES = 550_000  # In a SentencePiece model.
_TYPICAL_OPTIMAL_SIZE = 65536


def shard_of(jobs: Sequence[Job], shard: str) -> list[Job]:
    """Every Nth language from the Ith, for `I/N`, with any reference tokenizer that they need."""
    match = re.fullmatch(r"\s*(\d{1,9})/(\d{1,9})\s*", shard)
    index, count = map(int, match.groups()) if match else (0, 0)
    if not 1 <= index <= count:
        raise InputError(f"{shard!r} is not a shard. Give I/N with I from 1 to N, such as 2/8.")
    chosen = sorted({job.language for job in jobs})[index - 1 :: count]
    own = [job for job in jobs if job.language in chosen]
    references = {name for job in own for name in job.references if name.lang not in chosen}
    return own + [
        replace(
            job,
            vocab=[name.vocab],
            transition=[*filter(None, [name.transition])],
            target_tokens=(),
            only_as_reference=True,
        )
        for name in sorted(references, key=str)
        for job in jobs
        if job.makes(name)
    ]


def waves(jobs: Sequence[Job]) -> list[list[list[Job]]]:
    """The jobs by language. Those of a wave may run at once; their references come earlier."""
    waiting: dict[str, list[Job]] = {}
    for job in jobs:
        waiting.setdefault(job.language, []).append(job)
    ordered = []
    while waiting:
        ready = [
            lang
            for lang, own in waiting.items()
            if not any(n.lang in waiting and n.lang != lang for job in own for n in job.references)
        ]
        if not ready:
            raise InputError(
                f"The targets of {', '.join(waiting)} refer to each other's tokenizers. "
                "Take all references from one language."
            )
        ordered.append([waiting.pop(lang) for lang in ready])
    return ordered


def check_references(jobs: Sequence[Job], out: str | Path | None) -> None:
    """Refuse a reference tokenizer that no job makes and the suite in `out` lacks."""
    for name in sorted({name for job in jobs for name in job.references}, key=str):
        # Whether it is one of a job's optimal sizes, only the build will show.
        size = parse_size(name.size)
        searched = (family for job in jobs if job.target_tokens for family in job.families(size))
        if name.family in searched or any(job.makes(name) for job in jobs):
            continue
        entries = FolderStore(output_folder(out)).manifest(name.lang).tokenizers if out else ()
        if name not in (entry.name for entry in entries):
            raise NotFoundError(
                f"The reference {name} is not in {out or 'a suite that --out names'}, and the "
                "recipe does not make it. Check the name, or add its language and size."
            )


def optimal_sizes(job: Job) -> int:
    return len(set(job.target_tokens)) * len(job.families(0))


def expected_bytes(job: Job) -> int:
    """Of the job's files, if the corpus has text for every size. It may be off by half."""
    entries = sum(name.vocab for name in job.names(0))
    entries += optimal_sizes(job) * min(job.max_vocab, _TYPICAL_OPTIMAL_SIZE)
    # Tokens are longer, in bytes, in a language that needs more bytes.
    premium = max(1, byte_premiums().get(job.language, 1))
    has_table = not job.row.byte_level and job.pipeline.normalize != "none"
    tables = len(job.names(0)) if has_table else 0
    return round(entries * job.row.bytes_per_entry * premium) + tables * _NFC_TABLE_BYTES


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def training_key(job: Job, text: Text, found: dict[str, object]) -> str:
    """Of all that decides the files but their name, with the settings `found` on reading."""
    holds_out = job.eval is None and not job.row.balances
    return digest(job.settings() | found, text.sha256, holds_out)


def recipe_key(jobs: Sequence[Job]) -> str:
    """Of all that a recipe asks for one language. Its texts count by name: none is read."""
    return digest(*sorted(map(_job_key, jobs)))


def _job_key(job: Job) -> str:
    families = [family.pattern(1) for family in job.families(0)]  # As stored digests have them.
    asked = families, job.names(0), sorted(set(map(str, job.target_tokens))), job.max_vocab
    texts = [corpus and _by_name(as_corpus(corpus)) for corpus in (job.eval, job.also_eval)]
    texts += [_by_name(as_corpus(job.balance))] if job.balance else []
    parts = [(_by_name(corpus), budget) for corpus, budget in job.parts()]
    return digest(job.settings(), asked, asdict(job.floors), texts, parts)


def _by_name(corpus: Corpus) -> object:
    names = [
        a if a.startswith("hf://") else Path(os.path.abspath(a)).name for a in corpus.addresses
    ]
    options = asdict(corpus) | {"sources": names}
    if corpus.documents == Corpus.documents:  # Digests from before this option stay current.
        del options["documents"]
    return options
