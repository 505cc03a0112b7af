"""Open a TOKENIZER argument: a montok name, a file, a folder, a Hub model or a Python object."""

import codecs
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tokenizers import Tokenizer

from montok.formats import tiktoken, vocab_files
from montok.formats.sentencepiece import SentencePieceFile, is_model
from montok.formats.tokenizer_json import TokenizerFile
from montok.formats.transformers_folder import (
    COMPANION_FILES,
    CONFIG_FILE,
    MAIN_FILES,
    MODEL_CONFIG_FILE,
    OTHER_MAIN_FILES,
    VOCAB_FILES,
    Settings,
    roles_and_template,
)
from montok.hub.models import MODEL_ID, download_model
from montok.opening.auto_tokenizer import load_folder
from montok.runtime.files import read_if_present, refuse_placeholder
from montok.suites.catalog import Query
from montok.suites.folders import files_in, read_settings
from montok.suites.stores import Repo
from montok_manifests.errors import InputError, NotFoundError
from montok_manifests.manifest import MANIFEST_FOLDER, Entry
from montok_manifests.names import Name
from montok_manifests.roles import CONFIG_KEYS
from montok_manifests.tokenizer_types import TYPES

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


TokenizerSpec: TypeAlias = (
    "str | os.PathLike[str] | Name | Tokenizer | PreTrainedTokenizerBase | FoundTokenizer"
)

MAX_FILE_BYTES = 10**9
"""Without this limit, a model's weights that were given by mistake would be read whole."""

_KINDS = "a montok name, a tokenizer's file, a model folder or a Hub model id"
# A BPE may come as two files: the ending of the vocabulary's name, and that of the merges' name.
_MERGES_OF = {"vocab.json": "merges.txt", "encoder.json": "vocab.bpe"}


@dataclass(frozen=True)
class FoundTokenizer:
    """A tokenizer's file, and where its settings and chat templates are."""

    file: TokenizerFile | SentencePieceFile
    folder: Path | None = None
    """The model folder or Hub snapshot that holds them."""
    pretrained: Any = field(default=None, repr=False)
    """The transformers tokenizer that holds them, if one was given in memory."""
    entry: Entry | None = field(default=None, repr=False)
    """The manifest entry that holds them, for a montok name."""

    def __post_init__(self) -> None:
        file = self.file  # Parse the file now, so that a damaged one fails before any work.
        _ = file.tokenizer if isinstance(file, TokenizerFile) else file.processor

    def json_file(self) -> TokenizerFile:
        """The file as a `tokenizer.json`. A SentencePiece model is converted."""
        return self.file if isinstance(self.file, TokenizerFile) else self.file.converted()

    def settings(self) -> Settings:
        """What the folder, the transformers tokenizer or the manifest entry says about the file."""
        if self.entry and self.entry.settings.keys() & CONFIG_KEYS:
            stated = roles_and_template(self.json_file().tokenizer, self.entry.settings)
            return Settings(stated, complete=True)
        return read_settings(self.folder, self.pretrained)


def open_tokenizer(
    spec: TokenizerSpec,
    repo: Repo | None = None,
    revision: str | None = None,
    more_files: Sequence[str] = (),
) -> FoundTokenizer:
    """Open a montok name, a file, a model folder, a Hub model id or a tokenizer in memory.

    `repo` and `revision` say which suite a montok name belongs to; a Hub model takes its revision
    as `org/model@revision`. An existing path takes priority over a name or an id.
    `more_files` are downloaded with a Hub model's tokenizer.
    """
    if isinstance(spec, FoundTokenizer):
        return spec
    if isinstance(spec, Name):
        return _from_suite(spec, repo, revision)
    if not isinstance(spec, str | os.PathLike):
        return _from_memory(spec)
    text = os.fspath(spec)
    path = os.path.expanduser(text)
    if os.path.isdir(path):
        return _from_folder(Path(path), text)
    if os.path.exists(path):  # noqa: PTH110 (pathlib raises on an overlong name)
        return _from_file(Path(path), text)
    if isinstance(spec, str) and not text.lower().endswith((".json", ".model")):
        if re.fullmatch(rf"({'|'.join(TYPES)})_\w+", text.strip().lower()):
            return _from_suite(text, repo, revision)
        if MODEL_ID.fullmatch(text):
            return _from_folder(_download(text, more_files), text)
    raise NotFoundError(f"{text!r} is not a file or a folder. Check the path, or give {_KINDS}.")


def _download(model: str, more_files: Sequence[str]) -> Path:
    """Download as few of the tokenizer's files as will do, and never weights or code."""
    usual = [*MAIN_FILES, *COMPANION_FILES, MODEL_CONFIG_FILE, *more_files]
    folder = download_model(model, usual, show_progress=False)
    if files_in(folder, MAIN_FILES):
        return folder
    return download_model(model, [*OTHER_MAIN_FILES, *_MERGES_OF.values()], show_progress=False)


def _from_suite(name: str | Name, repo: Repo | None, revision: str | None) -> FoundTokenizer:
    content, entry = Query(name, repo=repo, revision=revision).read()
    return FoundTokenizer(TokenizerFile(content, str(entry.name)), entry=entry)


def _from_memory(spec: object) -> FoundTokenizer:
    label = getattr(spec, "name_or_path", None) or "tokenizer"
    if isinstance(backend := getattr(spec, "backend_tokenizer", spec), Tokenizer):
        try:
            file = TokenizerFile(backend.to_str().encode(), label)
        except Exception as error:  # The tokenizer has a step that is written in Python.
            raise InputError(
                f"That tokenizer cannot be saved: {error}. Give one that `save` can write."
            ) from None
        return FoundTokenizer(file, pretrained=None if backend is spec else spec)
    processor: Any = getattr(spec, "sp_model", spec)
    if hasattr(processor, "serialized_model_proto"):
        model = SentencePieceFile(processor.serialized_model_proto(), label)
        return FoundTokenizer(model, pretrained=None if processor is spec else spec)
    raise InputError(f"A {type(spec).__name__} is not a tokenizer. Give {_KINDS}.")


def _from_file(path: Path, label: str) -> FoundTokenizer:
    for vocab, merges in _MERGES_OF.items():
        if path.name.endswith(merges):
            path = path.with_name(path.name.removesuffix(merges) + vocab)
    if path.name in VOCAB_FILES and read_settings(path.parent).names_class:
        content = load_folder(path.parent, label).content
        return FoundTokenizer(TokenizerFile(content, label), path.parent)
    # A configuration beside a file with any other name belongs to some other tokenizer.
    configured = path.name in MAIN_FILES and (path.parent / CONFIG_FILE).is_file()
    return FoundTokenizer(_parse(path, label), path.parent if configured else None)


def _parse(path: Path, label: str) -> TokenizerFile | SentencePieceFile:
    """Go by content first, since a `.model` may be SentencePiece's or a tiktoken table."""
    content = _read(path)
    if tiktoken.is_table(content):
        return tiktoken.from_table(content, read_if_present(Path(f"{path}.json")), label)
    if is_model(content) or path.suffix.lower() == ".model":
        return SentencePieceFile(content, label)
    if b"\0" in content[:4]:
        raise InputError(f"{path} is binary, or in UTF-16. Save it as UTF-8, or give {_KINDS}.")
    if path.suffix.lower() == ".txt" and not content.lstrip().startswith(b'{"'):
        return vocab_files.from_vocab_txt(content, label)
    for vocab, merges in _MERGES_OF.items():
        if path.name.endswith(vocab):
            beside = path.with_name(path.name.removesuffix(vocab) + merges)
            return vocab_files.from_vocab_and_merges(content, _read(beside), label)
    if tiktoken.is_tekken(content):
        return tiktoken.from_tekken(content, label)
    return TokenizerFile(content, label)


def _read(path: Path) -> bytes:
    if not os.path.exists(path):  # noqa: PTH110 (pathlib raises without permission)
        raise NotFoundError(f"{path} is missing. A BPE needs both its vocabulary and its merges.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over 1 GB, the limit for a tokenizer's file. Give {_KINDS}.")
    content = read_if_present(path)
    if not content:
        raise InputError(f"{path} is empty. Download it again, or give {_KINDS}.")
    refuse_placeholder(str(path), content)
    return content.removeprefix(codecs.BOM_UTF8)


def _from_folder(folder: Path, label: str) -> FoundTokenizer:
    for pattern in (*MAIN_FILES, *OTHER_MAIN_FILES):
        names = files_in(folder, [pattern])
        if names[1:]:
            raise InputError(f"{label} has both {names[0]} and {names[1]}. Name the file itself.")
        if names:
            return FoundTokenizer(_from_file(folder / names[0], label).file, folder)
    if os.path.isdir(folder / MANIFEST_FOLDER):
        raise NotFoundError(
            f"{label} is a suite. Give one of the names that `montok list --repo {label}` shows, "
            f"with --repo {label}."
        )
    raise NotFoundError(
        f"{label} has none of {', '.join((*MAIN_FILES, *OTHER_MAIN_FILES))}. "
        "Name the tokenizer's file itself."
    )
