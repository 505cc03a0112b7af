"""A tokenizer's folder as transformers reads it: which files belong to it, and what they hold.

Here a folder is a mapping from file name to bytes. `suites.folders` reads and writes real ones.
"""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from tokenizers import Tokenizer

from montok.formats.extension_record import RECORD_FILE, SUMMARY_FILE
from montok.formats.tokenizer_json import TokenizerFile, added_token
from montok.text.splits import Step, cuts_at_marks, joining_marks
from montok_manifests.errors import InputError
from montok_manifests.roles import roles_among

JSON_FILE = "tokenizer.json"
SENTENCEPIECE_FILE = "tokenizer.model"
CONFIG_FILE = "tokenizer_config.json"
_ROLES_FILE = "special_tokens_map.json"
MODEL_CONFIG_FILE = "config.json"
GENERATION_FILE = "generation_config.json"
SPELLINGS_FILE = "normalizer.json"
"""Whisper's table of English spellings. It holds no ids."""

# Each list holds names and patterns.
MAIN_FILES = (JSON_FILE, SENTENCEPIECE_FILE, "spiece.model", "sentencepiece.bpe.model")
"""The files that montok opens a tokenizer from, in order of preference."""
VOCAB_FILES = ("vocab.json", "vocab.txt")
"""Many kinds of tokenizer use these files. Only the configuration says which kind it is."""
OTHER_MAIN_FILES = (*VOCAB_FILES, "tekken.json", "*.model", "*.model.v*", "*.tiktoken")
"""The files that montok opens a tokenizer from if the folder has none of `MAIN_FILES`."""
TEMPLATE_FILES = ("chat_template.json", "chat_template.jinja", "additional_chat_templates/*.jinja")
COMPANION_FILES = (CONFIG_FILE, _ROLES_FILE, "added_tokens.json", SPELLINGS_FILE, *TEMPLATE_FILES)
"""The files that transformers reads beside the main file."""
SETTINGS_FILES = (CONFIG_FILE, _ROLES_FILE, *TEMPLATE_FILES, MODEL_CONFIG_FILE)
"""The files that `parse_settings` reads."""
TOKENIZER_FILES = (
    *MAIN_FILES,
    *COMPANION_FILES,
    # Some libraries prefer these to the main file.
    *("vocab.json", "vocab.txt", "merges.txt", "tekken.json", "tokenizer.model*"),
    *(SUMMARY_FILE, RECORD_FILE),
)
"""Every file that describes one vocabulary, and must be deleted when another replaces it."""

# Any more specific class makes transformers 5 rebuild the tokenizer and ignore its split.
_GENERIC_CLASS = "PreTrainedTokenizerFast"
GENERIC_CLASSES = (_GENERIC_CLASS, "TokenizersBackend")  # transformers 4 lacks the second.
# For these types of model transformers 5 overrules `tokenizer_class`, and so the split.
_WITH_OWN_CLASS = re.compile(r"qwen2|qwen3_5\w*|qwen4_exp")
# transformers 4 would add token_type_ids, which `generate` refuses or misreads.
_MODEL_INPUTS = ("input_ids", "attention_mask")
# These settings describe the old tokenizer, name its code or local paths, or repeat its ids.
_NOT_INHERITED = (
    *("added_tokens_decoder", "auto_map", "backend", "from_slow", "is_local"),
    *("local_files_only", "name_or_path", "_name_or_path", "vocab_size", "fast_tokenizer_files"),
)
# The tokens that transformers' classes assume if a configuration, like GPT-2's, names none.
_ASSUMED_ROLES = {
    "bos_token": ("<s>", "<bos>", "<|endoftext|>"),
    "eos_token": ("</s>", "<eos>", "<|endoftext|>"),
    "unk_token": ("<unk>", "<|endoftext|>"),
    "pad_token": ("<pad>", "<|padding|>"),
    "mask_token": ("<mask>",),
}
_USUAL_SIDES = (("padding_side", "right"), ("truncation_side", "right"))
_PADDED_ON_THE_LEFT = ("Llama", "CodeLlama", "Gemma")


# Which files belong to a tokenizer


def superseded(present: Collection[str], new: Collection[str]) -> list[str]:
    """Which of the files `present` must be deleted when a tokenizer with `new` files is written."""
    # summary.json is a common name. It is montok's only if an extension's record lies beside it.
    spared = () if RECORD_FILE in present else (SUMMARY_FILE,)
    return [n for n in present if matches_any(n, TOKENIZER_FILES) and n not in (*new, *spared)]


def matches_any(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


# The roles of special tokens


def roles_of(tokenizer: Tokenizer, settings: Mapping[str, Any] | None = None) -> dict[str, str]:
    added = sorted(tokenizer.get_added_tokens_decoder().items())
    return roles_among([token.content for _, token in added if token.special], settings)


# Reading a folder


@dataclass(frozen=True)
class Settings:
    """What a folder's other files say about its tokenizer."""

    config: dict[str, Any] | None = None
    """`tokenizer_config.json` and `special_tokens_map.json` merged, or None without either."""
    added_tokens: Sequence[Step] = ()
    """The added tokens that `config` lists. transformers adds any that the main file lacks."""
    templates: Mapping[str, bytes] = field(default_factory=dict)
    model_config: dict[str, Any] | None = None
    complete: bool = False
    """Whether `config` also holds the defaults that the tokenizer's class supplies."""

    @property
    def names_class(self) -> bool:
        """Whether the folder names a tokenizer class or a model type for `AutoTokenizer`."""
        return bool(self._stated("tokenizer_class") or self._stated("model_type"))

    @property
    def is_whisper(self) -> bool:
        return "whisper" in f"{self._stated('tokenizer_class')}{self._stated('model_type')}".lower()

    @property
    def forces_its_split(self) -> bool:
        """Whether `AutoTokenizer` uses the split of the model's class, whatever a file states."""
        return bool(_WITH_OWN_CLASS.fullmatch(str((self.model_config or {}).get("model_type"))))

    def can_join_marks(self, file: TokenizerFile) -> bool:
        """Whether the file's split cuts words at combining marks, and `extend` can repair that."""
        steps = file.steps("pre_tokenizer")
        return not self.forces_its_split and cuts_at_marks(steps) and bool(joining_marks(steps))

    def with_loaded(self, config: Mapping[str, Any]) -> "Settings":
        """A copy in which the settings that transformers loaded override the stated ones."""
        stated = dict(self.config or {})
        if isinstance(stated.get("extra_special_tokens"), list):
            del stated["extra_special_tokens"]
        loaded = {k: v for k, v in config.items() if k in stated or (k, v) not in _USUAL_SIDES}
        return replace(self, config=stated | loaded, complete=True)

    def _stated(self, key: str) -> Any:
        return (self.config or {}).get(key) or (self.model_config or {}).get(key)


def parse_settings(files: Mapping[str, bytes], folder: str) -> Settings:
    """Parse a folder's settings. Each `.json` must hold an object. `folder` is for messages."""
    config, roles = (json.loads(files.get(name, b"{}")) for name in (CONFIG_FILE, _ROLES_FILE))
    # As in transformers, the older file counts only where the newer lists no added tokens.
    both = roles | config if "added_tokens_decoder" in config else config | roles
    return Settings(
        config=both if CONFIG_FILE in files or _ROLES_FILE in files else None,
        added_tokens=_listed_tokens(config, folder),
        templates={name: files[name] for name in files if matches_any(name, TEMPLATE_FILES)},
        model_config=json.loads(files.get(MODEL_CONFIG_FILE, b"null")),
    )


def _listed_tokens(config: Mapping[str, Any], folder: str) -> list[Step]:
    try:
        listed = [
            added_token(int(id), token["content"], token)
            for id, token in config.get("added_tokens_decoder", {}).items()
        ]
        if all(0 <= token["id"] < 2**31 and token["content"].encode() for token in listed):
            return listed
    except (AttributeError, LookupError, TypeError, ValueError):
        pass
    raise InputError(
        f"{folder}/{CONFIG_FILE} has a damaged added_tokens_decoder. Fix it, or download it again."
    )


# Writing a folder that transformers 4 and 5 both load unchanged


def roles_and_template(tokenizer: Tokenizer, settings: Mapping[str, Any]) -> dict[str, str]:
    """The special tokens' roles and the chat template, given a manifest entry's `settings`."""
    roles, template = roles_of(tokenizer, settings), settings.get("chat_template")
    return roles | {"chat_template": template} if isinstance(template, str) else roles


def default_config(
    tokenizer: Tokenizer, max_length: int | None, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """The keywords of `PreTrainedTokenizerFast` for a tokenizer of a suite.

    The context length is a property of a model, so none is stated unless `max_length` gives one.
    """
    if max_length is not None and max_length < 1:
        raise InputError(f"{max_length} is not a maximum length. Give a positive number of tokens.")
    return {
        **roles_and_template(tokenizer, settings),
        **({"model_max_length": max_length} if max_length else {}),
        "clean_up_tokenization_spaces": False,
        "model_input_names": list(_MODEL_INPUTS),
    }


def default_companions(
    tokenizer: Tokenizer, max_length: int | None, settings: Mapping[str, Any]
) -> dict[str, bytes]:
    """The files that go beside the `tokenizer.json` of a suite."""
    config = default_config(tokenizer, max_length, settings)
    config |= {"add_bos_token": _adds_bos(tokenizer, config), "tokenizer_class": _GENERIC_CLASS}
    return _config_file(config)


def inherited_companions(
    file: TokenizerFile, settings: Settings, own_class: bool = False
) -> dict[str, bytes]:
    """The files that go beside `file`, which replaces a tokenizer that had `settings`.

    With `own_class`, the files keep that tokenizer's class, which must load `file` unchanged.
    """
    config = {
        key: _plain(value)
        for key, value in _in_effect(file, settings).items()
        if key not in _NOT_INHERITED and not key.endswith("_file")
    }
    if isinstance(config.get("extra_special_tokens"), list):  # transformers 4 fails on this form.
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    if not own_class or config.get("tokenizer_class", "TokenizersBackend") in GENERIC_CLASSES:
        config["tokenizer_class"] = _GENERIC_CLASS
        # transformers 4 overwrites the setting in tokenizer.json with this one.
        steps = file.steps("pre_tokenizer")
        config["add_prefix_space"] = any(step.get("add_prefix_space") for step in steps)
        config.setdefault("model_input_names", _MODEL_INPUTS)
        if _adds_bos(file.tokenizer, config):
            config["add_bos_token"] = True
    elif not file.byte_level and config.get("add_prefix_space"):
        del config["add_prefix_space"]  # The default. If stated, transformers 4 wants a .model.
    return {**_config_file(config), **settings.templates}


def _adds_bos(tokenizer: Tokenizer, config: Mapping[str, Any]) -> bool:
    """transformers follows `tokenizer.json`, but litgpt and others read only `add_bos_token`."""
    return tokenizer.encode("").tokens[:1] == [config.get("bos_token")]


def _config_file(config: dict[str, Any]) -> dict[str, bytes]:
    return {CONFIG_FILE: (json.dumps(config, indent=2, ensure_ascii=False) + "\n").encode()}


def _in_effect(file: TokenizerFile, settings: Settings) -> dict[str, Any]:
    """The stated settings, with the defaults that the tokenizer's class would supply."""
    if settings.config is None and settings.model_config is None:
        added = sorted(file.added_tokens, key=lambda token: token["id"])
        return roles_among([token["content"] for token in added if token["special"]])
    stated = settings.config or {}
    if settings.complete:
        return stated
    return _assumed_by(str(stated.get("tokenizer_class")), file) | stated


def _assumed_by(tokenizer_class: str, file: TokenizerFile) -> dict[str, Any]:
    if tokenizer_class in GENERIC_CLASSES:
        return {}
    added = {token["content"] for token in file.added_tokens}
    assumed = {
        role: token
        for role, tokens in _ASSUMED_ROLES.items()
        for token in reversed(tokens)
        if token in added
    }
    for step in file.steps("post_processor"):
        assumed |= {f"{role}_token": step[role][0] for role in ("cls", "sep") if role in step}
    if tokenizer_class.startswith(_PADDED_ON_THE_LEFT):
        assumed["padding_side"] = "left"
    return assumed


def _plain(value: Any) -> Any:
    """Replace a token's description by its text, which transformers 4 and 5 read alike."""
    if isinstance(value, list):
        return list(map(_plain, value))
    return value["content"] if isinstance(value, dict) and "content" in value else value
