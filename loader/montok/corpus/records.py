"""Formats whose records may nest: JSON, JSON Lines, Parquet and Arrow.

The text in a record is found by a field's name, or by a path such as `translation.af`.
"""

import io
import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import IO, Any

from montok.corpus.plain_text import INVALID_BYTE, decoded, too_long, undecodable
from montok.corpus.spec import MAX_DOCUMENT_BYTES, Corpus, Rows
from montok.runtime.extras import needs_extra
from montok_manifests.errors import InputError, first_few

_BLOCK = 1 << 18
_PARQUET_BATCH_BYTES = 1 << 20
_DECODER = json.JSONDecoder()
_SPACE = r"[\s\ufeff]*"  # A BOM between two values comes from joining files.
_GAP = re.compile(rf"{_SPACE}([,\]]?){_SPACE}")
# A first [ opens an array of all the values, unless it is empty or each line has an array.
_OPENING = re.compile(rf"{_SPACE}(\[(?!\s*\]|.*\] *\n{_SPACE}\[))?{_SPACE}")
_LONGEST_ESCAPE = len(r"\ud83d\ude00")


def read_records(records: Iterable[object], name: str, corpus: Corpus) -> Rows:
    for number, record in enumerate(records, 1):
        for text in _texts_of(record, corpus, f"{name}, row {number}"):
            yield number, text


def read_parquet(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    """Only the text's column is read, so audio or images beside the text cost nothing."""
    with needs_extra("train"):
        import pyarrow.parquet

    # With a buffer, a row group is read as it is needed, and not whole.
    file = pyarrow.parquet.ParquetFile(
        stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
    )
    column, _ = first_step(file.schema_arrow.names, corpus.text_field, name)
    # A row may be a whole book, so batches are sized in bytes.
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    row_bytes = max((g.total_byte_size // max(g.num_rows, 1) for g in groups), default=0)
    rows = _PARQUET_BATCH_BYTES // max(row_bytes, 1024) + 1
    batches = file.iter_batches(rows, columns=[column], use_threads=False)
    return read_records((row for batch in batches for row in batch.to_pylist()), name, corpus)


def read_arrow(stream: io.BufferedReader, name: str, corpus: Corpus) -> Rows:
    """Arrow's stream format, as `Dataset.save_to_disk` writes it, or its file format (Feather)."""
    with needs_extra("train"):
        import pyarrow.ipc

    if stream.peek().startswith(b"ARROW1"):
        reader = pyarrow.ipc.open_file(stream)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        batches = reader = pyarrow.ipc.open_stream(stream)
    column, _ = first_step(reader.schema.names, corpus.text_field, name)
    records = ({column: cell.as_py()} for batch in batches for cell in batch[column])
    return read_records(records, name, corpus)


def read_json(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    """Records one after another, as in JSON Lines, or an array of records, rows or strings."""
    with decoded(stream, corpus.encoding) as file:
        for line, value in _json_values(file, name, corpus):
            record = {corpus.text_field: value} if isinstance(value, str) else value
            for text in _texts_of(record, corpus, f"{name}, line {line}"):
                yield line, text


def _json_values(file: IO[str], name: str, corpus: Corpus) -> Iterator[tuple[int, object]]:
    """Each value with its line. `json` parses one at a time, and `_GAP` what lies between two."""
    text = more = file.read(_BLOCK) + file.readline(_BLOCK)
    opening: Any = _OPENING.match(text)
    in_array, at, line = bool(opening[1]), opening.end(), opening[0].count("\n") + 1
    while in_array or at < len(text):
        try:
            value, end = _DECODER.raw_decode(text, at)
            gap: Any = _GAP.match(text, end)
            # At the end of a block, the gap may not be complete. The error reads more.
            if bool(gap[1]) != in_array or (more and gap.end() == len(text)):
                expected = "a comma or the closing ]" if in_array else "another value"
                raise json.JSONDecodeError(f"Expecting {expected}", text, gap.end())
        except json.JSONDecodeError as error:
            at_end = error.pos >= len(text) - _LONGEST_ESCAPE or "Unterminated" in error.msg
            if not (at_end and more):
                last = line + text.count("\n", at, error.pos)
                raise InputError(
                    f"{name}, line {line} is not valid JSON ({error.msg.removesuffix(' at')} on "
                    f"line {last}). Fix the line or, if the file is cut short, download it again."
                ) from None
            if len(text) - at >= MAX_DOCUMENT_BYTES:
                advice = 'Save the data as JSON Lines: in pandas, orient="records", lines=True.'
                raise too_long(f"{name}, the value from line {line},", advice) from None
            # Read at least as much again, so that a long value is parsed only a few times.
            more = file.read(max(_BLOCK, len(text) - at))
            text, at = text[at:] + more, 0
            continue
        if text.find(INVALID_BYTE, at, end) >= 0:
            raise undecodable(f"{name}, line {line}", corpus)
        yield line, value
        in_array, at, line = gap[1] == ",", gap.end(), line + text.count("\n", at, gap.end())


def _texts_of(record: object, corpus: Corpus, place: str) -> list[bytes]:
    """The texts that `--text-field` selects from a record, in UTF-8."""
    if isinstance(record, dict) and isinstance(text := record.get(corpus.text_field), str):
        return [as_document(text)]  # Nearly every record is this simple.
    # Some writers store text as bytes in Parquet.
    return [
        as_document(text)
        if isinstance(text, str)
        else text.decode(corpus.encoding, "montok").encode(errors="surrogatepass")
        for text in _walk(record, (), corpus.text_field, place)
    ]


def as_document(text: str) -> bytes:
    """Drop lone surrogates: JSON holds one where a program has cut an emoji in half."""
    return text.encode(errors="ignore")


def _walk(value: Any, path: tuple[str, ...], rest: str, place: str) -> Iterator[str | bytes]:
    """Follow `rest` from `value`, which is at `path` in its record. A null gives nothing."""
    subject = f"{place}: the field {'.'.join(path)!r}" if path else place
    step, _, after = rest.partition(".")
    if isinstance(value, dict) and step == "*":
        value, rest = list(value.values()), after
    elif isinstance(value, dict) and value and step not in value and all(map(str.isdecimal, value)):
        value = list(value.values())  # pandas writes a column as an object with row numbers.
    elif isinstance(value, list) and rest.isdecimal() and _is_row(value):
        if not 1 <= int(rest) <= len(value):
            raise InputError(f"{subject} has {len(value)} cells, and no column {rest}.")
        value, rest = value[int(rest) - 1], ""
    if isinstance(value, list):
        for item in _with_text(value, rest):
            yield from _walk(item, path, rest, place)
    elif isinstance(value, dict) and rest:
        name, rest = first_step(value, rest, subject)
        yield from _walk(value[name], (*path, name), rest, place)
    elif isinstance(value, str | bytes) and not rest:
        yield value
    elif isinstance(value, dict) and value:
        field = ".".join(path)[:80]
        raise InputError(
            f"{subject} has fields of its own: {_listed(value)}. To read all of them, pass "
            f"--text-field '{field}.*'. To read one, put its name in place of the star."
        )
    elif value not in (None, {}):
        wanted = f"a record with {rest!r}" if rest else "text"
        raise InputError(
            f"{subject} is of type {type(value).__name__}, not {wanted}. Give the name of the "
            "text's field, or the number of its column, with --text-field."
        )


def _with_text(items: list[Any], rest: str) -> list[Any]:
    """The items of a list, without those of a chat that hold a tool call or an image.

    If no item has the field, all but tool calls are kept, so that a mistyped name is reported.
    """
    if not rest:  # A message's content may be a list of parts: {"type": "text", "text": "Hello"}.
        return [
            item.get("text") or item.get("content")
            if isinstance(item, dict) and isinstance(item.get("type"), str)
            else item
            for item in items
        ]
    steps = rest, rest.partition(".")[0]
    return [
        item
        for item in items
        if not isinstance(item, dict) or any(names_field(k, step) for k in item for step in steps)
    ] or [item for item in items if "tool_calls" not in item]


def _is_row(items: list[Any]) -> bool:
    return not all(isinstance(item, list | dict) for item in items)


def first_step(fields: Collection[str], path: str, place: str) -> tuple[str, str]:
    """The field that a path starts with, and the rest of the path. A name may hold a dot."""
    is_whole_name = any(names_field(name, path) for name in fields)
    first, _, rest = (path, "", "") if is_whole_name else path.partition(".")
    return find_field(fields, first, place), rest


def find_field(names: Collection[str], field: str, place: str, advice: str = "") -> str:
    exact = [name for name in names if name == field]
    matches = exact or [name for name in names if names_field(name, field)]
    if len(matches) == 1:
        return matches[0]
    raise InputError(
        f"{place} has {'more than one' if matches else 'no'} field {field!r}. "
        f"Its fields are: {_listed(names)}. Name the one with the text in --text-field{advice}."
    )


def names_field(name: str, field: str) -> bool:
    """Letter case and white space make no difference."""
    return name.casefold().split() == field.casefold().split()


def _listed(names: Collection[str]) -> str:
    return first_few([repr(name[:40]) for name in names], 20) or "none"
