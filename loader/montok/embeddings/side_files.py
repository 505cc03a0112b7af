"""All of a resized checkpoint but its shards."""

import json
import logging
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from montok.embeddings.checkpoint import CONFIG, INDEX, SMALL_FILES, ModelFolder
from montok.embeddings.config import with_new_ids, with_new_size
from montok.embeddings.rows import Layout, NewTokenizer
from montok.embeddings.shards import Shard
from montok.extension.base import read_base
from montok.extension.companions import TOKENIZER_FILES, read_companions
from montok.extension.configuring import configuration_files, lost_split_warning
from montok.extension.result import SUMMARY_FILE
from montok.formats.extension_record import RECORD_FILE
from montok.formats.tokenizer_json import TokenizerFile
from montok.runtime.files import read_if_present, read_json
from montok.suites.lookup import Opened
from montok_manifests.errors import InputError

log = logging.getLogger(__name__)

GENERATION_CONFIG = "generation_config.json"

# These describe the old vocabulary, and some libraries would prefer them to tokenizer.json.
_SUPERSEDED = (
    *TOKENIZER_FILES,
    *("vocab.json", "vocab.txt", "merges.txt", "tekken.json", "tokenizer.model*"),
    *("additional_chat_templates", "*.index.json", RECORD_FILE, SUMMARY_FILE),
)


def side_files(model: ModelFolder, new: NewTokenizer, layout: Layout) -> dict[str, bytes]:
    """The model's small files, its configurations brought up to date, and the new tokenizer."""
    files = {
        path.name: read_if_present(path) or b""
        for path in sorted(model.path.iterdir())
        if path.is_file() and _matches(path.name, SMALL_FILES)
        if not _matches(path.name, (".*", *_SUPERSEDED))
    }
    config = with_new_ids(
        with_new_size(model.config, layout), new.record, f"{model.label}/{CONFIG}"
    )
    config.pop("tokenizer_class", None)  # tokenizer_config.json names one that keeps the split.
    files[CONFIG] = _json(config)
    if (generation := read_json(model.path / GENERATION_CONFIG)) is not None:
        name = f"{model.label}/{GENERATION_CONFIG}"
        files[GENERATION_CONFIG] = _json(with_new_ids(generation, new.record, name))
    return {**files, **_tokenizer_files(model, new), RECORD_FILE: new.record.to_bytes()}


def _tokenizer_files(model: ModelFolder, new: NewTokenizer) -> Mapping[str, bytes]:
    """The extension of a bare tokenizer gets the model's own special tokens and templates."""
    if not new.record.roles_guessed:
        return new.files
    opened = Opened(TokenizerFile(new.files["tokenizer.json"], model.label), model.path)
    companions = read_companions(opened)
    for token in companions.listed:
        if new.tokenizer.token_to_id(token["content"]) is None:
            raise InputError(
                f"{model.label} adds the token {token['content']!r}, which the extension lacks. "
                "Run `montok extend` on the model, and not on its tokenizer.json alone."
            )
    own = configuration_files(read_base(opened), companions)
    return {**own, **new.files} if companions.settings is None else {**new.files, **own}


def new_index(
    index: Mapping[str, Any] | None, old: Sequence[Shard], new: Sequence[Shard]
) -> dict[str, bytes]:
    if index is None:
        return {}
    totals = dict(index["metadata"]) if isinstance(index.get("metadata"), dict) else {}
    totals["total_size"] = sum(shard.size - shard.header_size for shard in new)
    if isinstance(totals.get("total_parameters"), int):  # It leaves buffers out.
        totals["total_parameters"] += sum(shard.parameters for shard in new)
        totals["total_parameters"] -= sum(shard.parameters for shard in old)
    return {INDEX: _json({**index, "metadata": totals})}


def left_behind(model: ModelFolder, written: Sequence[str]) -> list[str]:
    """Weights in other formats, an optimiser's state and the like: they have the old shapes."""
    names = sorted(path.name for path in model.path.iterdir())
    return [
        name for name in names if name not in written and not _matches(name, (".*", *_SUPERSEDED))
    ]


def warn_of_lost_split(model: ModelFolder, new: NewTokenizer) -> None:
    if not (warning := lost_split_warning(model.config)):
        return
    old = read_json(model.path / "tokenizer.json") or {}
    if old.get("pre_tokenizer") != json.loads(new.files["tokenizer.json"]).get("pre_tokenizer"):
        log.warning(warning)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _json(document: Mapping[str, Any]) -> bytes:
    return (json.dumps(document, indent=2) + "\n").encode()
