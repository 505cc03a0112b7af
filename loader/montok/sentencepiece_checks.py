"""What a SentencePiece tokenizer is held to, and the few things that it cannot be held to."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from tokenizers import Tokenizer

from montok.evaluation import health
from montok.matching import any_of
from montok.opening import Opened
from montok.pretrained import roles_of
from montok.sentencepiece import SPACE
from montok_manifests.errors import InputError

if TYPE_CHECKING:
    from sentencepiece import SentencePieceProcessor

_Normalize = Callable[[str], str]


def disagreement(
    tokenizer: Tokenizer, model: bytes | None, normalize: _Normalize, documents: Sequence[str]
) -> str | None:
    """How a `.model` differs from its `tokenizer.json`, or None if it gives the same ids."""
    if not model:
        return "it has no .model"
    try:
        processor = Opened(".model", model=model).processor
    except InputError:
        return "its .model is cut short, or does not load in sentencepiece"
    pieces = {processor.IdToPiece(id): id for id in range(processor.GetPieceSize())}
    if pieces != tokenizer.get_vocab():
        return "its .model has another vocabulary"
    return health.different_ids(list(_differing(tokenizer, processor, normalize, documents)))


def _differing(
    tokenizer: Tokenizer,
    processor: "SentencePieceProcessor",
    normalize: _Normalize,
    documents: Sequence[str],
) -> Iterator[str]:
    def differs(text: str) -> bool:
        return bool(tokenizer.encode(text, add_special_tokens=False).ids != processor.Encode(text))

    # sentencepiece never finds a token with a role in text, and after any other special token its
    # Unigram sums are no longer exact. So special tokens and the text between are compared apart.
    special, roles = _special_tokens(tokenizer), roles_of(tokenizer)
    with_roles = {roles.get(f"{role}_token") for role in ("unk", "bos", "eos", "pad")}
    yield from filter(differs, (token for token in special if token not in with_roles))
    between = re.compile(any_of(special)).split
    for text in health.HARD_STRINGS:
        yield from filter(differs, between(text))
    for text in documents:
        # A .model's table cannot sort every run of marks. The hard strings show that it is there.
        yield from (part for part in between(text) if differs(part) and differs(normalize(part)))


def with_accepted_losses(
    tokenizer: Tokenizer, normalize: _Normalize, byte_fallback: bool
) -> _Normalize:
    """`normalize`, and then what every SentencePiece model does to text.

    U+2581 becomes a space. Without byte fallback, a run of characters that have no piece becomes
    the unknown token.
    """
    special = re.compile(f"({any_of(_special_tokens(tokenizer))})")
    known = "".join(piece for piece in tokenizer.get_vocab() if len(piece) == 1)
    unknown = re.compile(f"[^ {re.escape(known)}]+")
    unknown_token = roles_of(tokenizer).get("unk_token", "")

    def between_special_tokens(text: str) -> str:
        text = normalize(text).replace(SPACE, " ")
        return text if byte_fallback else unknown.sub(lambda _: unknown_token, text)

    def expected(text: str) -> str:
        parts = special.split(text)
        parts[::2] = map(between_special_tokens, parts[::2])
        return "".join(parts)

    return expected


def _special_tokens(tokenizer: Tokenizer) -> list[str]:
    return [token.content for _, token in sorted(tokenizer.get_added_tokens_decoder().items())]
