"""The extension and options of a resize, and the checks that a model suits them."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from montok.extension.api import Extended
from montok.formats.extension_record import SUMMARY_FILE, Extension
from montok.formats.tokenizer_json import TokenizerFile
from montok.formats.transformers_folder import COMPANION_FILES, JSON_FILE
from montok.models.config import Config, entries, moves_ids, text_config
from montok.models.resizing.options import Initialisation
from montok.models.rows import Layout, plan_rows
from montok.opening.lookup import open_tokenizer
from montok.runtime.files import read_json
from montok.runtime.progress import Progress
from montok.suites.folders import read_extension, read_files
from montok_manifests.errors import InputError

log = logging.getLogger(__name__)

ExtensionSpec: TypeAlias = str | os.PathLike[str] | Extended

_POOLED_AT_THE_HIGHEST_ID = re.compile(r"(x?clip|clipseg|groupvit|owlv2|owlvit)(_text_model)?")
_POSITIONS_FROM_PADDING = re.compile(
    r"roberta|camembert|altclip|bridgetower|clap|data2vec|esm|ibert|kosmos|layoutlmv3|lilt"
    r"|longformer|luke|m2m_100|markuplm|mpnet|nllb|seamless|speech_to_text|speecht5|trocr|xmod"
)
_REFUSAL = "Such a model cannot be given new tokens."


class ResizeRequest:
    """The new tokenizer's `files`, its `record` and `summary`, and the `options` for its rows."""

    def __init__(
        self, extension: ExtensionSpec, options: Initialisation, device: str, progress: Progress
    ) -> None:
        self.options, self.device, self.progress = options, device, progress
        if isinstance(extension, Extended):
            self.label, self.record = "The extension", extension.record
            self.files, self.summary = extension.tokenizer_files, extension.summary
        elif isinstance(extension, str | os.PathLike):
            folder = Path(extension).expanduser()
            self.label, self.record = str(folder), read_extension(folder)
            self.files = _read_tokenizer(folder, self.record)
            self.summary = read_json(folder / SUMMARY_FILE) or {}
        else:
            raise InputError(
                f"A {type(extension).__name__} is not an extension. "
                "Give what `montok.extend` returned, or the folder that it was saved to."
            )
        if "mean-script" in self.options.names and not self.record.script_ids:
            raise InputError(
                f"{self.record.base.label} has no token in the script of the new tokens, so "
                "mean-script has nothing to average. Pass --init mean."
            )

    def new_tokenizer(self) -> TokenizerFile:
        """Parse the new tokenizer. The result is not cached, to keep the peak of memory low."""
        return TokenizerFile(self.files[JSON_FILE], self.label)

    def check_model(self, model: str, config: Config, fingerprint: str | None) -> None:
        """Refuse a model whose ids cannot change, or whose tokenizer is not the extension's base.

        `fingerprint` is that of the model's tokenizer, or None if the model comes without one.
        """
        if fingerprint not in (None, self.record.base.fingerprint):
            raise self._wrong_base(model, "has another vocabulary")
        if fingerprint is None and Path(model).name != Path(self.record.base.label).name:
            log.warning(
                f"{model} comes without a tokenizer, so only its size shows whether "
                f"{self.record.base.label} is its tokenizer."
            )
        if fault := next(_fixed_id_faults(config, self.record), None):
            raise InputError(f"{model} {fault}")

    def layout_for(
        self, model: str, rows: int, multiple: int | None, *, tied: bool, verified: bool
    ) -> Layout:
        """Plan the rows. `verified` says that the model's own tokenizer is known to be the base."""
        # A model's own tokenizer may end in a few tokens that have no rows, as Gemma 3's does.
        highest = max((max(token.pieces) for token in self.record.tokens), default=0)
        if rows < (highest + 1 if verified else self.record.base.size):
            raise self._wrong_base(model, f"has only {rows:,} rows")
        if tied and (self.options.calibrate or len(self.options.names) > 1):
            # Calibrated rows are longer, so their tokens would get larger logits than all others.
            raise InputError(
                f"{model} ties its head to its embeddings, so both get the same rows, and a longer "
                "row gives a larger logit. Leave out --calibrate and --output-init."
            )
        return plan_rows(self.record, rows, multiple)

    def _wrong_base(self, model: str, fault: str) -> InputError:
        base, command = self.record.base, "trim" if self.record.method == "trim" else "extend"
        return InputError(
            f"{self.label} was made from the {base.size:,} tokens of {base.label}, but {model} "
            f"{fault}. Resize the model of {base.label}, or run `montok {command}` on {model}."
        )


def _read_tokenizer(folder: Path, record: Extension) -> dict[str, bytes]:
    file = open_tokenizer(folder / JSON_FILE).json_file()
    token_of = file.tokenizer.id_to_token
    if file.size != record.size or any(token_of(new.id) != new.token for new in record.tokens):
        raise InputError(
            f"{folder / JSON_FILE} is not the tokenizer that its record describes. "
            "Run `montok extend` again, and edit the tokenizer only after resizing."
        )
    return {JSON_FILE: file.content, **read_files(folder, COMPANION_FILES)}


def _fixed_id_faults(config: Config, extension: Extension) -> Iterator[str]:
    """Find where the model's code gives a meaning to the numeric value of a token id.

    After resizing, such a model would load, and then crash or misread text. Each fault is a
    sentence that follows the model's name.
    """
    model_type, text = str(config.get("model_type")), text_config(config)
    adds, moves = bool(extension.tokens), moves_ids(extension)
    if adds and model_type == "whisper":
        yield f"is a Whisper model, which takes each id after its text for a timestamp. {_REFUSAL}"
    if adds and _POOLED_AT_THE_HIGHEST_ID.fullmatch(model_type):
        yield f"takes the highest id in a text for the text's end, as CLIP does. {_REFUSAL}"
    if (adds or moves) and (key := _key_in_use(config, "vocab_offset|additional_vocab_size")):
        yield (
            f"keeps the ids after its text tokens for images or sound ({key} in its config). "
            "Its vocabulary cannot be changed."
        )
    key = _key_in_use(config, r"\w+_token_offset|ngram_vocab_size_base")
    if text.get("vocab_size_per_layer_input") not in (None, 0, text.get("vocab_size")):
        key = "vocab_size_per_layer_input"
    ids_move = f"but `{extension.method}` moves ids. Only `montok extend --method add` keeps them."
    if moves and key:
        yield f"does arithmetic on ids ({key} in its config), {ids_move}"
    pad = text.get("pad_token_id")
    pad_moves = type(pad) is int and extension.id_map[pad : pad + 1] not in ((), (pad,))
    if pad_moves and _POSITIONS_FROM_PADDING.search(f"{model_type} {text.get('model_type')}"):
        yield f"counts positions from its padding id, {pad}, {ids_move}"


def _key_in_use(config: Config, keys: str) -> str | None:
    """The first key at any depth that matches the pattern `keys` and has a value."""
    found = (key for holder, key in entries(config) if re.fullmatch(keys, key) and holder[key])
    return next(found, None)
