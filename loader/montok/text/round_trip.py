"""Count the tokens and words of a text, and check that it survives encoding and decoding."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from tokenizers import Tokenizer

from montok.text.characters import nfc

EDGE_CASE_STRINGS = (
    "",
    " ",
    "  two leading, three trailing   ",
    "tab\tnewline\ncarriage\r\nfeed\x0cvertical\x0b\n\n",
    "no\u00a0break\u2009thin\u3000wide\u2028line\u2029paragraph\u0085next\u200bzero\u2000quad",
    "".join(map(chr, range(0x100))),
    "\ufeffmark \ufffd \uffff \ue000 \U0010ffff \u202eright to left\u202c",
    "\U0001f469\U0001f3fd\u200d\U0001f4bb \U0001f1ff\U0001f1e6 \u2764\ufe0f 1\ufe0f\u20e3",
    "র\u200d্যাব می\u200cروم क्\u200dष",
    "\u09dc\u09df and \u09a1\u09bc\u09af\u09bc",
    "Vi\u1ec7t Vie\u0323\u0302t Vie\u0302\u0323t \u0301alone \u212b \ufb01 10\u2076 \uff21",
    "ภาษาไทยไม่เว้นวรรค 汉字かなカナ 한글 \u1112\u1161\u11ab አማርኛ ქართული עברית Қазақша \U00020000",
    "It's 1234567.89, isn't it?! ٣٤٥ ৬৭৮ Ⅻ ½",
    "Ġ Ċ ▁ ##piece <0x41> <unk> <|endoftext|>\u0338<|padding|>",
    "a" * 1000,
)
"""Text that tokenizers are known to lose."""

Change = Callable[[str], str]
"""A change that a round trip may make, as a function that erases the difference, such as `nfc`."""

_DOCUMENTS_PER_CALL = 512  # An encoding takes many times the memory of its text.


class Fidelity(IntEnum):
    """How close a decoded text is to the original, from best to worst."""

    EXACT = 0
    EQUIVALENT = 1
    """The same in NFC, which Unicode holds to be the same text."""
    ALTERED = 2
    """The same but for case, spacing, invisible characters and compatibility forms."""
    LOST = 3


def comes_back(text: str, decoded: str, *allowed: Change) -> bool:
    if text == decoded:
        return True
    for change in allowed:
        text, decoded = change(text), change(decoded)
    return text == decoded


def outer_spaces(text: str) -> str:
    """A `Change` for tokenizers that put a space before the text, or remove one."""
    return text.strip(" ")


def fidelity(text: str, decoded: str) -> Fidelity:
    if text == decoded:
        return Fidelity.EXACT
    if comes_back(text, decoded, nfc):
        return Fidelity.EQUIVALENT
    # Most differences are in spacing alone, so that quicker comparison comes first.
    if "".join(text.split()) == "".join(decoded.split()):
        return Fidelity.ALTERED
    return Fidelity.ALTERED if _essentials(text) == _essentials(decoded) else Fidelity.LOST


class _Invisible(dict[int, int | None]):
    """A table for `str.translate` that deletes invisible characters, and SentencePiece's U+2581."""

    def __missing__(self, point: int) -> int | None:
        invisible = unicodedata.category(chr(point)) in ("Cc", "Cf", "Zs", "Zl", "Zp")
        self[point] = None if invisible or point == 0x2581 else point
        return self[point]


_INVISIBLE = _Invisible()


def _essentials(text: str) -> str:
    return nfc(unicodedata.normalize("NFKD", text).casefold().translate(_INVISIBLE))


def count_words(documents: Iterable[str]) -> int:
    """Count words as every figure in montok does: as runs of anything but whitespace."""
    return sum(len(document.split()) for document in documents)


def fertility(tokens: int, words: int) -> float:
    """Tokens per word. A text without words counts as one word."""
    return tokens / max(words, 1)


@dataclass(frozen=True)
class Counts:
    tokens: int
    words: int
    bytes: int
    lost: tuple[str, ...]
    """The documents that did not survive a round trip."""

    @property
    def fertility(self) -> float:
        return fertility(self.tokens, self.words)

    @property
    def bytes_per_token(self) -> float:
        return self.bytes / self.tokens


def measure(tokenizer: Tokenizer, documents: Sequence[str], *allowed: Change) -> Counts:
    """Count tokens, and list the documents that a round trip changes beyond what is `allowed`."""
    tokens = 0
    lost: list[str] = []
    for texts, ids in encoded(tokenizer, documents):
        tokens += sum(map(len, ids))
        decoded = tokenizer.decode_batch(ids, skip_special_tokens=False)
        pairs = zip(texts, decoded, strict=True)
        lost += (old for old, new in pairs if not comes_back(old, new, *allowed))
    size = sum(len(document.encode()) for document in documents)
    return Counts(tokens, count_words(documents), size, tuple(lost))


def ids_of(tokenizer: Tokenizer, texts: Sequence[str]) -> Iterator[list[int]]:
    """The ids of each text, without the special tokens that the tokenizer would put around it."""
    return (ids for _, batch in encoded(tokenizer, texts) for ids in batch)


def encoded(
    tokenizer: Tokenizer, documents: Sequence[str]
) -> Iterator[tuple[Sequence[str], list[list[int]]]]:
    """Batches of documents, with their ids."""
    for start in range(0, len(documents), _DOCUMENTS_PER_CALL):
        texts = documents[start : start + _DOCUMENTS_PER_CALL]
        yield texts, [e.ids for e in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]
