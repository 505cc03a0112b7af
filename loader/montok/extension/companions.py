"""Read the files that come with a `tokenizer.json`: special tokens, settings and chat templates."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from montok.formats.tokenizer_json import added_token
from montok.formats.transformers_folder import COMPANION_FILES, TEMPLATE_FILES
from montok.runtime.files import parse_json, read_if_present, read_json
from montok.suites.lookup import Opened
from montok.text.splits import Step
from montok_manifests.errors import InputError

TOKENIZER_FILES = ("tokenizer.json", *COMPANION_FILES)
"""All that transformers reads of a tokenizer."""


@dataclass(frozen=True)
class Companions:
    settings: dict[str, Any] | None = None
    """Those of `tokenizer_config.json` and `special_tokens_map.json`, if there is either."""
    listed: Sequence[Step] = ()
    """The added tokens of the settings. transformers adds those that `tokenizer.json` lacks."""
    templates: Mapping[str, bytes] = field(default_factory=dict)
    model_config: dict[str, Any] | None = None


def read_companions(opened: Opened) -> Companions:
    if opened.pretrained is None:
        return _read_folder(opened.folder) if opened.folder else Companions()
    with tempfile.TemporaryDirectory() as folder:
        opened.pretrained.save_pretrained(folder)
        return _read_folder(Path(folder))


def _read_folder(folder: Path) -> Companions:
    path = folder / "tokenizer_config.json"
    found = read_json(path), read_json(folder / "special_tokens_map.json")
    config, roles = (document or {} for document in found)
    # As in transformers, the older file counts only where the newer lists no added tokens.
    settings = roles | config if "added_tokens_decoder" in config else config | roles
    return Companions(
        settings=None if found == (None, None) else settings,
        listed=_listed_tokens(config, path),
        templates=read_files(folder, TEMPLATE_FILES),
        model_config=read_json(folder / "config.json"),
    )


def _listed_tokens(config: dict[str, Any], path: Path) -> list[Step]:
    try:
        listed = [
            added_token(int(id), token["content"], token)
            for id, token in config.get("added_tokens_decoder", {}).items()
        ]
        if all(0 <= token["id"] < 2**31 and token["content"].encode() for token in listed):
            return listed
    except (AttributeError, LookupError, TypeError, ValueError):
        pass
    raise InputError(f"{path} has a damaged added_tokens_decoder. Mend it, or download it again.")


def read_files(folder: Path, patterns: Sequence[str]) -> dict[str, bytes]:
    """To be passed on, by name. JSON is checked, and put in the one encoding that all can read."""
    files = {}
    for path in sorted(path for pattern in patterns for path in folder.glob(pattern)):
        if (content := read_if_present(path)) is None:
            continue
        if path.suffix == ".json":
            parse_json(content, path)
            content = content.decode(json.detect_encoding(content), "replace").encode()
        files[path.relative_to(folder).as_posix()] = content
    return files
