"""Parallel text: which texts translate each other, and how much of each is read."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from montok.evaluation.inputs import MeasuredText
from montok_manifests.errors import InputError, first_few
from montok_manifests.languages import ENGLISH

_log = logging.getLogger(__name__)

_LEAST_CORRELATION, _FEWEST_TO_CORRELATE = 0.3, 30
"""Of the lengths of documents. A translation has 0.8 or more, and unrelated text about 0."""
_ENOUGH_TO_CORRELATE = 100
"""So many documents are looked at, however few are scored."""


def with_reference(texts: Sequence[MeasuredText], reference: str | None) -> list[MeasuredText]:
    """Only a folder of languages is taken for parallel text without being told so."""
    if reference is None:
        return [replace(text, is_reference=text.lang == ENGLISH) for text in texts]
    found = [text for text in texts if reference == text.label or reference.lower() == text.lang]
    folders = {text.parallel for text in found} - {None}
    if len(found) == 1:
        name = found[0].parallel or "The corpora"
        texts = [replace(text, parallel=text.parallel or name) for text in texts]
    elif not found or len(folders) < len(found):
        raise InputError(
            f"The reference {reference!r} matches {len(found)} of the corpora, and must match one. "
            f"Give its language or its name, such as {texts[0].lang or texts[0].label}."
        )
    labels = {text.label for text in found}
    return [replace(t, is_reference=t.label in labels, needs_reference=True) for t in texts]


def limited(
    texts: Sequence[MeasuredText], max_bytes: int | None, max_documents: int | None
) -> list[MeasuredText]:
    """The languages of a parallel text all end at the last document that fits in each."""
    cut = {t.label: replace(t, max_bytes=max_bytes, max_documents=max_documents) for t in texts}
    if max_bytes or max_documents:
        for name in dict.fromkeys(text.parallel for text in texts if text.parallel):
            together = _cut_alike([text for text in cut.values() if text.parallel == name])
            cut |= {text.label: text for text in together}
    return list(cut.values())


def _cut_alike(texts: Sequence[MeasuredText]) -> list[MeasuredText]:
    """Cutting makes any texts equally long, so the lengths of their documents must show more."""
    lengths = evidence = {text.label: _lengths(text) for text in texts}
    if min(map(len, lengths.values())) < _ENOUGH_TO_CORRELATE:
        openings = (replace(t, max_bytes=None, max_documents=_ENOUGH_TO_CORRELATE) for t in texts)
        evidence = {text.label: _lengths(text) for text in openings}
    base = evidence[next((text for text in texts if text.is_reference), texts[0]).label]
    if unrelated := [label for label, own in evidence.items() if not _go_together(own, base)]:
        _log.warning("No premiums for %s: the documents are no translations.", first_few(unrelated))
    count = min(len(own) for label, own in lengths.items() if label not in unrelated)
    return [
        replace(t, parallel=None) if t.label in unrelated else replace(t, max_documents=count)
        for t in texts
    ]


def _lengths(text: MeasuredText) -> list[int]:
    return [len(document) for batch in text.batches() for document in batch]


def _go_together(ours: Sequence[int], theirs: Sequence[int]) -> bool:
    count = min(len(ours), len(theirs))
    lengths = np.log([ours[:count], theirs[:count]])
    if count < _FEWEST_TO_CORRELATE or not np.ptp(lengths, axis=1).all():
        return True
    return bool(np.corrcoef(lengths)[0, 1] >= _LEAST_CORRELATION)
