"""Checks of a tokenizer, which suite validation, `extend` and the doctor share.

Each check returns a message about the fault, or None if there is none. Nothing here needs NumPy.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from tokenizers import Tokenizer

from montok.formats.byte_level import BYTE_ALPHABET
from montok.formats.sentencepiece import SentencePieceFile
from montok.formats.tokenizer_json import SPACE
from montok.formats.transformers_folder import roles_of
from montok.text.characters import any_of
from montok.text.round_trip import EDGE_CASE_STRINGS, Change
from montok_manifests.errors import InputError


def wrong_size(tokenizer: Tokenizer, expected: int, known: int = 0) -> str | None:
    """The ids below `known` are taken to have a token each."""
    if (size := tokenizer.get_vocab_size()) != expected:
        return f"it has {size:,} entries, not {expected:,}"
    if None not in map(tokenizer.id_to_token, range(known, size)):  # So no two tokens share an id.
        return None
    return clashing_ids(tokenizer.get_vocab().items()) or "its ids leave gaps"


def clashing_ids(entries: Iterable[tuple[str, int]]) -> str | None:
    distinct = set(entries)
    tokens, ids = Counter(token for token, _ in distinct), Counter(id for _, id in distinct)
    clashing = {token for token, id in distinct if tokens[token] > 1 or ids[id] > 1}
    return _listing("tokens that share an id, or have two", sorted(clashing))


def missing_bytes(
    tokenizer: Tokenizer, byte_tokens: Sequence[str] = BYTE_ALPHABET, exempt: Collection[int] = ()
) -> str | None:
    missing = [
        f"0x{byte:02X}"
        for byte, token in enumerate(byte_tokens)
        if tokenizer.token_to_id(token) is None and byte not in exempt
    ]
    return _listing("bytes without a token", missing)


def missing_decoder(tokenizer: Tokenizer) -> str | None:
    return "it has no decoder" if tokenizer.decoder is None else None


def unreachable_tokens(
    tokenizer: Tokenizer, exempt: Collection[str] = (), ids: Sequence[int] | None = None
) -> str | None:
    found = unreachable_ids(tokenizer, exempt, ids)
    return _listing("tokens that the merges never produce", sorted(found.values()))


def unreachable_ids(
    tokenizer: Tokenizer, exempt: Collection[str] = (), ids: Sequence[int] | None = None
) -> dict[int, str]:
    """The tokens (among `ids`) whose own text the model does not encode as that one token."""
    added, tokenize = tokenizer.get_added_tokens_decoder(), tokenizer.model.tokenize
    return {
        id: token
        for id in (tokenizer.get_vocab().values() if ids is None else ids)
        if (token := tokenizer.id_to_token(id)) is not None
        and id not in added
        and token not in exempt
        and (len(pieces := tokenize(token)) != 1 or pieces[0].id != id)
    }


def lost_text(lost: Sequence[str]) -> str | None:
    return _listing("texts that change in a round trip", lost)


def disagreement(
    tokenizer: Tokenizer, model: bytes | None, normalize: Change, documents: Sequence[str]
) -> str | None:
    """How a `.model` differs from its `tokenizer.json`, or None if it gives the same ids."""
    if not model:
        return "it has no .model"
    try:
        processor = SentencePieceFile(model).processor
    except InputError:
        return "its .model is cut short, or does not load in sentencepiece"
    pieces = {processor.IdToPiece(id): id for id in range(processor.GetPieceSize())}
    if pieces != tokenizer.get_vocab():
        return "its .model has another vocabulary"

    def differs(text: str) -> bool:
        return bool(tokenizer.encode(text, add_special_tokens=False).ids != processor.Encode(text))

    # sentencepiece never matches the unknown, BOS, EOS or padding token in text. After any other
    # special token, its Unigram scores are no longer exact. So the special tokens and the text
    # between them are compared separately.
    special = _special_tokens(tokenizer)
    ids = processor.unk_id(), processor.bos_id(), processor.eos_id(), processor.pad_id()
    with_roles = {tokenizer.id_to_token(id) for id in ids if id >= 0}
    differing = [token for token in special if token not in with_roles and differs(token)]
    between = re.compile(any_of(special)).split
    for text in EDGE_CASE_STRINGS:
        differing += filter(differs, between(text))
    for text in documents:
        # A .model's NFC table cannot reorder every run of marks, so a difference counts only if
        # it remains after normalising. The edge cases above have shown that the table is there.
        differing += (part for part in between(text) if differs(part) and differs(normalize(part)))
    return _listing("texts to which the .model gives other ids", differing)


def sentencepiece_losses(tokenizer: Tokenizer, normalize: Change, byte_fallback: bool) -> Change:
    """The changes to allow in a SentencePiece round trip: `normalize`, and the format's own losses.

    U+2581 becomes a space. Without byte fallback, a run of characters that have no piece becomes
    the unknown token. Special tokens stay as they are.
    """
    special = re.compile(f"({any_of(_special_tokens(tokenizer))})")
    known = "".join(piece for piece in tokenizer.get_vocab() if len(piece) == 1)
    unknown = re.compile(f"[^ {re.escape(known)}]+")
    unknown_token = roles_of(tokenizer).get("unk_token", "")

    def between_special_tokens(text: str) -> str:
        text = normalize(text).replace(SPACE, " ")
        return text if byte_fallback else unknown.sub(lambda _: unknown_token, text)

    def change(text: str) -> str:
        parts = special.split(text)
        parts[::2] = map(between_special_tokens, parts[::2])
        return "".join(parts)

    return change


def _special_tokens(tokenizer: Tokenizer) -> list[str]:
    return [token.content for _, token in sorted(tokenizer.get_added_tokens_decoder().items())]


def _listing(what: str, items: Sequence[str]) -> str | None:
    examples = ", ".join(repr(item[:40]) for item in items[:3])
    return f"{what}: {len(items):,}, such as {examples}" if items else None
