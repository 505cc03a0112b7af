"""Bytes in any encoding to numbered lines of UTF-8."""

import codecs
import io
from collections.abc import Generator, Iterator
from typing import IO

from montok.corpus.spec import MAX_DOCUMENT_BYTES, Corpus
from montok_manifests.errors import InputError

Rows = Generator[tuple[int, bytes], None, None]
"""Texts in UTF-8, each with its line or row number. Some may be blank, or invalid."""

_BLOCK = 1 << 16

# An undecodable byte becomes a lone surrogate, which is invalid in UTF-8. So the error comes at
# the document that holds it, with its line, and not from read-ahead beyond the byte budget.
codecs.register_error("montok", lambda error: ("\udcff", error.end))


def read_lines(stream: IO[bytes], name: str, corpus: Corpus) -> Rows:
    """Lines without their endings."""
    # Latin-1 carries UTF-8 through as it is, at a fraction of the cost of decoding and encoding it.
    is_utf8 = codecs.lookup(corpus.encoding).name == "utf-8"
    theirs, ours = ("latin-1", "latin-1") if is_utf8 else (corpus.encoding, "utf-8")
    number = 1
    with io.TextIOWrapper(stream, theirs, errors="montok") as text:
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


def too_long(place: str) -> InputError:
    return InputError(
        f"{place} is longer than {MAX_DOCUMENT_BYTES // 10**6} MB, the limit for one document. "
        "Break it into lines."
    )


def undecodable(place: str, corpus: Corpus) -> InputError:
    return InputError(
        f"{place} is not valid {corpus.encoding} text. If the file has another encoding, name it "
        "with --encoding (such as utf-16, utf-16-le or cp1252). If it is compressed, give it the "
        "suffix that says so. Otherwise mend or remove that document."
    )


def decoded_lines(stream: IO[bytes], name: str, corpus: Corpus) -> Iterator[tuple[int, str]]:
    """For structured formats, where a BOM before a line is left from joining files, not text."""
    for number, line in read_lines(stream, name, corpus):
        try:
            yield number, line.removeprefix(codecs.BOM_UTF8).decode()
        except UnicodeDecodeError:
            raise undecodable(f"{name}, line {number}", corpus) from None
