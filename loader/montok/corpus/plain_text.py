"""Bytes in any encoding to lines, paragraphs or a whole text, in UTF-8."""

import codecs
import io
from collections.abc import Iterator
from typing import IO

from montok.corpus.spec import MAX_DOCUMENT_BYTES, Corpus, Rows
from montok_manifests.errors import InputError

Lines = Iterator[tuple[int, str]]
"""With their numbers, and without their endings."""

_BLOCK = 1 << 16

# An undecodable byte becomes a lone surrogate, which is invalid in UTF-8. So the error comes at
# the document that holds it, with its line, and not from read-ahead beyond the byte budget.
codecs.register_error("montok", lambda error: ("\udcff", error.end))


def read_text(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    lines = _read_lines(stream, name, corpus)
    return lines if corpus.documents == "lines" else _joined(lines, name, corpus.documents)


def decoded_lines(stream: IO[bytes], name: str, corpus: Corpus) -> Lines:
    """For structured formats, where a BOM before a line is left from joining files, not text."""
    for number, line in _read_lines(stream, name, corpus):
        try:
            yield number, line.removeprefix(codecs.BOM_UTF8).decode()
        except UnicodeDecodeError:
            raise undecodable(f"{name}, line {number}", corpus) from None


def decoded(stream: IO[bytes], encoding: str) -> io.TextIOWrapper:
    """Every line ends in a newline alone."""
    return io.TextIOWrapper(stream, encoding, errors="montok")


def too_long(place: str) -> InputError:
    return InputError(
        f"{place} is longer than {MAX_DOCUMENT_BYTES // 10**6} MB, the limit for one document. "
        "Break it into lines."
    )


def undecodable(place: str, corpus: Corpus) -> InputError:
    return InputError(
        f"{place} is not valid {corpus.encoding} text. If the file has another encoding, name it "
        "with --encoding (such as utf-16, utf-16-le or cp1252). If it is compressed, give it the "
        "suffix that says so. Otherwise fix or remove that document."
    )


def _joined(lines: Rows, name: str, documents: str) -> Rows:
    """Paragraphs or a whole file, each with the number of its first line."""
    first, text = 0, bytearray()
    for number, line in lines:
        if line.strip() or (text and documents == "files"):
            first = first if text else number
            text += line + b"\n"
            if len(text) > MAX_DOCUMENT_BYTES:
                raise too_long(f"{name}, the document from line {first},")
        elif text:
            yield first, bytes(text.rstrip(b"\n"))
            text.clear()
    yield first, bytes(text.rstrip(b"\n"))


def _read_lines(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    """Bytes in any encoding to lines of UTF-8, without their endings."""
    # Latin-1 carries UTF-8 through as it is, at a fraction of the cost of decoding and encoding it.
    is_utf8 = codecs.lookup(corpus.encoding).name == "utf-8"
    theirs, ours = ("latin-1", "latin-1") if is_utf8 else (corpus.encoding, "utf-8")
    number = 1
    with decoded(stream, theirs) as text:
        # The limit keeps a file without line breaks from being read to its end.
        while block := text.read(_BLOCK) + text.readline(MAX_DOCUMENT_BYTES):
            lines = block.removesuffix("\n").encode(ours, "surrogatepass").split(b"\n")
            if len(lines[-1]) >= MAX_DOCUMENT_BYTES:
                raise too_long(f"{name}, line {number + len(lines) - 1}")
            if number == 1:
                _refuse_binary(block, name, corpus)
                lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
            yield from enumerate(lines, number)
            number += len(lines)


def _refuse_binary(start: str, name: str, corpus: Corpus) -> None:
    """UTF-16 in Latin, Cyrillic or Thai script is valid UTF-8 too. Text may have a stray NUL."""
    if start.count("\0") > max(2, len(start) // 200):
        raise InputError(
            f"{name} is full of NUL bytes, so it is not {corpus.encoding} text. If it has another "
            "encoding, name it with --encoding (such as utf-16 or utf-16-le). If it is compressed "
            "or a spreadsheet, save its text. Otherwise remove them."
        )
