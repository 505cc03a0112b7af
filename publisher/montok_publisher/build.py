"""Run a job: documents -> counts -> merges -> tokenizers -> checks -> manifest -> suite."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from montok.bpe import cut
from montok.corpus import Reading
from montok.extras import needs_extra
from montok.files import output_folder
from montok.loading import format_tokenizer
from montok.progress import Progress, silent
from montok_manifests.errors import InputError, MontokError, ValidationError
from montok_manifests.manifest import Entry, Manifest, Score, Skip, Text, Validation, describe_file
from montok_manifests.names import Name, format_path
from montok_publisher.job import Job
from montok_publisher.samples import HoldOut, Sample, read_sample
from montok_publisher.suite import add_to_suite, check_destination
from montok_publisher.validation import check_tokenizer

with needs_extra("train"):
    from montok.learning.compiled import on_compile
    from montok.learning.counting import count_pretokens
    from montok_publisher.training.bpe import train_bpe

COMPILING = "Compiling the kernels (only the first run does this)"


def train(
    job: Job,
    out: str | Path,
    *,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Manifest:
    """Train, validate and add to the suite in `out`. Returns what this job made and skipped."""
    folder = output_folder(out)
    check_destination(folder)
    with on_compile(lambda: progress(COMPILING)):
        largest, text, sample = _learn(job, threads, progress)

    filled = len(largest["model"]["vocab"])
    names = job.names(text.bytes)
    fillable = [name for name in names if name.vocab <= filled]
    reason = f"the corpus fills only {filled:,} entries at minimum frequency {job.min_frequency}"
    if not fillable:
        raise MontokError(
            f"Nothing was made from {job.corpus}: {reason}, and the smallest size asked for is "
            f"{names[0].vocab:,}. Give a smaller --vocab, or more text."
        )
    entries, files = [], {}
    for done, name in enumerate(fillable):
        progress("Validating", done, len(fillable))
        content = files[format_path(name)] = format_tokenizer(cut(largest, name.vocab))
        entries.append(_validated_entry(job, name, content, text, sample))
    skipped = tuple(Skip(name, reason) for name in names[len(fillable) :])
    made = Manifest(names[0].lang, tuple(entries), skipped)
    progress("Writing")
    add_to_suite(folder, made, files, overwrite)
    return made


def _learn(
    job: Job, threads: int | None, progress: Progress
) -> tuple[dict[str, Any], Text, Sample | None]:
    """The largest tokenizer, the text that was read, and the text to score on."""
    reading, hold_out = Reading(job.corpus, job.budget(), progress), HoldOut()
    sample = read_sample(job.eval, reading) if job.eval else None
    batches = reading if sample else hold_out.withhold(reading)
    pretokens = count_pretokens(batches, job.pipeline, threads)
    text = replace(reading.ledger.text(), credit=job.credit, license=job.data_license)
    if job.size and not reading.reached_budget:
        raise InputError(
            f"{job.corpus} holds {text.bytes:,} bytes of text, and {job.size} {job.scaling} "
            f"needs {reading.budget:,}. Give a smaller --size, or none to read all of it."
        )
    largest = train_bpe(pretokens, job.pipeline, max(job.vocab), job.min_frequency, progress)
    return largest, text, sample or hold_out.sample()


def _validated_entry(
    job: Job, name: Name, content: bytes, text: Text, sample: Sample | None
) -> Entry:
    verdict = check_tokenizer(
        content, name, job.pipeline.normalize, sample.documents if sample else ()
    )
    if verdict.faults:
        raise ValidationError(
            f"{name} fails {'; '.join(verdict.faults)}. Nothing was written. "
            "Check --pretokenizer and --special."
        )
    scores = []
    if sample and (counts := verdict.counts):
        ratios = round(counts.fertility, 4), round(counts.bytes_per_token, 4)
        scores.append(Score(sample.text, sample.held_out, counts.tokens, counts.words, *ratios))
    return Entry(
        name=name,
        files=(describe_file(format_path(name), content),),
        settings=job.settings(),
        corpus=text,
        scores=tuple(scores),
        validation=Validation(passed=True, checks=tuple(verdict.checks)),
        license=job.license,
    )
