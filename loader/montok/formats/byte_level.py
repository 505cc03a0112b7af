"""The byte-level alphabet: one visible character for each byte."""

import codecs


def _byte_alphabet() -> str:
    """GPT-2's alphabet: a visible Latin-1 byte is itself, and the others count up from U+0100."""
    visible = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    substitutes = iter(range(0x100, 0x200))
    return "".join(chr(byte if byte in visible else next(substitutes)) for byte in range(256))


BYTE_ALPHABET = _byte_alphabet()
"""The character that stands for each byte."""
_BYTE_OF = codecs.charmap_build(BYTE_ALPHABET)


def bytes_of(token: str) -> bytes:
    """Raises `UnicodeEncodeError` for a character that stands for no byte."""
    return codecs.charmap_encode(token, "strict", _BYTE_OF)[0]


def token_of(text: bytes) -> str:
    return codecs.charmap_decode(text, "strict", BYTE_ALPHABET)[0]


def is_whole(text: bytes) -> bool:
    """Whether the bytes are whole characters, with no part of a character at either end."""
    return text.decode(errors="ignore").encode() == text
