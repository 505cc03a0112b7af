"""Read tiktoken's table of tokens and ranks, and Mistral's `tekken.json`, which holds one."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tokenizers import Regex

from montok.formats import byte_level
from montok.formats.llama_cpp import BYTES_ONLY
from montok.formats.tokenizer_json import TokenizerFile, added_token, bpe_model
from montok.text.splits import SPLITS, split_step
from montok_manifests.errors import InputError

_MAX_SPECIAL_TOKENS = 10**5
_ROW = re.compile(rb"\s*[A-Za-z0-9+/]+=*[ \t]+\d+\s*[\r\n]")

_CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_BEFORE_WORD, _LINE_ENDS = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_NO_WORD = r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+"
_CL100K = rf"{_CONTRACTION}|{_BEFORE_WORD}\p{{L}}+|{_NO_WORD}[\r\n]*|"
_O200K = (
    f"{_BEFORE_WORD}{_UPPER}*{_LOWER}+{_CONTRACTION}?|{_BEFORE_WORD}{_UPPER}+{_LOWER}*{_CONTRACTION}?"
    rf"|{_NO_WORD}[\r\n/]*|{_LINE_ENDS}"
)


class Encoding(NamedTuple):
    """The parts of a tiktoken encoding that its table of ranks does not hold."""

    pattern: str
    special_tokens: Mapping[str, int]
    size: int = 0
    """The number of ids. An id below this that no token has is a reserved special token."""


_GPT2 = Encoding(SPLITS["gpt2"].pattern, {"<|endoftext|>": 50256})
_LLAMA_3_TOKENS = {
    "<|begin_of_text|>": 128000,
    "<|end_of_text|>": 128001,
    "<|start_header_id|>": 128006,
    "<|end_header_id|>": 128007,
    "<|eom_id|>": 128008,
    "<|eot_id|>": 128009,
    "<|python_tag|>": 128010,
}
_LLAMA_4_TOKENS = {
    "<|begin_of_text|>": 200000,
    "<|end_of_text|>": 200001,
    "<|header_start|>": 200005,
    "<|header_end|>": 200006,
    "<|eom|>": 200007,
    "<|eot|>": 200008,
}
# The first versions of tekken.json do not list their special tokens, which are these.
_TEKKEN_TOKENS = (
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"),
    *("[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]"),
    *("[IMG_END]", "[PREFIX]", "[MIDDLE]", "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"),
    "[TOOL_CONTENT]",
)
# Published tables, by the start of their SHA-256.
_KNOWN = {
    "306cd27f03c1a714": _GPT2,  # r50k_base
    "94b5ca7dff4d0076": _GPT2,  # p50k_base
    "223921b76ee99bde": Encoding(
        rf"{_CL100K}\s+\z|{_LINE_ENDS}", {"<|endoftext|>": 100257}, 100277
    ),
    "446a9538cb6c348e": Encoding(_O200K, {"<|endoftext|>": 199999}, 200019),
    "82e9d31979e92ab9": Encoding(_CL100K + _LINE_ENDS, _LLAMA_3_TOKENS, 128256),
    "d0bdbaf59b0762c8": Encoding(_O200K, _LLAMA_4_TOKENS, 202048),
}


def is_table(content: bytes) -> bool:
    return _ROW.match(content) is not None


def from_table(content: bytes, settings: bytes | None, label: str) -> TokenizerFile:
    """Read a table. `settings` is the JSON file that `montok export` writes beside a table."""
    rows = [line.split() for line in content.splitlines() if line.strip()]
    try:
        ranks = {base64.b64decode(token, validate=True): int(rank) for token, rank in rows}
    except ValueError:
        raise InputError(
            f"{label} has a line that is not a token in base64 and its rank. Download it again."
        ) from None
    digest = hashlib.sha256(b"".join(b" ".join(row) + b"\n" for row in rows)).hexdigest()
    encoding = _parse_settings(settings, label) if settings else _KNOWN.get(digest[:16])
    if encoding is None:
        raise InputError(
            f"{label} is a tiktoken table, which does not hold its split, and montok knows only "
            "those of OpenAI and Llama. Give the model's tokenizer.json, or write "
            f'{{"pat_str": ..., "special_tokens": {{...}}}} to {label}.json.'
        )
    return from_ranks(ranks, encoding, label)


def _parse_settings(settings: bytes, label: str) -> Encoding:
    try:
        stated: dict[str, Any] = json.loads(settings)
        # The plus of {1,3}+ forbids backtracking in tiktoken, but means a repeat in tokenizers.
        pattern = re.sub(r"(\{\d+,\d+\})\+", r"\1", stated["pat_str"])
        special = {token: int(str(id)) for token, id in stated.get("special_tokens", {}).items()}
        Regex(pattern)
    except Exception as error:  # tokenizers raises nothing more specific.
        raise InputError(
            f"{label}.json must be an object with the split as pat_str, and whole numbers as the "
            f"ids of special_tokens ({error})."
        ) from None
    return Encoding(pattern, special)


def is_tekken(content: bytes) -> bool:
    return b'"token_bytes"' in content and b'"default_vocab_size"' in content


def from_tekken(content: bytes, label: str) -> TokenizerFile:
    """The first ids are special. The table is longer than the size that the file states."""
    try:
        document = json.loads(content)
        config, listed = document["config"], document.get("special_tokens") or ()
        reserved, size = config["default_num_special_tokens"], config["default_vocab_size"]
        special = {token["token_str"]: token["rank"] for token in listed}
        special = special or {token: id for id, token in enumerate(_TEKKEN_TOKENS[:reserved])}
        ranks = {
            base64.b64decode(token["token_bytes"]): token["rank"] + reserved
            for token in document["vocab"][: size - reserved]
        }
        return from_ranks(ranks, Encoding(config["pattern"], special, reserved), label)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{label} is a damaged tekken.json: {error}. Download it again.") from None


def from_ranks(ranks: Mapping[bytes, int], encoding: Encoding, label: str) -> TokenizerFile:
    """Build the equivalent BPE. tiktoken merges any pair that makes a token, lowest rank first."""
    if encoding.size > len(ranks) + _MAX_SPECIAL_TOKENS:
        raise InputError(f"{label} reserves over {_MAX_SPECIAL_TOKENS:,} ids. Download it again.")
    vocab = {
        byte_level.token_of(token): ranks[token] for token in sorted(ranks, key=ranks.__getitem__)
    }
    merges = [
        (token[:cut], token[cut:])
        for token in vocab
        for cut in range(1, len(token))
        if token[:cut] in vocab and token[cut:] in vocab
    ]
    unnamed = set(range(encoding.size)).difference(vocab.values(), encoding.special_tokens.values())
    special = {**encoding.special_tokens, **{f"<SPECIAL_{id}>": id for id in sorted(unnamed)}}
    vocab |= special
    if len(set(vocab.values())) < len(vocab):
        raise InputError(f"{label} gives one id to two tokens. Check its ranks and special tokens.")
    document = {
        "version": "1.0",
        "added_tokens": [
            added_token(id, token, {"special": True}) for token, id in special.items()
        ],
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [split_step(encoding.pattern), BYTES_ONLY],
        },
        "decoder": BYTES_ONLY,
        "model": bpe_model(vocab, merges) | {"ignore_merges": True},
    }
    return TokenizerFile(document, label)
