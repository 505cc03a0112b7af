"""The files that go with `tokenizer.json`: special tokens, settings and chat templates."""

import json
import tempfile
from pathlib import Path
from typing import Any

from montok.extension.base import Base, Step, steps_of
from montok.extension.result import TEMPLATE_FILES
from montok.files import read_if_present
from montok.opening import Opened
from montok.pretrained import roles_of
from montok_manifests.errors import InputError

_CONFIG_FILES = ("tokenizer_config.json", "special_tokens_map.json", "config.json")
_GENERIC_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")
# These describe the base, name its code or its files, or hold ids that tokenizer.json has too.
_DROPPED = (
    "added_tokens_decoder",
    "auto_map",
    "backend",
    "from_slow",
    "is_local",
    "local_files_only",
    "name_or_path",
    "vocab_size",
    "fast_tokenizer_files",
)
# What the classes of transformers assume where a configuration is silent, as GPT-2's is.
_ASSUMED = {
    "bos_token": ("<s>", "<bos>", "<|endoftext|>"),
    "eos_token": ("</s>", "<eos>", "<|endoftext|>"),
    "unk_token": ("<unk>", "<|endoftext|>"),
    "pad_token": ("<pad>", "<|padding|>"),
    "mask_token": ("<mask>",),
}
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
_PADDED_ON_THE_LEFT = ("Llama", "CodeLlama", "Gemma")


def read_companions(opened: Opened) -> dict[str, bytes]:
    """The configuration and chat templates that the base came with, by file name."""
    if opened.pretrained is None:
        return _read_folder(opened.folder) if opened.folder else {}
    with tempfile.TemporaryDirectory() as folder:
        opened.pretrained.save_pretrained(folder)
        return _read_folder(Path(folder))


def _read_folder(folder: Path) -> dict[str, bytes]:
    files = {}
    for pattern in (*_CONFIG_FILES, *TEMPLATE_FILES):
        for path in sorted(folder.glob(pattern)):
            if (content := read_if_present(path)) is None:
                continue
            if path.suffix == ".json" and not _is_object(content):
                raise InputError(f"{path} is not a JSON object. Mend it, or download it again.")
            files[path.relative_to(folder).as_posix()] = content
    return files


def _is_object(content: bytes) -> bool:
    try:
        return isinstance(json.loads(content), dict)
    except (ValueError, RecursionError):
        return False


def listed_tokens(opened: Opened, companions: dict[str, bytes]) -> list[Step]:
    """The added tokens of the configuration. transformers adds those that the file lacks."""
    config = json.loads(companions.get("tokenizer_config.json", "{}"))
    try:
        return [
            {"id": int(id), "content": str(token["content"])}
            | {flag: bool(token.get(flag)) for flag in _FLAGS}
            for id, token in config.get("added_tokens_decoder", {}).items()
        ]
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(
            f"The tokenizer_config.json of {opened.label} has a damaged added_tokens_decoder. "
            "Mend it, or download it again."
        ) from None


def is_configured(companions: dict[str, bytes]) -> bool:
    return not companions.keys().isdisjoint(("tokenizer_config.json", "special_tokens_map.json"))


def model_type(companions: dict[str, bytes]) -> object:
    return json.loads(companions.get("config.json", "{}")).get("model_type")


def configuration_files(base: Base, companions: dict[str, bytes]) -> dict[str, bytes]:
    """Files with which transformers 4 and 5 both take `tokenizer.json` as it stands."""
    templates = {name: content for name, content in companions.items() if "chat_template" in name}
    config = json.dumps(_config(base, companions), indent=2, ensure_ascii=False) + "\n"
    return {"tokenizer_config.json": config.encode(), **templates}


def _config(base: Base, companions: dict[str, bytes]) -> dict[str, Any]:
    stated = json.loads(companions.get("tokenizer_config.json", "{}"))
    roles = json.loads(companions.get("special_tokens_map.json", "{}"))
    # As in transformers, the older file counts only where the newer lists no added tokens.
    stated = roles | stated if "added_tokens_decoder" in stated else stated | roles
    if companions:
        stated = _assumed(base, str(stated.get("tokenizer_class"))) | stated
    else:
        stated = roles_of(base.tokenizer)
    config = {
        key: _plain(value)
        for key, value in stated.items()
        if key not in _DROPPED and not key.endswith("_file")
    }
    if isinstance(config.get("extra_special_tokens"), list):  # transformers 4 fails on this form.
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    # transformers 4 overwrites the setting in tokenizer.json with this one.
    steps = steps_of(base.document["pre_tokenizer"])
    config["add_prefix_space"] = any(step.get("add_prefix_space") for step in steps)
    # It would also add token_type_ids, which `generate` refuses or misreads.
    config.setdefault("model_input_names", ["input_ids", "attention_mask"])
    # Any more specific class makes transformers 5 rebuild the tokenizer and ignore its split.
    return config | {"tokenizer_class": _GENERIC_CLASSES[0]}


def _assumed(base: Base, tokenizer_class: str) -> dict[str, Any]:
    """What the base's own class would have supplied, now that a generic one takes its place."""
    if tokenizer_class in _GENERIC_CLASSES:
        return {}
    assumed = {
        role: token
        for role, spellings in _ASSUMED.items()
        for token in reversed(spellings)
        if token in base.added
    }
    for step in steps_of(base.document["post_processor"]):
        assumed |= {f"{role}_token": step[role][0] for role in ("cls", "sep") if role in step}
    if tokenizer_class.startswith(_PADDED_ON_THE_LEFT):
        assumed["padding_side"] = "left"
    return assumed


def _plain(value: Any) -> Any:
    """A token in place of its description, which the two versions of transformers read apart."""
    if isinstance(value, list):
        return list(map(_plain, value))
    return value["content"] if isinstance(value, dict) and "content" in value else value
