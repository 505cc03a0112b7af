"""A recipe as plain data: read from YAML, with its paths anchored and its overrides applied."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from montok.files import read_if_present
from montok.stand_ins import refuse_stand_in
from montok_manifests.errors import InputError
from montok_publisher.recipe.parsing import parse_yaml, spelled

MAX_BYTES = 10**6

_TEXT_KEYS = ("corpus", "eval", "also_eval")


def read_document(path: Path) -> dict[str, Any]:
    """Relative paths in the file start from its own folder."""
    path = Path(os.path.expanduser(path))
    if os.path.isfile(path) and path.stat().st_size > MAX_BYTES:  # noqa: PTH113
        raise InputError(f"{path} is over 1 MB, the limit for a recipe. Name the YAML file.")
    content = read_if_present(path)
    if content is None:
        raise InputError(f"The recipe {path} does not exist. Check the path.")
    refuse_stand_in(str(path), content)
    document = parse_yaml(content, str(path))
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a recipe. Write lines such as `languages: [afr_latn]`.")
    if isinstance(types := document.get("tokenizers"), dict):
        # At this level a bare `bpe:` has nothing to take back, so it asks for the defaults.
        document["tokenizers"] = {type: {} if v is None else v for type, v in types.items()}
    return _anchored(document, path.parent)


def with_overrides(document: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Each `key=value` replaces one value. Its paths start from the current folder."""
    for override in overrides:
        key, equals, text = override.partition("=")
        if not (key.strip() and equals):
            raise InputError(f"{override!r} is not an override. Write key=value, as in size=10mb.")
        # Anything else stays as typed, so `{lang}.txt` and `CC0: see #2` need no quotes.
        structured = re.match(r"""[\["']|\{(?!lang})|[“‘].*[”’]$""", text, re.IGNORECASE)
        value = parse_yaml(text, f"The override of {key}") if structured else text
        keys = [spelled(part) for part in key.split(".")]
        document = _replaced(document, keys, None if text in ("", "null") else value)
    return document


def _replaced(document: object, keys: list[str], value: object) -> dict[str, Any]:
    first, *rest = keys
    values = document if isinstance(document, dict) else {}
    if first in _TEXT_KEYS and rest and not isinstance(values.get(first), dict | None):
        values = values | {first: {"source": values[first]}}  # The short form, written out.
    return values | {first: _replaced(values.get(first), rest, value) if rest else value}


def _anchored(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    def text(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(text, value))
        if isinstance(value, dict):
            if value.get("config") or value.get("split"):  # Then ORG/NAME names a dataset.
                return value
            return {key: text(item) if key == "source" else item for key, item in value.items()}
        if not isinstance(value, str) or not value or value.startswith(("hf://", "~")):
            return value
        return str(Path(glob.escape(str(folder)) if glob.has_magic(value) else folder, value))

    def other(value: Any) -> Any:
        return _anchored(value, folder) if isinstance(value, dict) else value

    return {key: (text if key in _TEXT_KEYS else other)(item) for key, item in settings.items()}
