"""The extended tokenizer that a model is fitted to, and where each resized row comes from."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeAlias

from tokenizers import Tokenizer

from montok.extension.companions import read_files
from montok.extension.result import Extended
from montok.formats.extension_record import Extension, read_extension
from montok.formats.tokenizer_json import fingerprint
from montok.formats.transformers_folder import COMPANION_FILES
from montok.runtime.files import read_if_present
from montok.suites.lookup import open_tokenizer
from montok_manifests.errors import InputError

MAX_MULTIPLE = 1 << 16

log = logging.getLogger(__name__)

ExtensionSpec: TypeAlias = str | os.PathLike[str] | Extended


class Run(NamedTuple):
    """Rows that lie side by side, before and after."""

    old: int | None
    """Where they started, or None if they are fresh."""
    length: int


@dataclass(frozen=True)
class Layout:
    """Rows are not tokens: a model may have padding rows beyond its last token.

    New tokens take those rows first, and a matrix never shrinks.
    """

    old_rows: int
    origins: tuple[int | None, ...]
    """The old row of each row, or None for a fresh one: a new token's, or new padding."""

    @property
    def rows(self) -> int:
        return len(self.origins)

    @property
    def fresh(self) -> list[int]:
        return [row for row, origin in enumerate(self.origins) if origin is None]

    @property
    def runs(self) -> list[Run]:
        shifts = (None if old is None else old - row for row, old in enumerate(self.origins))
        runs, row = [], 0
        for _, group in groupby(shifts):
            runs.append(Run(self.origins[row], len(list(group))))
            row += runs[-1].length
        return runs


def plan_rows(extension: Extension, old_rows: int, multiple: int | None = None) -> Layout:
    if multiple is not None and not 1 <= multiple <= MAX_MULTIPLE:
        raise InputError(
            f"Rows cannot be padded to a multiple of {multiple}. "
            f"Give a number from 1 to {MAX_MULTIPLE}, such as 128."
        )
    rows = max(extension.size, old_rows)
    origins: list[int | None] = [None] * (rows + -rows % (multiple or 1))
    for old, new in enumerate(extension.id_map[:old_rows]):
        if new is not None:
            origins[new] = old
    for padding in range(max(extension.size, extension.base.size), old_rows):
        origins[padding] = padding
    return Layout(old_rows, tuple(origins))


@dataclass(frozen=True)
class NewTokenizer:
    label: str
    record: Extension = field(repr=False)
    tokenizer: Tokenizer = field(repr=False)
    files: Mapping[str, bytes] = field(repr=False)
    """What transformers reads, by file name."""

    def check_vocabulary(self, model: str, found: str | None) -> None:
        """Refuse another model's extension. `found` is the fingerprint of the model's tokenizer."""
        if found is None:
            log.warning(
                f"{model} comes without a tokenizer.json, so only its size shows whether "
                f"{self.record.base.label} is its tokenizer."
            )
        elif found != self.record.base.fingerprint:
            raise self._wrong_base(model, "has another vocabulary")

    def check_rows(self, model: str, rows: int, *, verified: bool) -> None:
        # A model's own tokenizer may end in a few tokens that it has no rows for, as Gemma 3's.
        highest = max((max(token.pieces) for token in self.record.tokens), default=0)
        if rows < (highest + 1 if verified else self.record.base.size):
            raise self._wrong_base(model, f"has only {rows:,} rows")

    def _wrong_base(self, model: str, fault: str) -> InputError:
        base = self.record.base
        return InputError(
            f"{self.label} extends the {base.size:,} tokens of {base.label}, and {model} {fault}. "
            "Resize the model that it extends, or run `montok extend` on this one."
        )


def open_extension(spec: ExtensionSpec) -> NewTokenizer:
    if isinstance(spec, Extended):
        return NewTokenizer("The extension", spec.record, spec.tokenizer, spec.tokenizer_files)
    if not isinstance(spec, str | os.PathLike):
        raise InputError(
            f"A {type(spec).__name__} is not an extension. "
            "Give what `montok.extend` returned, or the folder that it was saved to."
        )
    folder = Path(spec).expanduser()
    record = read_extension(folder)
    opened = open_tokenizer(folder / "tokenizer.json")
    tokenizer = opened.tokenizer
    size = max(tokenizer.get_vocab().values(), default=-1) + 1
    if size != record.size or any(tokenizer.id_to_token(t.id) != t.token for t in record.tokens):
        raise InputError(
            f"{folder / 'tokenizer.json'} is not the tokenizer that its record describes. "
            "Run `montok extend` again, and make other changes after resizing."
        )
    files = {"tokenizer.json": opened.content or b"", **read_files(folder, COMPANION_FILES)}
    return NewTokenizer(str(folder), record, tokenizer, files)


def fingerprint_in(folder: Path) -> str | None:
    """Of the folder's `tokenizer.json`, if it has one."""
    path = folder / "tokenizer.json"
    content = read_if_present(path)
    try:
        return None if content is None else fingerprint(content)
    except InputError:
        raise InputError(f"{path} has no vocabulary. Download it again.") from None
