"""New tokens as added tokens, which match text before the split and the merges see it.

The decoder still takes them for entries of the vocabulary. So a byte-level base turns `Türkçe` into
garbage, and `lstrip` loses the space that it takes. We try each token, and keep those that work.
"""

import unicodedata
from collections.abc import Sequence
from typing import Any

from montok.extension.base import Base, bytes_of, exact_tokenizer
from montok.extension.continuing import Addition
from montok.formats.tokenizer_json import added_token
from montok.text.round_trip import encoded


def with_added_tokens(base: Base, additions: Sequence[Addition]) -> dict[str, Any]:
    # A normalised token matches after the special ones have, and in text of any normal form.
    added = [
        added_token(id, content_of(base, token), {"normalized": True})
        for id, (token, _) in enumerate(additions, base.size)
    ]
    return base.document | {"added_tokens": base.document["added_tokens"] + added}


def content_of(base: Base, token: str) -> str:
    # Llama 2's normaliser puts a blank before an added token too, as before any text.
    return _text_of(base, token).removeprefix(" " * base.prepends_in_normalizer)


def usable(base: Base, additions: list[Addition]) -> list[Addition]:
    """Those that are found in text, and that give the text back."""
    candidates = [addition for addition in additions if _is_candidate(base, addition.token)]
    tokenizer = exact_tokenizer(with_added_tokens(base, candidates))
    # Between digits, because no candidate holds one that could start an earlier match.
    texts = [f"0{_text_of(base, token)}0" for token, _ in candidates]
    works: list[bool] = []
    for batch, encodings in encoded(tokenizer, texts):
        for text, ids, back in zip(
            batch, encodings, tokenizer.decode_batch(encodings), strict=True
        ):
            works.append(base.size + len(works) in ids and back == text)
    return [candidate for candidate, good in zip(candidates, works, strict=True) if good]


def _is_candidate(base: Base, token: str) -> bool:
    text = _text_of(base, token)
    return (
        "\ufffd" not in text
        and content_of(base, token) not in base.vocab
        # Ending in `<`, it would take the start of a special token.
        and _is_letter(text[-1])
        # An added token matches anywhere: ` thi` and `ng` would both cut up ` thinking`.
        and any(_is_letter(character) and not character.isascii() for character in text)
        and (text.startswith(" ") or not base.prepends_in_normalizer)
    )


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM"


def _text_of(base: Base, token: str) -> str:
    return bytes_of(token, base.byte_level).decode(errors="replace")
