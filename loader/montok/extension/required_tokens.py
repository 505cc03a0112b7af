"""The tokens that `trim` keeps whatever the corpus is, because the model's own files use them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from montok.extension.base import SENTINEL, Base
from montok.formats.byte_level import BYTE_ALPHABET
from montok.formats.tokenizer_json import BYTE_PIECES, TokenizerFile
from montok.formats.transformers_folder import GENERATION_FILE
from montok.formats.vocabulary_edits import inserted_ids
from montok.runtime.extras import needs_extra
from montok.runtime.files import read_json

MORE_CONFIGS = (GENERATION_FILE, "config_sentence_transformers.json")
"""With `config.json`, the files of a model that may name a token or hold a prompt."""
_NAMES_TOKENS = re.compile(r"(_ids?|_index|suppress_tokens|prefix|prompts?)$")


def required_tokens(base: Base, file: TokenizerFile) -> set[str]:
    configs = [base.settings.model_config]
    configs += [read_json(base.folder / name) for name in MORE_CONFIGS if base.folder]
    values = [*_leaves(configs, wanted=False), *_chat_texts(base)]
    ids = {token["id"] for token in file.added_tokens} | inserted_ids(file) | {file.unknown_id}
    ids.update(value for value in values if isinstance(value, int))
    for text in {value for value in values if isinstance(value, str)}:
        for placed in (text, f"{text}a", f"\n{text}"):  # What adjoins a text changes its ends.
            ids.update(file.exact.encode(placed, add_special_tokens=False).ids)
    tokens = {t for t, id in file.vocab.items() if id in ids or SENTINEL.fullmatch(t)}
    tokens |= file.vocab.keys() & (BYTE_ALPHABET if file.byte_level else BYTE_PIECES)
    tokens.update(base.model.symbols if base.model else ())
    if file.scores:  # The unknown token's score is derived from the lowest score.
        tokens.add(min(file.scores, key=file.scores.__getitem__))
    return tokens


def _leaves(value: Any, wanted: bool = True) -> Iterator[Any]:
    """The numbers and strings at any depth. Unless `wanted`, only those under `_NAMES_TOKENS`."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, wanted or bool(_NAMES_TOKENS.search(key)))
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, wanted)
    elif wanted:
        yield value


def _chat_texts(base: Base) -> Iterator[str]:
    """Some rendered conversations, and the fixed text of every branch of every chat template."""
    with needs_extra("train"):
        import jinja2

    yield from base.loaded.chats if base.loaded else ()
    sources = [(base.settings.config or {}).get("chat_template") or []]
    for name, content in base.settings.templates.items():
        is_json = name.endswith(".json")
        sources.append(json.loads(content) if is_json else content.decode(errors="replace"))
    lexer = jinja2.Environment(trim_blocks=True, lstrip_blocks=True)  # As transformers sets it up.
    for source in _leaves(sources):
        with suppress(jinja2.TemplateSyntaxError, UnicodeError):  # The model cannot use it either.
            for _, kind, text in lexer.lex(str(source)):
                if kind == "data":
                    yield text
                elif kind == "string":
                    yield text[1:-1].encode("ascii", "backslashreplace").decode("unicode-escape")
