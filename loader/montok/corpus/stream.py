"""Stream a corpus in batches, up to a budget of bytes, and keep a record of what was read."""

import hashlib
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, compress
from typing import NamedTuple

from montok.corpus.plain_text import too_long, undecodable
from montok.corpus.sources import Source, find_sources
from montok.corpus.spec import MAX_DOCUMENT_BYTES, Corpus, CorpusSpec, as_corpus
from montok.runtime.progress import READING, Progress, silent
from montok_manifests.errors import InputError
from montok_manifests.manifest import Text

SUMMARY_LOG = logging.getLogger("montok.corpus.summary")
"""Gets an INFO record after each pass. Its attribute `files` identifies the files that were read,
and `first_document` is the start of the text, which the message leaves out as it may be private."""

MAX_SAMPLED_HUB_FILES = 200
"""Opening a file on the Hub takes several requests, and a dataset may have thousands."""

_BATCH_BYTES = 1 << 21  # Large, since a counting thread waits for the GIL a few times a batch.

_Position = tuple[int, ...]
"""The index of a source in its corpus and, within an archive or a dataset, the index of a file."""


class Batch(NamedTuple):
    source: Source
    numbers: list[int]
    """The line or row of each document."""
    documents: list[bytes]
    """Valid UTF-8, and never blank."""

    def place(self, index: int) -> str:
        return self.source.place(self.numbers[index])

    def where(self, wanted: Sequence[bool]) -> "Batch":
        """The batch with only the documents at whose place `wanted` is true."""
        numbers, documents = compress(self.numbers, wanted), compress(self.documents, wanted)
        return Batch(self.source, list(numbers), list(documents))


class TextDigest:
    """The size and hash of documents as a plain text file would hold them, one on each line.

    So the figures do not depend on the format, and match `wc -c` and `sha256sum` of a clean file.
    """

    def __init__(self) -> None:
        self.bytes = self.documents = 0
        self._sources: dict[str, None] = {}
        self._digest = hashlib.sha256()

    def add(self, source: str, documents: list[bytes]) -> None:
        # 0xFF, which UTF-8 never uses, tells a newline within a document from one between two.
        lines = b"\n".join([document.replace(b"\n", b"\xff") for document in documents] + [b""])
        self._digest.update(lines)
        self._sources[source] = None
        self.bytes += len(lines)
        self.documents += len(documents)

    def text(self) -> Text:
        return Text(tuple(self._sources), self._digest.hexdigest(), self.bytes, self.documents)


class Reading:
    """One pass over a corpus, which gives whole documents for as long as they fit `budget` bytes.

    The budget is shared among the files by their size, and each gives its first documents. Sizes
    on disk only hint at the amount of text, so the last file may run out early. A second round
    then takes the rest from the files that have more.
    """

    def __init__(
        self,
        corpus: Corpus,
        budget: int | None = None,
        progress: Progress = silent,
        sources: list[Source] | None = None,
    ) -> None:
        self.corpus, self.budget, self.digest = corpus, budget, TextDigest()
        self.reached_budget = False
        self.sources = sources or find_sources(corpus)
        self._progress, self._first_document = progress, b""
        self._limit = math.inf if budget is None else budget
        self._taken: dict[_Position, int] = {}
        """How many rows each file has given."""
        self._finished: set[_Position] = set()

    def __iter__(self) -> Iterator[Batch]:
        with suppress(GeneratorExit):  # A caller that stops early gets the summary too.
            yield from self._share_out(self.sources, (), self._limit)
            if not self.reached_budget:
                yield from self._share_out(self.sources, (), math.inf)
        if self.digest.documents:
            self._log_summary()
        elif self.reached_budget:
            raise InputError(
                f"The first document of {self.corpus} is longer than the {self.budget:,} bytes to "
                "read. Raise --size, or break the text into lines."
            )
        else:
            raise InputError(f"{self.corpus} holds no text. Check that it is the corpus you meant.")

    def _share_out(self, sources: list[Source], parent: _Position, end: float) -> Iterator[Batch]:
        """Read from each of `sources` in turn, until about `end` bytes have been read in all."""
        start = self.digest.bytes
        for index, fraction in enumerate(_cumulative_shares(sources)):
            source, position = sources[index], (*parent, index)
            target = start + (end - start) * fraction
            if self.reached_budget and end == math.inf:
                return
            if position in self._finished or self.digest.bytes >= target:
                continue
            if source.is_remote:  # Reading more than its share skips the next files.
                target = max(target, self.digest.bytes + self._limit / MAX_SAMPLED_HUB_FILES)
            if not source.files:
                yield from self._read_file(source, position, target)
                continue
            with source.files() as files:
                yield from self._share_out(files, position, target)
            if self._finished.issuperset((*position, i) for i in range(len(files))):
                self._finished.add(position)

    def _read_file(self, source: Source, position: _Position, target: float) -> Iterator[Batch]:
        assert source.rows
        numbers: list[int] = []
        documents: list[bytes] = []
        taken, total, limit = self._taken.setdefault(position, 0), self.digest.bytes, self._limit
        target, batch_end = min(target, limit), total + _BATCH_BYTES
        for number, document in source.rows(taken):
            taken += 1
            try:
                if not document or document.decode().isspace():
                    continue
            except UnicodeDecodeError:
                raise undecodable(source.place(number), self.corpus) from None
            if len(document) >= MAX_DOCUMENT_BYTES:
                raise too_long(source.place(number))
            total += len(document) + 1
            if total <= limit:
                numbers.append(number)
                documents.append(document)
            if total >= target:
                self.reached_budget |= total >= limit
                break
            if total >= batch_end:
                yield self._recorded(Batch(source, numbers, documents))
                numbers, documents, batch_end = [], [], total + _BATCH_BYTES
        else:
            self._finished.add(position)
        self._taken[position] = taken
        if documents:
            yield self._recorded(Batch(source, numbers, documents))

    def _recorded(self, batch: Batch) -> Batch:
        self._first_document = self._first_document or batch.documents[0][:400]
        self.digest.add(batch.source.public_name, batch.documents)
        self._progress(READING, self.digest.bytes, self.budget)
        return batch

    def _log_summary(self) -> None:
        counts = (len(self._taken), "file"), (self.digest.documents, "document")
        files, documents = (f"{n:,} {noun}{'s' * (n != 1)}" for n, noun in counts)
        details = {
            "files": {(source.identity, self.corpus.text_field) for source in self.sources},
            "first_document": self._first_document.decode(errors="ignore"),
        }
        SUMMARY_LOG.info("Read %s: %s, %s.", self.corpus, files, documents, extra=details)


def _cumulative_shares(sources: list[Source]) -> list[float]:
    """For each source, the share of a budget that it and the sources before it get together."""
    known = [source.size for source in sources if source.size]
    mean = sum(known) / len(known) if known else 1
    # A small file counts as a tenth of the mean at least, so that its share holds a document.
    sizes = (mean if source.size is None else max(source.size, mean / 10) for source in sources)
    ends = list(accumulate(sizes))
    return [end / ends[-1] for end in ends]


def read_documents(corpus: CorpusSpec, budget: int | None = None) -> Iterator[str]:
    """The documents of a corpus, one by one."""
    for batch in Reading(as_corpus(corpus), budget):
        yield from map(bytes.decode, batch.documents)
