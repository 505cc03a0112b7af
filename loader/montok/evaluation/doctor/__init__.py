"""Explain why a tokenizer is bad for a text: gather `evidence`, then look for findings in it."""

import re
from dataclasses import replace

from montok.evaluation.doctor.costs import costly_findings
from montok.evaluation.doctor.evidence import Evidence as Evidence
from montok.evaluation.doctor.faults import file_faults, round_trip_faults, token_faults
from montok.evaluation.results import Command, Diagnosis, Finding
from montok.evaluation.texts import MeasuredText
from montok.text.scripts import is_unspaced


def examine(evidence: Evidence, tokenizer: str, text: MeasuredText) -> Diagnosis:
    """Return every finding, the most serious first."""
    findings = [
        *evidence.codec.once(file_faults),
        *round_trip_faults(evidence),
        *costly_findings(evidence),
        *token_faults(evidence),
    ]
    return Diagnosis(
        tokenizer=tokenizer,
        corpus=text.label,
        tokens=evidence.written.tokens,
        words=evidence.totals.words,
        bytes=evidence.totals.bytes,
        findings=tuple(sorted(map(_with_commands, findings), key=_rank)),
        lang=text.lang,
        characters=evidence.totals.characters.total(),
        unspaced_script=is_unspaced(evidence.totals.characters),
    )


def _with_commands(finding: Finding) -> Finding:
    """The commands are taken from the fix, so that the two always agree."""
    named = re.findall("`montok (train|extend)(.*?)`", finding.fix)
    return replace(finding, commands=tuple(Command(n, tuple(flags.split())) for n, flags in named))


def _rank(finding: Finding) -> tuple[bool, int, bool]:
    # No number of tokens makes up for a broken file, or for lost text.
    comes_first = finding.cost is None and finding.severity == "error"
    return not comes_first, -(finding.cost or 0), finding.severity == "info"
