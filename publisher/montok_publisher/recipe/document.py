"""Read a recipe's YAML as plain data, resolve its relative paths and apply overrides."""

import os
import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

import yaml

from montok.corpus.spec import anchor
from montok.runtime.files import read_if_present, refuse_placeholder
from montok_manifests.errors import InputError, first_line

MAX_BYTES = 10**6
MAX_VALUES = 10**6
"""The limit after YAML aliases are expanded. A few lines of aliases can expand to billions."""

TEXT_KEYS = ("corpus", "eval", "also_eval", "balance")
_PATH_KEYS = (*TEXT_KEYS, "chat_template")
_TAG = "tag:yaml.org,2002:"
_IN_CURLY_QUOTES = re.compile("[“”„‘’].*[“”‘’]", re.DOTALL)
_ADVICE = (
    "Use plain spaces, and no tab or no-break space, and put single quotes around a value that "
    "holds {, :, # or a backslash"
)


def read_document(path: Path) -> dict[str, Any]:
    """Read a recipe file. Its relative paths are resolved from the file's own folder."""
    path = Path(os.path.expanduser(path))
    if os.path.isfile(path) and path.stat().st_size > MAX_BYTES:  # noqa: PTH113
        raise InputError(f"{path} is over 1 MB, the limit for a recipe. Name the YAML file.")
    content = read_if_present(path)
    if content is None:
        raise InputError(f"The recipe {path} does not exist. Check the path.")
    refuse_placeholder(str(path), content)
    document = parse_yaml(content, str(path))
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a recipe. Write lines such as `languages: [afr_latn]`.")
    if isinstance(types := document.get("tokenizers"), dict):
        # Lower down, a null leaves a type out. Here, a bare `bpe:` asks for the defaults.
        document["tokenizers"] = {type: {} if v is None else v for type, v in types.items()}
    return _anchored(document, path.parent)


def with_overrides(document: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Apply each `key=value`. Paths in overrides stay relative to the current folder."""
    for override in overrides:
        key, equals, text = override.partition("=")
        if not (key.strip() and equals):
            raise InputError(f"{override!r} is not an override. Write key=value, as in size=10mb.")
        # Only a value that starts with a bracket or a quote is parsed as YAML, so that
        # `{lang}.txt` and `CC0: see #2` need no quotes.
        structured = re.match(r"""[\["']|\{(?!lang})|[“‘].*[”’]$""", text, re.IGNORECASE)
        value = parse_yaml(text, f"The override of {key}") if structured else text
        keys = [_canonical(part) for part in key.split(".")]
        document = _replaced(document, keys, None if text in ("", "null") else value)
    return document


def _replaced(document: object, keys: list[str], value: object) -> dict[str, Any]:
    """A copy of `document` with `value` at the path `keys`."""
    first, *rest = keys
    values = document if isinstance(document, dict) else {}
    if first in TEXT_KEYS and rest and not isinstance(values.get(first), dict | None):
        values = values | {first: {"source": values[first]}}  # `corpus: x` is short for this.
    return values | {first: _replaced(values.get(first), rest, value) if rest else value}


def _anchored(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A copy of a recipe, or of one of its levels, whose relative paths start from `folder`."""
    anchored = dict(values)
    for key, value in values.items():
        is_folder = key == "byte_premium" and os.path.isdir(folder / str(value))
        if key in _PATH_KEYS or is_folder:
            anchored[key] = _anchored_paths(value, folder)
        elif isinstance(value, dict):
            anchored[key] = _anchored(value, folder)
    return anchored


def _anchored_paths(value: Any, folder: Path, may_be_dataset: bool = False) -> Any:
    if isinstance(value, list):
        return [_anchored_paths(item, folder, may_be_dataset) for item in value]
    if isinstance(value, dict) and "source" in value:
        may_be_dataset = bool(value.get("config") or value.get("split"))
        return value | {"source": _anchored_paths(value["source"], folder, may_be_dataset)}
    # Leave any other value as it is, for the schema to refuse.
    return anchor(value, folder, may_be_dataset) if isinstance(value, str) and value else value


def parse_yaml(content: bytes | str, origin: str) -> Any:
    """Parse YAML, with keys in lower case and `_` for `-`. Errors start with `origin`."""
    budget = count(MAX_VALUES, -1)

    def plain(value: Any) -> Any:
        if not next(budget):
            raise InputError(f"{origin} expands to over {MAX_VALUES:,} values. Use fewer aliases.")
        if isinstance(value, dict):
            return {_canonical(key): plain(item) for key, item in value.items()}
        return list(map(plain, value)) if isinstance(value, list) else value

    try:
        return plain(yaml.load(content, _Loader))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, (error.context, error.problem)))
        advice = error.note or _ADVICE
        raise InputError(f"{origin}{line} is not valid YAML: {problem}. {advice}.") from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        reason = first_line(error)
        raise InputError(f"{origin} is not valid YAML: {reason}. Save it as UTF-8 text.") from None


def _canonical(key: object) -> str:
    return str(key).strip().lower().replace("-", "_")


class _Loader(yaml.SafeLoader):
    """Keeps scalars as strings. YAML would read `no` as false, `007` as 7 and `1.10` as 1.1."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        first: [(tag, form) for tag, form in kinds if tag in (f"{_TAG}null", f"{_TAG}merge")]
        for first, kinds in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    yaml_constructors: ClassVar = {
        tag: yaml.SafeLoader.yaml_constructors[tag]
        for tag in (None, *(_TAG + kind for kind in ("null", "str", "seq", "map")))
    }

    def compose_scalar_node(self, name: Any) -> yaml.ScalarNode:
        node = super().compose_scalar_node(name)
        # Word processors and web pages put these in, and YAML would take them as part of the text.
        if not node.style and _IN_CURLY_QUOTES.fullmatch(node.value):
            raise _fault(node, f"{node.value} is in curly quotes", 'Use straight ones: "')
        if not node.style and node.value.startswith("\xa0"):
            raise _fault(node, "it has a no-break space")
        return node

    def compose_mapping_node(self, name: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(name), set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _fault(key, "a key is not a word")
            if _canonical(key.value) in seen:  # YAML would silently keep the last.
                raise _fault(key, f"{key.value} is given twice", "Keep one")
            seen.add(_canonical(key.value))
        return node


def _fault(node: yaml.Node, problem: str, advice: str | None = None) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(None, None, problem, node.start_mark, advice)
