"""The text that a tokenizer is scored on: a corpus of its own, or a held-out share."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from montok.corpus.sources import Source
from montok.corpus.spec import Corpus
from montok.corpus.stream import Batch, Reading, TextDigest
from montok_manifests.errors import InputError
from montok_manifests.manifest import Text

_FIRST_STRIDE = 100

_log = logging.getLogger(__name__)

MAX_EVAL_BYTES = 100 * 10**6
"""Evaluation text is kept in memory, and encoded once for each tokenizer."""
MAX_EVAL_DOCUMENT_BYTES = 10 * 10**6
"""`tokenizers` needs about a hundred times a document's size to encode it."""

HELD_OUT_BYTES = 10**6


class HoldOut:
    """Keeps every 100th document; every 200th, 400th, ... if that exceeds `most` bytes.

    So the sample spans the whole corpus, and depends on nothing but the order of its documents.
    None may take more than a quarter of it.
    """

    def __init__(self, most: int) -> None:
        self._held: dict[int, Batch] = {}  # By their place in the corpus.
        self._most, self._stride, self._bytes = most, _FIRST_STRIDE, 0

    def withhold(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Pass on the rest. A document that is given back comes late, which counting ignores."""
        seen = 0
        for batch in batches:
            count = len(batch.documents)
            first_due = self._stride - 1 - seen % self._stride
            for i in reversed(range(first_due, count, self._stride)):
                if len(batch.documents[i]) <= self._most // 4:
                    self._bytes += len(batch.documents[i])
                    taken = Batch(batch.source, [batch.numbers.pop(i)], [batch.documents.pop(i)])
                    self._held[seen + i + 1] = taken
            seen += count
            yield batch
            while self._bytes > self._most:
                self._stride *= 2
                for place in [place for place in self._held if place % self._stride]:
                    self._bytes -= len(self._held[place].documents[0])
                    yield self._held.pop(place)

    def held(self) -> list[Batch]:
        """Batches of one document, in the order of the corpus."""
        return [self._held[place] for place in sorted(self._held)]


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
    ledger, documents = TextDigest(), []
    for batch in hold_out.held():
        ledger.add(batch.source.public_name, batch.documents)
        documents.append(batch.documents[0].decode())
    return Sample(documents, ledger.text(), held_out=True) if documents else None
