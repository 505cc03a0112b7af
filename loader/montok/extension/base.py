"""The tokenizer to extend: what kind of BPE it is, and how its vocabulary spells text."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tokenizers import Tokenizer, models

from montok.formats import byte_level as bpe
from montok.formats.tokenizer_json import SPACE, fingerprint, is_byte_level, steps_of, varies
from montok.suites.lookup import Opened
from montok.text.scripts import letters_of
from montok.text.splits import Step
from montok_manifests.errors import InputError

_BYTE_PIECE = re.compile("<0x[0-9A-F]{2}>")
_SUPPORTED = "Only byte-level and SentencePiece-style BPE tokenizers can be extended"


@dataclass(frozen=True)
class Base:
    opened: Opened
    document: dict[str, Any] = field(repr=False)
    """The parsed `tokenizer.json`, with each merge as a pair and each added token in the model.

    An added token above the model's vocabulary would move when that grows. Within it, it stays.
    """
    byte_level: bool
    fingerprint: str
    """Of the file as it came."""

    @property
    def label(self) -> str:
        return self.opened.file.label

    @property
    def vocab(self) -> dict[str, int]:
        vocab: dict[str, int] = self.document["model"]["vocab"]
        return vocab

    @cached_property
    def size(self) -> int:
        return max(self.vocab.values()) + 1

    @cached_property
    def added(self) -> frozenset[str]:
        return frozenset(token["content"] for token in self.document["added_tokens"])

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """As it came, but exact. Parsing takes time, so mostly it is the one that was opened."""
        complete = len(self.added) == len(self.opened.tokenizer.get_added_tokens_decoder())
        usable = complete and not varies(self.document)
        return self.opened.tokenizer if usable else exact_tokenizer(self.document)

    @property
    def prepends_in_normalizer(self) -> bool:
        return any(step["type"] == "Prepend" for step in steps_of(self.document["normalizer"]))

    @property
    def leading_blank(self) -> bool:
        """Whether it puts a blank before the text."""
        return self.prepends_in_normalizer or any(
            step.get("add_prefix_space") or step.get("prepend_scheme") in ("first", "always")
            for step in steps_of(self.document["pre_tokenizer"])
        )


def read_base(opened: Opened, listed: Sequence[Step] = ()) -> Base:
    """`listed` are the added tokens of its configuration."""
    tokenizer = opened.tokenizer
    if not isinstance(tokenizer.model, models.BPE):
        kind = type(tokenizer.model).__name__
        raise InputError(f"{opened.label} is a {kind} tokenizer. {_SUPPORTED}.")
    steps = dict.fromkeys(("normalizer", "pre_tokenizer", "post_processor", "decoder"))
    document = steps | json.loads(opened.content or "")
    model = document["model"]
    if model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"):
        raise InputError(f"{opened.label} marks the ends or middles of words. {_SUPPORTED}.")
    byte_level = is_byte_level(document)
    before_model = json.dumps([document["normalizer"], document["pre_tokenizer"]])
    if not byte_level and json.dumps(SPACE) not in before_model:
        raise InputError(f"{opened.label} spells a space neither as Ġ nor as ▁. {_SUPPORTED}.")

    # The ids that the library gives count, even where the file states others.
    added = [
        token | {"id": tokenizer.token_to_id(token["content"])}
        for token in document.get("added_tokens", ())
        if token["content"]
    ]
    added += [token for token in listed if tokenizer.token_to_id(token["content"]) is None]
    vocab = model["vocab"] | {token["content"]: token["id"] for token in added}
    if len(set(vocab.values())) < len(vocab) or not vocab:
        raise InputError(
            f"{opened.label} does not give each token an id of its own. Mend it first."
        )
    merges = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
    model = {"type": "BPE"} | model | {"vocab": vocab, "merges": merges}
    pinned = document | {"added_tokens": added, "model": model}
    return Base(opened, pinned, byte_level, fingerprint(document))


def exact_tokenizer(document: Mapping[str, Any]) -> Tokenizer:
    """Without padding, truncation or dropout."""
    exact = {"padding": None, "truncation": None, "model": document["model"] | {"dropout": None}}
    return Tokenizer.from_str(json.dumps({**document, **exact}))


def spelling_of(text: bytes, byte_level: bool) -> str:
    """How a vocabulary writes this text."""
    if byte_level:
        return bpe.token_of(text)
    return text.decode().replace(" ", SPACE)


def bytes_of(token: str, byte_level: bool) -> bytes:
    """The text that a token stands for, which may be part of a character."""
    if byte_level:
        try:
            return bpe.bytes_of(token)
        except UnicodeEncodeError:  # An added token is plain text.
            return token.encode()
    if _BYTE_PIECE.fullmatch(token):
        return bytes.fromhex(token[3:5])
    return token.replace(SPACE, " ").encode()


def tokens_of_script(base: Base, script: str) -> dict[str, int]:
    """The learned tokens with a character of the script.

    ASCII does not count: of Latin that leaves the accented letters, and spares English and code.
    """
    texts = {
        token: bytes_of(token, base.byte_level).decode(errors="ignore")
        for token in base.vocab
        if not token.isascii() and token not in base.added
    }
    own = {letter for letter in letters_of(script, texts.values()) if not letter.isascii()}
    return {token: base.vocab[token] for token, text in texts.items() if not own.isdisjoint(text)}
