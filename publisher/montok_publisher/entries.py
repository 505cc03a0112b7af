"""From trained files to a manifest entry: where they go, their checks, and their scores."""

from collections.abc import Mapping
from dataclasses import replace

from montok.evaluation.measuring import Counts
from montok_manifests.errors import ValidationError
from montok_manifests.manifest import Entry, Score, Validation, describe_file
from montok_manifests.names import Name, format_path, parse_path
from montok_publisher.checkers import check_apart
from montok_publisher.job import Job
from montok_publisher.material import Material
from montok_publisher.samples import Sample
from montok_publisher.training.grid import Trained


def files_of(name: Name, trained: Trained, optimal: bool) -> dict[str, bytes]:
    path = format_path(name, optimal=optimal)
    model = {f"{path.removesuffix('.json')}.model": trained.model} if trained.model else {}
    return {path: trained.content, **model}


def describe(
    job: Job,
    material: Material,
    name: Name,
    trained: Trained,
    files: Mapping[str, bytes],
    earlier: Entry | None,
    reachable: int,
) -> Entry:
    """`earlier` describes the same files. It spares the checks if it has all the scores.

    The first `reachable` entries are known to be so.
    """
    recalled = _recalled(earlier, material)
    scores, validation = recalled or _checked(job, material, name, trained, reachable)
    # A size that the grid has anyway was fixed before any text was seen.
    if parse_path(next(iter(files)))[1] and name.vocab not in job.vocab:
        scores[0] = replace(scores[0], chose_size=True)
    return Entry(
        name=name,
        files=tuple(describe_file(path, content) for path, content in files.items()),
        settings=job.settings(),
        corpus=replace(material.text, credit=job.credit, license=job.data_license),
        scores=tuple(scores),
        validation=validation,
        license=job.license,
    )


def _recalled(earlier: Entry | None, material: Material) -> tuple[list[Score], Validation] | None:
    known = {score.text.sha256: score for score in earlier.scores} if earlier else {}
    if not earlier or any(sample.text.sha256 not in known for sample in material.samples):
        return None
    scores = [
        replace(known[s.text.sha256], text=s.text, chose_size=False) for s in material.samples
    ]
    return scores, earlier.validation


def _checked(
    job: Job, material: Material, name: Name, trained: Trained, reachable: int
) -> tuple[list[Score], Validation]:
    verdict = check_apart(
        trained.content,
        name,
        job.pipeline.normalize,
        *(sample.documents for sample in material.samples),
        model=trained.model,
        byte_fallback=job.sentencepiece.byte_fallback,
        reachable=reachable,
    )
    if verdict.faults:
        raise ValidationError(
            f"{name} fails {'; '.join(verdict.faults)}. It was not written. "
            "Check the pre-tokenizer and the special tokens."
        )
    scores = list(map(_score, material.samples, verdict.counts))
    return scores, Validation(passed=True, checks=tuple(verdict.checks))


def _score(sample: Sample, counts: Counts) -> Score:
    ratios = round(counts.fertility, 4), round(counts.bytes_per_token, 4)
    return Score(sample.text, sample.held_out, counts.tokens, counts.words, *ratios)
