"""Bring the sizes and token ids in a model's configuration up to date."""

import copy
import logging
import re
from collections.abc import Iterator
from typing import Any

from montok.embeddings.rows import Layout
from montok.formats.extension_record import Extension
from montok_manifests.errors import InputError

log = logging.getLogger(__name__)

Config = dict[str, Any]

_TEXT_CONFIGS = ("text_config", "llm_config", "language_config", "decoder")
_OTHER_MEDIA = re.compile("vision|visual|image|audio|speech|codec|talker|vq")
_SIZE = re.compile(r"(\w+_)?vocab_size(_per_layer_input)?|n_vocab|embedding_size")
_TOKEN = re.compile(r"\w*token_(ids?|index)|(bos|eos|pad|unk|mask)_index|image_patch_id")
_TOKEN_LISTS = ("suppress_tokens", "begin_suppress_tokens", "bad_words_ids", "force_words_ids")


def text_config(config: Config) -> Config:
    """The part that describes the language model, which in a multimodal one is nested."""
    nested = (config[key] for key in _TEXT_CONFIGS if isinstance(config.get(key), dict))
    return next(map(text_config, nested), config)


def entries(config: Config, skip: re.Pattern[str] | None = None) -> Iterator[tuple[Config, str]]:
    """Each key at any depth, with the dictionary that holds it."""
    for key, value in config.items():
        if not isinstance(key, str):  # In memory, `id2label` has numbers.
            continue
        yield config, key
        if isinstance(value, dict) and not (skip and skip.search(key)):
            yield from entries(value, skip)


def refuse_non_integer(number: object, where: str) -> None:
    """An id or a size as `2.0` or `"2"` would stay as it is, and then be wrong."""
    if isinstance(number, float) or (isinstance(number, str) and number.strip().isdigit()):
        raise InputError(f"{where} is {number!r}. Write it as a plain whole number.")


def resized_config(config: Config, extension: Extension, layout: Layout, name: str) -> Config:
    """A model's configuration with the new size and ids. `name` is for messages."""
    config = with_new_ids(config, extension, name)
    for holder, key in entries(config, _OTHER_MEDIA):
        if _SIZE.fullmatch(key) and holder[key] == layout.old_rows:
            holder[key] = layout.rows
    text_config(config)["vocab_size"] = layout.rows
    return config


def with_new_ids(config: Config, extension: Extension, name: str) -> Config:
    """A copy. Special tokens move when `replace` removes tokens before them."""
    config = copy.deepcopy(config)
    # An image or audio encoder counts its own tokens.
    for holder, key in entries(config, _OTHER_MEDIA):
        where = f"{key} in {name}"
        if _TOKEN.fullmatch(key):
            holder[key] = _moved(holder[key], extension, where)
        elif key in _TOKEN_LISTS and isinstance(holder[key], list):
            # What no longer exists needs no suppressing.
            kept = [item for item in holder[key] if not _has_removed(item, extension)]
            holder[key] = _moved(kept, extension, where) or None
    return config


def _has_removed(item: object, extension: Extension) -> bool:
    if isinstance(item, list):
        return any(_has_removed(part, extension) for part in item)
    return type(item) is int and 0 <= item < extension.base.size and extension.id_map[item] is None


def _moved(value: object, extension: Extension, where: str) -> object:
    if isinstance(value, list):
        return [_moved(item, extension, where) for item in value]
    refuse_non_integer(value, where)
    if type(value) is not int or value < 0:
        return value
    if value >= extension.base.size:
        if value < extension.size:
            log.warning(f"{where} is {value}, which was no token and is now a new one. Change it.")
        return value
    if extension.id_map[value] is None:
        raise InputError(
            f"{where} is {value}, a token that `replace` removed. "
            "Extend with --method add, or give that setting another token."
        )
    return extension.id_map[value]
