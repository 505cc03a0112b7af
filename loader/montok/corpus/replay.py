"""Several passes over a corpus, of which only the first downloads it or drains its pipe."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from montok.corpus.sources import Source, find_sources
from montok.corpus.spec import Corpus, Rows


class Replay:
    """Keeps in memory the rows that were read from the Hub or a pipe. Files are read again."""

    def __init__(self) -> None:
        self._sources: dict[object, Source] = {}  # Holding a pipe's source keeps the pipe open.
        self._rows: dict[object, list[tuple[int, bytes]]] = {}
        self._whole: set[object] = set()

    def sources(self, corpus: Corpus, keep: bool = True) -> list[Source]:
        """Like `find_sources`. The last pass need not `keep` the rows that it is first to read."""
        found = find_sources(corpus)
        for index, source in enumerate(found):
            if source.is_remote or source.is_pipe:
                key = replace(corpus, sources=source.identity)
                first = self._sources.setdefault(key, source)
                found[index] = self._recorded(replace(source, rows=first.rows), key, keep)
        return found

    def close(self) -> None:
        self._sources.clear()

    def _recorded(self, source: Source, key: object, keep: bool) -> Source:
        @contextmanager
        def files() -> Iterator[list[Source]]:
            assert source.files
            with source.files() as own:
                yield [self._recorded(file, (key, i), keep) for i, file in enumerate(own)]

        if source.rows:
            return replace(source, rows=partial(self._play, source.rows, key, keep))
        return replace(source, files=files)

    def _play(self, read: Callable[[int], Rows], key: object, keep: bool, skip: int) -> Rows:
        kept = self._rows.setdefault(key, [])
        yield from kept[skip:]
        for row in () if key in self._whole else read(max(skip, len(kept))):
            if keep:
                kept.append(row)
            yield row
        if keep:
            self._whole.add(key)
