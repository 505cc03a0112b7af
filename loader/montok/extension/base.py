"""The tokenizer to extend: opening it, refusing what cannot be extended, and its ways with text."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from tokenizers import Tokenizer

from montok.formats.extension_record import BaseIdentity
from montok.formats.tokenizer_json import SPACE, TokenizerFile
from montok.formats.transformers_folder import Settings
from montok.suites.folders import read_settings, real_paths_in
from montok.suites.lookup import FoundTokenizer
from montok.text.scripts import letters_of
from montok.text.splits import cuts_at_marks, joining_marks
from montok_manifests.errors import InputError

_SUPPORTED = "Only byte-level and SentencePiece-style BPE tokenizers can be extended"


@dataclass(frozen=True)
class OpenedBase:
    file: TokenizerFile
    """With the added tokens of its settings too, and with ids that stay put when it grows."""
    tokenizer: Tokenizer = field(repr=False)
    """It gives the ids of `file`, without padding, truncation or dropout."""
    identity: BaseIdentity
    settings: Settings = field(repr=False)
    paths: frozenset[str]
    """The real paths of its files, which no extension may replace."""


def open_base(opened: FoundTokenizer) -> OpenedBase:
    original = json_file_of(opened)
    settings = read_settings(opened.folder, opened.pretrained)
    _check_extendable(original)
    id_of = original.tokenizer.token_to_id
    # The ids that the library gives count, even where the file states others.
    own = [t | {"id": id_of(t["content"])} for t in original.added_tokens if t["content"]]
    only_listed = [token for token in settings.added_tokens if id_of(token["content"]) is None]
    file = original.with_fixed_ids(own + only_listed)
    if len(set(file.vocab.values())) < len(file.vocab) or not file.vocab:
        raise InputError(f"{file.label} does not give each token an id of its own. Fix it first.")
    # Parsing takes time, and the original has been parsed already.
    tokenizer = (file if only_listed else original).exact
    identity = BaseIdentity(file.label, file.size, original.fingerprint)
    return OpenedBase(file, tokenizer, identity, settings, _paths_of(opened))


def json_file_of(opened: FoundTokenizer) -> TokenizerFile:
    return opened.file if isinstance(opened.file, TokenizerFile) else opened.file.converted()


def _check_extendable(file: TokenizerFile) -> None:
    if file.kind != "BPE":
        raise InputError(f"{file.label} is a {file.kind} tokenizer. {_SUPPORTED}.")
    if file.prefix or file.suffix:
        raise InputError(f"{file.label} marks the ends or middles of words. {_SUPPORTED}.")
    before_model = json.dumps(file.steps("normalizer") + file.steps("pre_tokenizer"))
    if not file.byte_level and json.dumps(SPACE) not in before_model:
        raise InputError(f"{file.label} writes a space neither as Ġ nor as ▁. {_SUPPORTED}.")


def _paths_of(opened: FoundTokenizer) -> frozenset[str]:
    # A transformers tokenizer in memory remembers the folder that it was loaded from.
    if folder := opened.folder or getattr(opened.pretrained, "name_or_path", None):
        return real_paths_in(Path(folder))
    return frozenset([os.path.realpath(os.path.expanduser(opened.file.label))])


def added_texts(file: TokenizerFile) -> set[str]:
    return {token["content"] for token in file.added_tokens}


def tokens_of_script(file: TokenizerFile, script: str | None) -> list[str]:
    """The learned tokens with a character of the script.

    ASCII does not count: of Latin that leaves the accented letters, and spares English and code.
    """
    if script is None:
        return []
    added = added_texts(file)
    texts = {
        token: file.bytes_of(token).decode(errors="ignore")
        for token in file.vocab
        if not token.isascii() and token not in added
    }
    own = {letter for letter in letters_of(script, texts.values()) if not letter.isascii()}
    return [token for token, text in texts.items() if not own.isdisjoint(text)]


def prepends_in_normalizer(file: TokenizerFile) -> bool:
    """As Llama 2 does, which so puts a space before each added token as before any text."""
    return any(step["type"] == "Prepend" for step in file.steps("normalizer"))


def puts_space_before_text(file: TokenizerFile) -> bool:
    return prepends_in_normalizer(file) or any(
        step.get("add_prefix_space") or step.get("prepend_scheme") in ("first", "always")
        for step in file.steps("pre_tokenizer")
    )


def puts_space_after_added_tokens(file: TokenizerFile) -> bool:
    return any(
        step.get("add_prefix_space") or step.get("prepend_scheme") == "always"
        for step in file.steps("pre_tokenizer")
    )


def with_marks_joined(file: TokenizerFile) -> TokenizerFile | None:
    """With a split that keeps combining marks in their words: `file` itself, if its own does.

    None if the split cuts at them in a way that cannot be repaired.
    """
    steps = file.steps("pre_tokenizer")
    if not cuts_at_marks(steps):
        return file
    repaired = joining_marks(steps)
    return None if repaired is None else file.with_steps("pre_tokenizer", repaired)
