"""YAML to mappings, lists, strings and nulls. The schema says what kind each string is of."""

import re
from itertools import count
from typing import Any, ClassVar

import yaml

from montok_manifests.errors import InputError
from montok_manifests.printing import first_line

MAX_VALUES = 10**6
"""Aliases count each time that they are used: a few lines of them can stand for billions."""

_TAG = "tag:yaml.org,2002:"
_IN_CURLY_QUOTES = re.compile("[“”„‘’].*[“”‘’]", re.DOTALL)
_USUAL_ADVICE = "Indent with plain spaces, and put quotes around a value that holds {, : or #"


def parse_yaml(content: bytes | str, origin: str) -> Any:
    """Keys come in one spelling. `origin` names the text in errors."""
    budget = count(MAX_VALUES, -1)

    def plain(value: Any) -> Any:
        if not next(budget):
            raise InputError(f"{origin} expands to over {MAX_VALUES:,} values. Use fewer aliases.")
        if isinstance(value, dict):
            return {spelled(key): plain(item) for key, item in value.items()}
        return list(map(plain, value)) if isinstance(value, list) else value

    try:
        return plain(yaml.load(content, _Loader))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, (error.context, error.problem)))
        advice = "Put single quotes around a backslash" if "escape" in problem else _USUAL_ADVICE
        raise InputError(
            f"{origin}{line} is not valid YAML: {problem}. {error.note or advice}."
        ) from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        reason = first_line(error)
        raise InputError(f"{origin} is not valid YAML: {reason}. Save it as UTF-8 text.") from None


def spelled(key: object) -> str:
    return str(key).strip().lower().replace("-", "_")


class _Loader(yaml.SafeLoader):
    """Guesses no types: YAML would make `no` false, `007` seven and `1.10` one point one."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        first: [(tag, form) for tag, form in kinds if tag in (f"{_TAG}null", f"{_TAG}merge")]
        for first, kinds in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    yaml_constructors: ClassVar = {
        tag: yaml.SafeLoader.yaml_constructors[tag]
        for tag in (None, *(_TAG + kind for kind in ("null", "str", "seq", "map")))
    }

    def compose_scalar_node(self, anchor: Any) -> yaml.ScalarNode:
        node = super().compose_scalar_node(anchor)
        # Word processors and web pages put these in, and YAML would take them as part of the text.
        if not node.style and _IN_CURLY_QUOTES.fullmatch(node.value):
            raise _fault(node, f"{node.value} is in curly quotes", 'Use straight ones: "')
        if not node.style and node.value.startswith("\xa0"):
            raise _fault(node, "it has a no-break space", "Type a plain space in its place")
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _fault(key, "a key is not a word", _USUAL_ADVICE)
            if spelled(key.value) in seen:  # YAML would silently keep the last.
                raise _fault(key, f"{key.value} is given twice", "Keep one")
            seen.add(spelled(key.value))
        return node


def _fault(node: yaml.Node, problem: str, advice: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(None, None, problem, node.start_mark, advice)
