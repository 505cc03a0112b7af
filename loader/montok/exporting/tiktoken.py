"""A tokenizer as a `tiktoken.Encoding`, and as the table of ranks that tiktoken reads."""

import base64
import json
import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from montok.exporting.comparison import Encode, edge_cases, example, first_difference
from montok.exporting.refusal import refuse_inexact
from montok.exporting.source import ExportSource
from montok.formats.llama_cpp import stripping_tokens, unmade_tokens
from montok.formats.tokenizer_json import TokenizerFile
from montok.runtime.extras import needs_extra
from montok.text.characters import any_of
from montok.text.splits import LONE_DIGIT, SPLITS, patterns_of, recognise
from montok_manifests.errors import InputError, ValidationError

with needs_extra("export"):
    import tiktoken

# Matches GPT-2's pattern with any expression for a word, because `extend` may change that part.
_GPT2_LIKE = re.compile(".+".join(map(re.escape, SPLITS["gpt2"].pattern.split(r"\p{L}+"))))


def write(source: ExportSource, path: Path) -> Encode:
    """Write the table to `path`, and beside it a JSON file with all that a table cannot hold."""
    refuse_inexact(source, "tiktoken", _table_obstacles)
    file, templates = source.file, dict(source.templates)
    encoding = ExactEncoding(file.content, file.label)
    rows = sorted((rank, base64.b64encode(token)) for token, rank in encoding.ranks.items())
    path.write_bytes(b"".join(b"%s %d\n" % (token, rank) for rank, token in rows))
    settings: dict[str, Any] = {"pat_str": _pattern(file), "special_tokens": encoding.added}
    settings |= {role: file.exact.id_to_token(id) for role, id in source.roles.items()}
    if default := templates.pop("default", None):
        settings["chat_template"] = default
    if templates:
        settings["additional_chat_templates"] = templates
    Path(f"{path}.json").write_bytes(f"{json.dumps(settings, indent=2)}\n".encode())
    return encoding.encode_all


class ExactEncoding(tiktoken.Encoding):
    """An encoding that also applies the tokenizer's NFC and adds its BOS, as tiktoken cannot."""

    def __init__(self, content: bytes, name: str) -> None:
        file = TokenizerFile(content, name)
        if reason := next(_obstacles(file), None):
            raise InputError(f"{name} cannot run in tiktoken: {reason}. Use montok.load.")
        # tiktoken treats every added token as special, and takes a token's id for its rank.
        self.added = added = {token["content"]: token["id"] for token in file.added_tokens}
        self.ranks = {file.bytes_of(t): id for t, id in file.vocab.items() if t not in added}
        pattern = str(_pattern(file))
        try:
            super().__init__(
                name, pat_str=pattern, mergeable_ranks=self.ranks, special_tokens=added
            )
        except ValueError as error:
            raise InputError(f"tiktoken rejects the split of {name}: {error}.") from None
        self._content, self._normalizer = content, file.exact.normalizer
        self._before, self._after = file.wrapping_ids
        self._special = re.compile(f"({any_of(added)})")
        # A custom split may mean something else to tiktoken's regular expressions.
        if found := first_difference(file, self.encode_all, edge_cases(file)):
            raise InputError(f"{name} cannot run in tiktoken: {found}. Use montok.load.")

    def encode_all(self, text: str) -> list[int]:
        """Encode `text`, recognising every special token in it as `tokenizers` does."""
        try:
            return self.encode(text, allowed_special="all")
        except ValueError as error:  # tiktoken's regex engine gives up on a very long pre-token.
            raise ValidationError(
                f"tiktoken fails with {self.name}: {error}. Break the text into shorter documents."
            ) from None

    def encode(self, text: str, **options: Any) -> list[int]:
        return self._wrapped(super().encode(self._normalized(text), **options))

    def encode_ordinary(self, text: str) -> list[int]:
        return self._wrapped(super().encode_ordinary(self._normalized(text)))

    def encode_to_numpy(self, text: str, **options: Any) -> Any:
        import numpy as np

        return np.array(self.encode(text, **options), np.uint32)

    def encode_with_unstable(self, text: str, **options: Any) -> tuple[list[int], list[list[int]]]:
        stable, completions = super().encode_with_unstable(self._normalized(text), **options)
        return self._before + stable, completions

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._content, self.name)

    def _wrapped(self, ids: list[int]) -> list[int]:
        return self._before + ids + self._after if self._before or self._after else ids

    def _normalized(self, text: str) -> str:
        # Python only tests for NFC here. Its tables are newer, so `tokenizers` must normalise.
        if self._normalizer is None or unicodedata.is_normalized("NFC", text):
            return text
        parts = self._special.split(text)  # A mark must not join the end of a special token.
        parts[::2] = map(self._normalizer.normalize_str, parts[::2])
        return "".join(parts)


def _pattern(file: TokenizerFile) -> str | None:
    """One expression whose matches are the file's pre-tokens, if one is known."""
    steps = file.steps("pre_tokenizer")
    known = recognise(steps)
    match patterns_of(steps):
        case [pattern] if known and not known.superwords:
            return pattern
        case [pattern]:
            # tiktoken drops the text between matches, which for SuperBPE is nearly all of it.
            return rf"{pattern}|(?:(?!{pattern})[\s\S])+"
        case [first, pattern] if first == LONE_DIGIT and _GPT2_LIKE.fullmatch(pattern):
            # Digits are cut out first, so whitespace before a digit acts as at the end of a text.
            without_blank = pattern.replace(r" ?\p{N}+", LONE_DIGIT)
            return without_blank.replace(r"(?!\S)", r"(?![^\s\p{N}])")
    return None


def _obstacles(file: TokenizerFile) -> Iterator[str]:
    """Yield each obstacle in tiktoken, apart from NFC and BOS, which `ExactEncoding` supplies."""
    if not (file.is_plain_bpe and file.byte_level):
        yield "tiktoken runs only byte-level BPE"
        return
    if any(step["type"] != "NFC" for step in file.steps("normalizer")):
        yield "tiktoken has no normaliser" + example(file, file.with_step("normalizer", None))
    if _pattern(file) is None:
        yield "tiktoken splits with one pattern, and none is known to equal the tokenizer's split"
    made = [new for _, _, new in file.merge_ids()]
    if made != sorted(made):
        yield "tiktoken merges in the order of ids, and the tokenizer's merges have another order"
    yield from stripping_tokens(file)
    added = sorted(token["content"] for token in file.added_tokens)
    for token, following in pairwise(added):
        if following.startswith(token):
            yield f"tiktoken may find the added token {token!r} in the text {following!r}"
    yield from unmade_tokens(file)


def _table_obstacles(file: TokenizerFile, source: ExportSource) -> Iterator[str]:
    yield from _obstacles(file)
    remedy = ". `montok.load_tiktoken` runs this tokenizer as it is" if source.entry else ""
    if file.steps("normalizer"):
        unnormalized = file.with_step("normalizer", None)
        yield f"a tiktoken table has no NFC normaliser{example(file, unnormalized)}{remedy}"
    if ids := [id for side in file.wrapping_ids for id in side]:
        yield f"tiktoken adds no BOS or EOS, so '' has the ids {ids}, but [] there{remedy}"
