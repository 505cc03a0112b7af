"""tiktoken's table of tokens and ranks, and the pattern and special tokens that go with it."""

import base64
import json
from collections.abc import Mapping

from montok.formats.tokenizer_json import TokenizerFile
from montok.text.splits import JOINED_GPT2, LONE_DIGIT, SPLITS, patterns_of, recognise

_GPT2_PATTERNS = SPLITS["gpt2"].pattern, JOINED_GPT2.pattern


def ranks_of(file: TokenizerFile) -> dict[bytes, int]:
    """Of a byte-level BPE. A token's rank is its id."""
    added = special_tokens_of(file)
    return {file.bytes_of(token): id for token, id in file.vocab.items() if token not in added}


def special_tokens_of(file: TokenizerFile) -> dict[str, int]:
    """tiktoken has no other kind of added token."""
    return {token["content"]: token["id"] for token in file.added_tokens}


def pattern_for_tiktoken(file: TokenizerFile) -> str | None:
    """One expression whose matches are the file's pre-tokens, if one is known."""
    steps = file.steps("pre_tokenizer")
    known = recognise(steps)
    match patterns_of(steps):
        case [pattern] if known and not known.superwords:
            return pattern
        case [pattern]:
            # tiktoken drops the text between matches, which for SuperBPE is nearly all of it.
            return rf"{pattern}|(?:(?!{pattern})[\s\S])+"
        case [first, pattern] if first == LONE_DIGIT and pattern in _GPT2_PATTERNS:
            # Before a digit that was cut out first, whitespace ends as it does at a text's end.
            without_blank = pattern.replace(r" ?\p{N}+", LONE_DIGIT)
            return without_blank.replace(r"(?!\S)", r"(?![^\s\p{N}])")
    return None


def table_of(file: TokenizerFile) -> bytes:
    ranks = sorted(ranks_of(file).items(), key=lambda entry: entry[1])
    return b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranks)


def settings_of(file: TokenizerFile, more: Mapping[str, str]) -> bytes:
    """The JSON file beside a table. Its first two keys are keywords of `tiktoken.Encoding`."""
    settings = {"pat_str": pattern_for_tiktoken(file), "special_tokens": special_tokens_of(file)}
    return (json.dumps({**settings, **more}, indent=2) + "\n").encode()
