"""Faults that a tokenizer can have, for suite validation and the doctor alike.

Each check gives a message, or else None.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from tokenizers import Tokenizer

from montok.bpe import BYTE_ALPHABET

HARD_STRINGS = (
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


def wrong_size(tokenizer: Tokenizer, expected: int) -> str | None:
    vocab = tokenizer.get_vocab()
    if len(vocab) != expected:
        return f"it has {len(vocab):,} entries, not {expected:,}"
    if sorted(vocab.values()) == list(range(expected)):
        return None
    return clashing_ids(vocab.items()) or "its ids leave gaps"


def clashing_ids(entries: Iterable[tuple[str, int]]) -> str | None:
    distinct = set(entries)
    tokens, ids = Counter(token for token, _ in distinct), Counter(id for _, id in distinct)
    clashing = {token for token, id in distinct if tokens[token] > 1 or ids[id] > 1}
    return _listing("tokens that share an id, or have two", sorted(clashing))


def missing_bytes(
    tokenizer: Tokenizer, spellings: Sequence[str] = BYTE_ALPHABET, exempt: Collection[int] = ()
) -> str | None:
    missing = [
        f"0x{byte:02X}"
        for byte, token in enumerate(spellings)
        if tokenizer.token_to_id(token) is None and byte not in exempt
    ]
    return _listing("bytes without a token", missing)


def missing_decoder(tokenizer: Tokenizer) -> str | None:
    return "it has no decoder" if tokenizer.decoder is None else None


def lost_text(lost: Sequence[str]) -> str | None:
    return _listing("texts that change in a round trip", lost)


def different_ids(texts: Sequence[str]) -> str | None:
    return _listing("texts to which the .model gives other ids", texts)


def unreachable_tokens(
    tokenizer: Tokenizer, exempt: Collection[str] = (), ids: Iterable[int] | None = None
) -> str | None:
    """A token is reachable if the model, given just its text, gives just that token.

    Without `ids`, all tokens are tried.
    """
    added, tokenize = tokenizer.get_added_tokens_decoder(), tokenizer.model.tokenize
    entries = (
        tokenizer.get_vocab().items()
        if ids is None
        else ((tokenizer.id_to_token(id), id) for id in ids)
    )
    unreachable = [
        token
        for token, id in entries
        if token is not None
        and id not in added
        and token not in exempt
        and [piece.id for piece in tokenize(token)] != [id]
    ]
    return _listing("tokens that the merges never produce", sorted(unreachable))


def _listing(what: str, items: Sequence[str]) -> str | None:
    examples = ", ".join(repr(item[:40]) for item in items[:3])
    return f"{what}: {len(items):,}, such as {examples}" if items else None
