"""Rewrite a byte-level Unigram so that tokenizers 1.0 opens it.

tokenizers 1.0 accepts a ByteLevel step before a Unigram only as a normaliser. A normaliser runs
before the split, so the split's regular expression must then recognise a letter by its bytes. The
JavaScript library accepts the step only as a pre-tokenizer, so no single file suits both.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from montok.exporting.comparison import Encode
from montok.formats.byte_level import BYTE_ALPHABET
from montok.formats.tokenizer_json import TokenizerFile
from montok.learning.counts.scanner import NUMBER, OTHER, SPACE, WORD, character_classes
from montok.text.splits import QwenSplit, Split, recognise, split_step
from montok_manifests.errors import InputError

MAX_RUN = 20_000
"""The most characters in a match. `tokenizers` panics after 10**7 steps back, at 100 for each."""

# For each length of UTF-8: its first code point, the high bits of its first byte, the number of
# values in the low bits, and the code points under each.
_UTF8 = ((0, 0, 128, 1), (0x80, 0xC0, 32, 64), (0x800, 0xE0, 16, 64**2), (0x10000, 0xF0, 5, 64**3))
_CONTINUATION = 0x80


def write(file: TokenizerFile, path: Path) -> Encode:
    rewritten = with_bytes_first(file)
    path.write_bytes(rewritten.content)
    return lambda text: rewritten.exact.encode(text).ids


def with_bytes_first(file: TokenizerFile) -> TokenizerFile:
    """Move the ByteLevel step into the normaliser, and rewrite the split to match."""
    steps = file.steps("pre_tokenizer")
    if file.kind != "Unigram" or all(step["type"] != "ByteLevel" for step in steps):
        raise InputError(f"{file.label} needs no export for tokenizers 1.0. Open it as it is.")
    known = recognise(steps)
    if not known or known.superwords or isinstance(known.split, QwenSplit):
        raise InputError(
            f"The split of {file.label} cannot be rewritten for tokenizers 1.0. "
            "Train it with --pretokenizer marks or gpt2."
        )
    file = file.with_steps("normalizer", [*file.steps("normalizer"), {"type": "ByteLevel"}])
    return file.with_step("pre_tokenizer", split_step(byte_level_pattern(known.split)))


@cache
def byte_level_pattern(split: Split) -> str:
    """A pattern that cuts byte-level text where `split.pattern` cuts the original text."""
    classes, blank = character_classes(split), BYTE_ALPHABET[ord(" ")]
    word, number, other, space = (
        _one_character(classes & flag > 0) for flag in (WORD, NUMBER, OTHER, SPACE)
    )
    run, digits = (f"{{1,{most}}}" for most in (MAX_RUN, split.max_digits or MAX_RUN))
    return (
        ("'s|'t|'re|'ve|'m|'ll|'d|" if split.contractions else "")
        + f"{blank}?{word}{run}|{blank}?{number}{digits}|{blank}?{other}{run}"
        + rf"|{space}{run}(?={space}|\z)|{space}"
    )


def _one_character(members: NDArray[np.bool_]) -> str:
    """A group that matches any code point that is flagged in `members`."""
    blocks: list[tuple[int, bytes]] = []
    for first, high_bits, values, size in _UTF8:
        flags = (bytes(first) + members[first:].tobytes()).ljust(values * size, b"\0")
        blocks += [(high_bits | low, flags[low * size : (low + 1) * size]) for low in range(values)]
    # Atomic, or tokenizers 1.0 would unroll the group `MAX_RUN` times and give up.
    return f"(?>{_one_of(blocks)})"


def _one_of(blocks: Iterable[tuple[int, bytes]]) -> str:
    """Match a first byte and its continuation. Each block flags the code points under one byte."""
    alike = defaultdict(list)
    for byte, flags in blocks:
        if 1 in flags:
            alike[flags].append(byte)
    options = [_byte_class(firsts) + _continuation(flags) for flags, firsts in alike.items()]
    return options[0] if len(options) == 1 else f"(?:{'|'.join(options)})"


def _continuation(flags: bytes) -> str:
    size = len(flags) // 64
    if not size:
        return ""
    return _one_of((_CONTINUATION | low, flags[low * size : (low + 1) * size]) for low in range(64))


def _byte_class(members: Iterable[int]) -> str:
    codes = {ord(BYTE_ALPHABET[byte]) for byte in members}
    firsts = sorted(code for code in codes if code - 1 not in codes)
    lasts = sorted(code for code in codes if code + 1 not in codes)
    ranges = (
        _escaped(first) if first == last else f"{_escaped(first)}-{_escaped(last)}"
        for first, last in zip(firsts, lasts, strict=True)
    )
    return f"[{''.join(ranges)}]"


def _escaped(code: int) -> str:
    return rf"\x{code:02X}" if code < 0x80 and not chr(code).isalnum() else chr(code)
