"""Find a short text for which another runtime gives other ids than `tokenizers`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from montok.formats.byte_level import BYTE_ALPHABET
from montok.formats.tokenizer_json import TokenizerFile
from montok.text.round_trip import EDGE_CASE_STRINGS

Encode = Callable[[str], list[int]]

_CHARACTERS_PER_CALL = 200_000
_TOKENS_TO_TRY = 2000
# Texts that the common splits cut in different places.
_BOUNDARIES = ("7 7", " 1234567 x12", "a\n\n  b \n", "'sT 'The (the\tthe", "!?\n/ ..\r\n", "a  1")


@dataclass(frozen=True)
class Mismatch:
    text: str
    own: list[int]
    theirs: list[int]

    def __str__(self) -> str:
        return f"{self.text[:80]!a} has the ids {self.own[:20]}, but {self.theirs[:20]} there"


def edge_cases(file: TokenizerFile) -> list[str]:
    """Difficult strings, a sample of the tokens alone and in pairs, and all tokens like `<x>`."""
    tokens = [file.bytes_of(token).decode(errors="ignore") for token in file.vocab]
    some = tokens[:: 1 + len(tokens) // _TOKENS_TO_TRY]
    added = [token["content"] for token in file.added_tokens[:_TOKENS_TO_TRY]]
    return [
        *EDGE_CASE_STRINGS,
        *_BOUNDARIES,
        *(f"a {token} a{token}{token}\n" for token in added),
        *(token for token in tokens if "<" in token and ">" in token),
        *some,
        *map("".join, zip(some, reversed(some), strict=True)),
    ]


def bytes_lacking(file: TokenizerFile) -> bytes:
    """The bytes of valid UTF-8 that a byte-level tokenizer drops, because it has no such token."""
    possible = (*range(0xC0), *range(0xC2, 0xF5)) if file.byte_level else ()
    return bytes(byte for byte in possible if BYTE_ALPHABET[byte] not in file.vocab)


def first_difference(file: TokenizerFile, theirs: Encode, texts: Iterable[str]) -> Mismatch | None:
    """Compare the file's ids with those of `theirs`, and shorten the first text that differs.

    Starting a runtime takes time, so each call gets many texts, joined by an added token.
    """
    separator = next((token["content"] for token in file.added_tokens), "\n")
    lacking = bytes_lacking(file)

    def own(text: str) -> list[int]:
        return list(file.exact.encode_batch_fast([text])[0].ids)

    def differs(text: str) -> bool:
        return theirs(text) != own(text)

    for batch in _batches(texts):
        if lacking:  # Remove each character that has a byte without a token.
            batch = [t.encode().translate(None, lacking).decode(errors="ignore") for t in batch]
        if differs(separator.join(batch)):
            batch = _shortest(batch, lambda part: differs(separator.join(part)))
            text = "".join(_shortest(separator.join(batch), lambda part: differs("".join(part))))
            return Mismatch(text, own(text), theirs(text))
    return None


def example(file: TokenizerFile, stand_in: TokenizerFile) -> str:
    """Describe a text that differs. `stand_in` is a tokenizer that acts as the runtime would."""
    found = first_difference(file, lambda text: stand_in.exact.encode(text).ids, edge_cases(file))
    return f", so {found}" if found else ""


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        size += len(text)
        if size >= _CHARACTERS_PER_CALL:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _shortest(items: Sequence[str], differs: Callable[[Sequence[str]], bool]) -> list[str]:
    """Cut ever smaller parts off both ends of `items`, for as long as the rest still differs."""
    step = len(items) // 2
    while step:
        shorter = next(filter(differs, (items[:-step], items[step:])), None)
        items = shorter or items
        step = min(step, len(items) // 2) if shorter else step // 2
    return list(items)
