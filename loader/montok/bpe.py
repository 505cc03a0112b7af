"""Byte-level BPE as `tokenizer.json` spells it, and the cut that makes a smaller one."""

import codecs
from typing import Any

from montok_manifests.errors import InputError


def _byte_alphabet() -> str:
    """GPT-2's spelling: a visible Latin-1 byte is itself, and the others count up from U+0100."""
    visible = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    stand_ins = iter(range(0x100, 0x200))
    return "".join(chr(byte if byte in visible else next(stand_ins)) for byte in range(256))


BYTE_ALPHABET = _byte_alphabet()
"""The character that stands for each byte."""
_BYTE_OF = codecs.charmap_build(BYTE_ALPHABET)


def bytes_of(token: str) -> bytes:
    """Raises `UnicodeEncodeError` for a character that stands for no byte."""
    return codecs.charmap_encode(token, "strict", _BYTE_OF)[0]


def spelled(text: bytes) -> str:
    return codecs.charmap_decode(text, "strict", BYTE_ALPHABET)[0]


def bpe_model(vocab: dict[str, int], merges: list[tuple[str, str]]) -> dict[str, Any]:
    return {
        "type": "BPE",
        "dropout": None,
        "unk_token": None,
        "continuing_subword_prefix": None,
        "end_of_word_suffix": None,
        "fuse_unk": False,
        "byte_fallback": False,
        "ignore_merges": False,
        "vocab": vocab,
        "merges": merges,
    }


def cut(tokenizer: dict[str, Any], size: int) -> dict[str, Any]:
    """The `tokenizer.json` that training would have written had it stopped at `size` entries."""
    model = tokenizer["model"]
    vocab, merges = model["vocab"], model["merges"]
    special = len(tokenizer["added_tokens"])
    smallest = special + len(BYTE_ALPHABET)
    if size < smallest:
        raise InputError(
            f"A vocabulary of {size} cannot hold the 256 bytes and {special} special tokens. "
            f"Ask for {smallest} or more."
        )
    # A merge that spells a special token adds no entry, so count entries and not merges.
    kept = size - smallest
    if len(merges) != len(vocab) - smallest:
        adding = (n for n, merge in enumerate(merges, 1) if vocab["".join(merge)] >= smallest)
        kept = [0, *adding][kept]
    smaller = {token: id for token, id in vocab.items() if id < size}
    return tokenizer | {"model": model | {"vocab": smaller, "merges": merges[:kept]}}
