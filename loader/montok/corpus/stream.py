"""Stream a corpus in batches, up to a byte budget, and keep a record of what was read."""

import hashlib
import math
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from montok.corpus.plain_text import too_long, undecodable
from montok.corpus.sources import Source, find_sources
from montok.corpus.spec import MAX_DOCUMENT_BYTES, Corpus, CorpusSpec, Rows, as_corpus
from montok.runtime.progress import READING, Progress, silent
from montok_manifests.errors import InputError, MontokError
from montok_manifests.manifest import Text

_BATCH_BYTES = 1 << 21  # Large, since a counting thread waits for the GIL a few times a batch.


class Batch(NamedTuple):
    source: Source
    numbers: list[int]
    documents: list[bytes]
    """Valid UTF-8, and never blank."""

    def place(self, index: int) -> str:
        return self.source.place(self.numbers[index])


class TextDigest:
    """Sums documents up as a plain text file would hold them: in UTF-8, each with its newline.

    So the figures ignore the container, and match `wc -c` and `sha256sum` of a clean file.
    """

    def __init__(self) -> None:
        self.bytes = self.documents = 0
        self._sources: dict[str, None] = {}
        self._digest = hashlib.sha256()

    def add(self, source: str, documents: list[bytes]) -> None:
        # 0xFF, which UTF-8 never uses, tells a newline within a document from one between two.
        lines = b"\n".join([*(document.replace(b"\n", b"\xff") for document in documents), b""])
        self._digest.update(lines)
        self._sources[source] = None
        self.bytes += len(lines)
        self.documents += len(documents)

    def text(self) -> Text:
        return Text(tuple(self._sources), self._digest.hexdigest(), self.bytes, self.documents)


class Reading:
    """One pass over a corpus: whole documents, for as long as they fit `budget` bytes."""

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
        self._progress = progress

    def __iter__(self) -> Iterator[Batch]:
        for source in self.sources:
            for batch in self._batches(source):
                self.digest.add(source.public_name, batch.documents)
                self._progress(READING, self.digest.bytes, self.budget)
                yield batch
            if self.reached_budget:
                break
        if self.digest.documents:
            return
        if self.reached_budget:
            raise InputError(
                f"The first document of {self.corpus} is longer than the {self.budget:,} bytes to "
                "read. Raise --size, or break the text into lines."
            )
        raise InputError(f"{self.corpus} holds no text. Check that it is the corpus you meant.")

    def _batches(self, source: Source) -> Generator[Batch, None, None]:
        room = math.inf if self.budget is None else self.budget - self.digest.bytes
        batch, size = Batch(source, [], []), 0
        with closing(source.rows()) as rows:
            for number, document in rows:
                try:
                    if not document or document.decode().isspace():
                        continue
                except UnicodeDecodeError:
                    raise undecodable(source.place(number), self.corpus) from None
                if len(document) >= MAX_DOCUMENT_BYTES:
                    raise too_long(source.place(number))
                size += len(document) + 1
                if size <= room:
                    batch.numbers.append(number)
                    batch.documents.append(document)
                if size >= room:
                    self.reached_budget = True
                    break
                if size >= _BATCH_BYTES:
                    yield batch
                    batch, size, room = Batch(source, [], []), 0, room - size
        if batch.documents:
            yield batch


def read_documents(corpus: CorpusSpec, budget: int | None = None) -> Iterator[str]:
    """The documents of a corpus, one by one."""
    for batch in Reading(as_corpus(corpus), budget):
        yield from map(bytes.decode, batch.documents)


class Replay:
    """Keeps in memory as much of each source as a pass has read. One pass at a time."""

    def __init__(self) -> None:
        self._recordings: dict[tuple[str, Corpus], _Recording] = {}

    def sources(self, corpus: Corpus, keep: bool = True) -> list[Source]:
        """Like `find_sources`. The last pass over a source need not `keep` what it alone reads."""
        sources = []
        for source in find_sources(corpus):
            key = source.identity, replace(corpus, sources=source.identity)
            recording = self._recordings.setdefault(key, _Recording(source))
            sources.append(replace(source, rows=partial(recording.play, keep)))
        return sources

    def close(self) -> None:
        while self._recordings:
            self._recordings.popitem()[1].unread.close()


class _Recording:
    def __init__(self, source: Source) -> None:
        self.unread, self._source = source.rows(), source
        self._read: list[tuple[int, bytes]] = []
        self._error: MontokError | None = None

    def play(self, keep: bool) -> Rows:
        read, unread = self._read, self.unread
        yield from read
        if self._error:  # Or a later pass would take the fault for the end.
            raise self._error
        if not keep:
            self._read, self.unread = [], self._source.rows()  # Any further pass starts afresh.
            yield from unread
            return
        try:
            for row in unread:
                read.append(row)
                yield row
        except MontokError as error:
            self._error = error
            raise
