"""Why a tokenizer is bad for a text: every finding, the gravest first."""

from collections.abc import Iterable

from montok.evaluation.codec import Codec
from montok.evaluation.corpora import Subject
from montok.evaluation.doctor.costs import costly_findings
from montok.evaluation.doctor.evidence import gather
from montok.evaluation.doctor.faults import file_faults, round_trip_faults
from montok.evaluation.results import Diagnosis, Finding
from montok.runtime.progress import Progress, silent


def examine(
    codec: Codec, subject: Subject, batches: Iterable[list[bytes]], progress: Progress = silent
) -> Diagnosis:
    evidence = gather(codec, batches, progress)
    usage, census = evidence.usage, evidence.census
    findings = [
        *file_faults(codec),
        *round_trip_faults(codec, usage),
        *costly_findings(codec, evidence),
    ]
    ranked = tuple(sorted(findings, key=_rank))
    return Diagnosis(
        codec.label, subject.label, usage.tokens, census.words, census.bytes, ranked, subject.lang
    )


def _rank(finding: Finding) -> tuple[bool, int, bool]:
    # No number of tokens makes up for a broken file, or for lost text.
    beyond_price = finding.cost is None and finding.severity == "error"
    return not beyond_price, -(finding.cost or 0), finding.severity == "info"
