"""The text that tokenizers are scored on: a corpus of its own, or a held-out share."""

import logging
from dataclasses import dataclass

from montok.corpus import Corpus, HoldOut, Ledger, Reading, Source
from montok_manifests.errors import InputError
from montok_manifests.manifest import Text

_log = logging.getLogger(__name__)

MAX_EVAL_BYTES = 100 * 10**6
"""Evaluation text is kept in memory, and encoded once for each tokenizer."""
MAX_EVAL_DOCUMENT_BYTES = 10 * 10**6
"""`tokenizers` needs about a hundred times a document's size to encode it."""

HELD_OUT_BYTES = 10**6


@dataclass(frozen=True)
class Sample:
    documents: list[str]
    text: Text
    held_out: bool


def read_sample(
    corpus: Corpus,
    training: Reading | None = None,
    *more: Reading,
    sources: list[Source] | None = None,
) -> Sample:
    reading = Reading(corpus, MAX_EVAL_BYTES, sources=sources)
    trained_on = {source.identity for part in (training, *more) if part for source in part.sources}
    for source in reading.sources:
        if source.identity in trained_on:
            _log.warning("%s is also in the training corpus, which flatters scores.", source.name)
    documents = []
    for batch in reading:
        for index, document in enumerate(batch.documents):
            if len(document) > MAX_EVAL_DOCUMENT_BYTES:
                raise InputError(
                    f"{batch.place(index)} is longer than {MAX_EVAL_DOCUMENT_BYTES // 10**6} MB, "
                    "the limit for one document of evaluation text. Break it into lines."
                )
            documents.append(document.decode())
    if reading.reached_budget:
        raise InputError(
            f"{corpus} reaches {MAX_EVAL_BYTES // 10**6} MB, the limit for evaluation text. "
            "Give a part of it: a megabyte is plenty."
        )
    return Sample(documents, reading.ledger.text(), held_out=False)


def sample_of(hold_out: HoldOut) -> Sample | None:
    """None if the corpus had too few documents to spare one."""
    ledger, documents = Ledger(), []
    for batch in hold_out.held():
        ledger.add(batch.source.public_name, batch.documents)
        documents.append(batch.documents[0].decode())
    return Sample(documents, ledger.text(), held_out=True) if documents else None
