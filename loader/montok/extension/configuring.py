"""The `tokenizer_config.json` with which transformers 4 and 5 take a tokenizer as it stands."""

import json
import re
from typing import Any

from montok.extension.base import Base
from montok.extension.companions import Companions
from montok.formats.tokenizer_json import steps_of
from montok.formats.transformers_folder import roles_of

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
_PADDED_ON_THE_LEFT = ("Llama", "CodeLlama", "Gemma")
# For these types of model transformers 5 overrules `tokenizer_class`, and so the split.
_WITH_OWN_CLASS = re.compile(r"qwen2|qwen3_5\w*|qwen4_exp")


def configuration_files(base: Base, companions: Companions) -> dict[str, bytes]:
    config = json.dumps(_config(base, companions), indent=2, ensure_ascii=False) + "\n"
    return {"tokenizer_config.json": config.encode(), **companions.templates}


def lost_split_warning(model_config: dict[str, Any] | None) -> str | None:
    """What to say of a repaired split beside this model, if no configuration can save it."""
    model_type = str((model_config or {}).get("model_type"))
    if not _WITH_OWN_CLASS.fullmatch(model_type):
        return None
    return (
        f"Beside a {model_type} model, AutoTokenizer of transformers 5 ignores the repaired split, "
        "and many new tokens would never occur. "
        "Open the tokenizer there with PreTrainedTokenizerFast.from_pretrained."
    )


def _config(base: Base, companions: Companions) -> dict[str, Any]:
    stated = companions.settings or {}
    if companions.settings is None and companions.model_config is None:
        stated = roles_of(base.tokenizer)
    else:
        stated = _assumed(base, str(stated.get("tokenizer_class"))) | stated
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
