"""Several passes over a corpus that is fetched, unpacked and parsed only once."""

from dataclasses import replace
from functools import partial

from montok.corpus.lines import Rows
from montok.corpus.sources import Source, find_sources
from montok.corpus.spec import Corpus
from montok_manifests.errors import MontokError


class Replay:
    """Keeps in memory as much of each source as a pass has read. One pass at a time."""

    def __init__(self) -> None:
        self._recordings: dict[tuple[str, str, str, bool], _Recording] = {}

    def sources(self, corpus: Corpus, keep: bool = True) -> list[Source]:
        """Like `find_sources`. The last pass over a source need not `keep` what it alone reads."""
        sources = []
        for source in find_sources(corpus):
            key = source.identity, corpus.text_field, corpus.encoding, corpus.quotes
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
