"""Formats whose records may nest: JSON Lines, JSON arrays and Parquet."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

from montok.corpus.fields import first_step, texts_of
from montok.corpus.plain_text import decoded, decoded_lines, too_long
from montok.corpus.spec import MAX_DOCUMENT_BYTES, Corpus, Rows
from montok.runtime.extras import needs_extra
from montok_manifests.errors import InputError

_BLOCK = 1 << 18
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")
_LONGEST_ESCAPE = len(r"\ud83d\ude00")


def read_records(records: Iterable[object], name: str, corpus: Corpus) -> Rows:
    for number, record in enumerate(records, 1):
        for text in texts_of(record, corpus.text_field, f"{name}, row {number}"):
            yield number, text


def read_parquet(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    """No other column is read, so audio or images beside the text cost nothing."""
    with needs_extra("train"):
        import pyarrow.parquet

    # With a buffer, a row group is read as it is needed, and not whole.
    file = pyarrow.parquet.ParquetFile(
        stream, buffer_size=1 << 22, pre_buffer=False, page_checksum_verification=True
    )
    column, _ = first_step(file.schema_arrow.names, corpus.text_field, name)
    batches = file.iter_batches(batch_size=1024, columns=[column], use_threads=False)
    yield from read_records(chain.from_iterable(b.to_pylist() for b in batches), name, corpus)


def read_json_lines(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    advice = f'Give one array, or on every line an object such as {{"{corpus.text_field}": "..."}}.'
    for number, line in decoded_lines(stream, name, corpus):
        if not line.strip():
            continue
        place = f"{name}, line {number}"
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            raise InputError(f"{place} is not valid JSON ({reason}). {advice}") from None
        if not isinstance(record, dict):
            raise InputError(f"{place} is not a JSON object. {advice}")
        for text in texts_of(record, corpus.text_field, place):
            yield number, text


def read_json(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    """An array of records or of strings, or records that are spread over lines."""
    with decoded(stream, corpus.encoding) as file:
        for number, (line, value) in enumerate(_JsonItems(file, name), 1):
            for text in texts_of(value, corpus.text_field, f"{name}, line {line} (item {number})"):
                yield line, text


class _JsonItems:
    """The items of a file's arrays, and any values outside them, with one at a time in memory."""

    def __init__(self, file: IO[str], name: str) -> None:
        self._file, self._name, self._decode = file, name, json.JSONDecoder().raw_decode
        self._text, self._at, self._line = "", 0, 1

    def __iter__(self) -> Iterator[tuple[int, object]]:
        in_array = False
        while character := self._next_character():
            if character == ("]" if in_array else "["):
                in_array = not in_array
                self._at += 1
            else:
                yield self._line, self._value()
        if in_array:
            raise EOFError("its array has no closing ]")

    def _next_character(self) -> str:
        while True:
            if gap := _BETWEEN_VALUES.match(self._text, self._at):
                self._advance(gap.end())
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> object:
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                at_end = error.pos >= len(self._text) - _LONGEST_ESCAPE
                line = self._line + self._text.count("\n", self._at, error.pos)
                if not ((at_end or error.msg.startswith("Unterminated")) and self._read_more()):
                    raise self._invalid(line, error.msg) from None
            except (ValueError, RecursionError) as error:
                raise self._invalid(self._line, str(error)) from None
            else:
                self._advance(end)
                return value

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """At least as much again, so that a long item is parsed only a few times."""
        rest = self._text[self._at :]
        if len(rest) >= MAX_DOCUMENT_BYTES:
            raise too_long(f"{self._name}, the item from line {self._line},")
        more = self._file.read(max(_BLOCK, len(rest)))
        self._text, self._at = rest + more, 0
        return bool(more)

    def _invalid(self, line: int, reason: str) -> InputError:
        return InputError(
            f"{self._name}, line {line} is not valid JSON ({reason}). Fix it or, if the file is "
            "cut short, fetch it again."
        )
