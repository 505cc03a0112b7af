"""Open the base, which is the tokenizer to extend or trim, and refuse kinds that cannot change."""

import os
import re
from pathlib import Path

from montok.formats.byte_level import BYTE_ALPHABET
from montok.formats.extension_record import BaseIdentity
from montok.formats.sentencepiece import SentencePieceFile
from montok.formats.tokenizer_json import SPACE, TokenizerFile
from montok.formats.transformers_folder import GENERIC_CLASSES, Settings
from montok.formats.vocabulary_edits import with_fixed_ids, with_string_merges
from montok.opening.auto_tokenizer import Loaded, describe_object, has_transformers, load_folder
from montok.opening.lookup import FoundTokenizer
from montok.suites.folders import real_paths_in
from montok.text.scripts import letters_of
from montok_manifests.errors import InputError

SENTINEL = re.compile(r"▁?<extra_id_\d+>")
"""The tokens that stand for the masked spans in T5's training."""
_SUPPORTED = "montok takes WordPiece, and BPE or Unigram that is byte-level or SentencePiece-style"
_SPACES = SPACE + BYTE_ALPHABET[ord(" ")]


class Base:
    """A tokenizer as its own loader builds it: `AutoTokenizer`, or else its file's library."""

    def __init__(self, found: FoundTokenizer) -> None:
        stored, settings = extendable(found.json_file()), found.settings()
        model = found.file if isinstance(found.file, SentencePieceFile) else None
        if loaded := _load(found, stored, settings):
            file = extendable(TokenizerFile(loaded.content, stored.label))
            file = with_fixed_ids(file, file.added_tokens)
            settings, model = settings.with_loaded(loaded.config), None
        else:
            # The ids that `tokenizers` assigns are the real ones, even if the file states others.
            id_of = stored.tokenizer.token_to_id
            own = [t | {"id": id_of(t["content"])} for t in stored.added_tokens if t["content"]]
            listed = [token for token in settings.added_tokens if id_of(token["content"]) is None]
            file = with_fixed_ids(stored, own + listed)
        if len(set(file.vocab.values())) < len(file.vocab) or not file.vocab:
            raise InputError(
                f"{file.label} does not give each token an id of its own. Fix it first."
            )
        self.file = file
        """It includes every added token, at an id that stays the same when the vocabulary grows."""
        self.model = model
        """The `.model` that montok converted to `file`, unless transformers did the conversion."""
        self.paths = _paths_of(found)
        """The real paths of the base's files, which montok must never overwrite."""
        self.identity = BaseIdentity(public_label(file.label), file.size, stored.fingerprint)
        self.settings, self.folder, self.loaded = settings, found.folder, loaded
        self._has_string_merges = stored.has_string_merges

    @property
    def has_fixed_pipeline(self) -> bool:
        """Whether transformers would restore this tokenizer's split and normaliser on loading."""
        return self.settings.forces_its_split or bool(self.loaded and self.loaded.has_own_methods)

    @property
    def honours_prefix_space(self) -> bool:
        """Whether `from_pretrained(..., add_prefix_space=True)` changes this tokenizer's ids.

        Only a model's own class applies that option, and such a class restores its own split. So
        no folder can have both the option and joined marks.
        """
        kind = (self.settings.config or {}).get("tokenizer_class")
        has_class = self.settings.names_class and kind not in GENERIC_CLASSES
        return has_class and self.file.byte_level and not pre_tokenizer_prepends(self.file)

    def stored_alike(self, file: TokenizerFile) -> TokenizerFile:
        """Store merges in the base's form, so that every library that reads the base reads this."""
        return with_string_merges(file) if self._has_string_merges else file


def _load(found: FoundTokenizer, stored: TokenizerFile, settings: Settings) -> Loaded | None:
    if found.pretrained is not None:
        return describe_object(found.pretrained, stored.label)
    # A BPE's tokenizer.json is nearly what its class builds, so it can do without transformers.
    is_enough = isinstance(found.file, TokenizerFile) and stored.kind == "BPE"
    if found.folder and settings.names_class and (has_transformers() or not is_enough):
        return load_folder(found.folder, stored.label)
    return None


def _paths_of(found: FoundTokenizer) -> frozenset[str]:
    # A transformers tokenizer in memory remembers the folder that it was loaded from.
    if folder := found.folder or getattr(found.pretrained, "name_or_path", None):
        return real_paths_in(Path(folder))
    return frozenset([os.path.realpath(os.path.expanduser(found.file.label))])


def public_label(label: str) -> str:
    """A Hub id or a name as it is, and a local path without its folders, for files to publish."""
    path = os.path.expanduser(label)
    return Path(os.path.abspath(path)).name if os.path.exists(path) else label  # noqa: PTH110


def extendable(file: TokenizerFile) -> TokenizerFile:
    if file.is_extendable:
        return file
    if file.kind not in ("BPE", "Unigram"):
        raise InputError(f"{file.label} is a {file.kind} tokenizer. {_SUPPORTED}.")
    if file.prefix or file.suffix:
        raise InputError(f"{file.label} marks the ends or middles of words. {_SUPPORTED}.")
    raise InputError(f"{file.label} writes a space neither as Ġ nor as ▁. {_SUPPORTED}.")


def added_texts(file: TokenizerFile) -> set[str]:
    return {token["content"] for token in file.added_tokens}


def bytes_in_text(file: TokenizerFile, token: str) -> bytes:
    """The text that a token stands for, with a space before it if the token starts a word."""
    if file.kind != "WordPiece":
        return file.bytes_of(token)
    continues = token.startswith(file.prefix) and token != file.prefix
    return (token.removeprefix(file.prefix) if continues else f" {token}").encode()


def tokens_of_script(file: TokenizerFile, script: str | None) -> list[str]:
    """The learned tokens that contain a character of the script.

    ASCII does not count. So for Latin, only tokens with letters such as `é` are returned.
    """
    if script is None:
        return []
    added = added_texts(file)
    texts = {
        token: file.bytes_of(token).decode(errors="ignore")
        for token in file.vocab
        if not token.lstrip(_SPACES).isascii() and token not in added
    }
    own = {letter for letter in letters_of(script, texts.values()) if not letter.isascii()}
    return [token for token, text in texts.items() if not own.isdisjoint(text)]


def prepends_in_normalizer(file: TokenizerFile) -> bool:
    """Llama 2's normaliser does this, and so puts a space before every added token too."""
    return any(step["type"] == "Prepend" for step in file.steps("normalizer"))


def pre_tokenizer_prepends(file: TokenizerFile, *schemes: str) -> bool:
    """Whether ByteLevel, or Metaspace with one of these schemes, puts a space before a text."""
    return any(
        step.get("add_prefix_space") or step.get("prepend_scheme") in schemes
        for step in file.steps("pre_tokenizer")
    )
