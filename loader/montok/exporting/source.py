"""The tokenizer to export, with everything that its folder or manifest entry says about it."""

import json
import os
from pathlib import Path, PurePath
from typing import Any

from montok.formats.tokenizer_json import TokenizerFile
from montok.formats.transformers_folder import (
    CONFIG_FILE,
    GENERATION_FILE,
    MAIN_FILES,
    OTHER_MAIN_FILES,
    TOKENIZER_FILES,
    Settings,
    inherited_companions,
    matches_any,
)
from montok.opening.lookup import FoundTokenizer
from montok.runtime.files import read_json
from montok.suites.folders import files_in
from montok_manifests.errors import InputError
from montok_manifests.manifest import manifest_path

ROLES = {
    "bos_token": "bos",
    "eos_token": "eos",
    "pad_token": "padding",
    "unk_token": "unknown",
    "sep_token": "seperator",  # GGUF spells it this way.
    "mask_token": "mask",
    "eot_token": "eot",
    "eom_token": "eom",
    "prefix_token": "fim_pre",
    "suffix_token": "fim_suf",
    "middle_token": "fim_mid",
}
"""GGUF's name for each role that transformers gives a special token."""

_MODEL_FILES = (
    *TOKENIZER_FILES,
    *("*config.json", "modules.json", "README.md", "*.safetensors*", "*.bin"),
)
# A BPE may come as two files, and the user names either one.
_BPE_FILES = ("*vocab.json", "*merges.txt", "*encoder.json", "*vocab.bpe")


class ExportSource:
    def __init__(self, found: FoundTokenizer) -> None:
        file, settings = found.json_file(), found.settings()
        id_of = file.tokenizer.token_to_id
        if only_listed := [t for t in settings.added_tokens if id_of(t["content"]) is None]:
            file = file.with_added_tokens(only_listed)
        self.file, self.folder, self.entry = file, found.folder, found.entry
        self.config = json.loads(inherited_companions(file, settings)[CONFIG_FILE])
        """The settings in effect, with the keys of a `tokenizer_config.json`."""
        generation = found.folder and read_json(found.folder / GENERATION_FILE)
        self.generation = (settings.model_config or {}) | (generation or {})
        """The model's `config.json`, overridden by its `generation_config.json`."""
        self.roles = _role_ids(file, self.config, self.generation)
        """The id of each special token that has a role, such as `eos_token`."""
        self.templates = _chat_templates(file.label, self.config, settings)
        """The chat templates by name. The usual one is named `default`."""
        stated_class = (settings.config or {}).get("tokenizer_class")
        self.fixed_pipeline = settings.forces_its_split or "Qwen" in str(stated_class)
        """Whether transformers imposes a split and NFC on this tokenizer, as it does on Qwen's."""
        self.keeps_nfc = self.fixed_pipeline and file.byte_level and bool(file.steps("normalizer"))
        """Whether the tokenizer has an NFC normaliser that transformers lets nobody remove."""
        self.has_weights = bool(found.folder and files_in(found.folder, ["*.safetensors"]))

    def owns(self, path: Path) -> bool:
        """Whether writing to `path` would change this tokenizer or its model."""
        target = Path(os.path.realpath(path))
        if self.entry:
            names = manifest_path(self.entry.name.lang), *(file.path for file in self.entry.files)
            return any(map(target.match, names))
        # The label is the path that was given, or from which transformers loaded the tokenizer.
        given = Path(os.path.realpath(os.path.expanduser(self.file.label)))
        if os.path.isfile(given):  # noqa: PTH113 (pathlib raises on an overlong name)
            pair = files_in(given.parent, _BPE_FILES) if matches_any(given.name, _BPE_FILES) else ()
            if target in (given, Path(f"{given}.json"), *(given.with_name(name) for name in pair)):
                return True
        folder, own = self.folder or given, list(_MODEL_FILES)
        if not os.path.isdir(folder):
            return False
        if not files_in(folder, MAIN_FILES):  # Beside those, a `.tiktoken` is an earlier export.
            own += [*OTHER_MAIN_FILES, "*.tiktoken.json"]
        # A new file with one of these names would change the folder's tokenizer too.
        if path.parent.resolve() == folder.resolve() and matches_any(path.name, own):
            return True
        return any(target == (folder / name).resolve() for name in files_in(folder, own))


def _role_ids(
    file: TokenizerFile, config: dict[str, Any], generation: dict[str, Any]
) -> dict[str, int]:
    """Take each role from the tokenizer's settings, or else from the model's."""
    vocab, extra = file.exact.get_vocab(), config.get("extra_special_tokens")
    named = config | (extra if isinstance(extra, dict) else {})
    ids = {role: generation.get(f"{role}_id") for role in ROLES}
    ids |= {role: vocab.get(named[role]) for role in ROLES if isinstance(named.get(role), str)}
    return {role: id for role, id in ids.items() if type(id) is int and 0 <= id < file.size}


def _chat_templates(label: str, config: dict[str, Any], settings: Settings) -> dict[str, str]:
    """As in transformers, `.jinja` files take the place of the templates in the settings."""
    files = settings.templates
    if jinja := {PurePath(n).stem: files[n] for n in files if n.endswith(".jinja")}:
        return {
            "default" if name == "chat_template" else name: text.decode(errors="replace")
            for name, text in jinja.items()
        }
    legacy = json.loads(files.get("chat_template.json", b"{}"))
    stated = config.get("chat_template") or legacy.get("chat_template") or {}
    try:
        if isinstance(stated, list):
            stated = {named["name"]: named["template"] for named in stated}
        templates = {"default": stated} if isinstance(stated, str) else dict(stated)
        return {str(name): "" + text for name, text in templates.items()}
    except (LookupError, TypeError):
        raise InputError(
            f"The chat_template of {label} is neither text nor a list of named templates. Fix it "
            f"in {CONFIG_FILE}."
        ) from None
