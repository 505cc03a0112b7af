"""A model's card: montok's sections and metadata, with the rest left as its authors wrote it."""

import json
import re
from collections.abc import Sequence

import yaml

CARD = "README.md"

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_END = "<!-- The sections above were written by montok. What follows describes the base model. -->"


def with_section(card: bytes | None, title: str, markdown: str) -> bytes:
    """`card`, or a new one, with a section above the base model's own text.

    It follows montok's earlier sections, and replaces one of the same title. `markdown` is placed
    as it is, and may have headings from `###` down.
    """
    metadata, text = _parts(card)
    ours, found, theirs = text.partition(_END)
    if not found:
        ours, theirs = "", text
    sections = [section.strip() for section in re.split(r"^(?=## )", ours, flags=re.MULTILINE)]
    kept = [each for each in sections if each.partition("\n")[0] not in ("", f"## {title}")]
    blocks = [*kept, f"## {title}", markdown.strip(), _END, theirs.strip("\n")]
    return _joined(metadata, "\n" + "\n\n".join(blocks).rstrip() + "\n")


def with_listed(card: bytes | None, key: str, values: Sequence[str], *, keep: bool) -> bytes:
    """`card` with `values` under a key of its metadata, after those there if it is to `keep` them.

    Only that key's lines change. Parsing and saving all would turn Norwegian's `no` into `false`.
    """
    metadata, text = _parts(card)
    try:
        root = yaml.compose(metadata, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):  # The Hub shows none of such metadata either.
        return _joined(metadata, text)
    if root is not None and (not isinstance(root, yaml.MappingNode) or root.flow_style):
        return _joined(metadata, text)
    entries, lines = root.value if root else [], metadata.splitlines(keepends=True)
    starts = [name.start_mark.line for name, _ in entries] + [len(lines)]
    place = slice(len(lines), None)
    for number, (name, node) in enumerate(entries):
        if name.value == key:
            place = slice(starts[number], starts[number + 1])
            items = node.value if isinstance(node, yaml.SequenceNode) else [node]
            there = [item.value for item in items if isinstance(item.value, str) and item.value]
            values = [*there, *values] if keep else values
    lines[place] = [f"{key}: {json.dumps(list(dict.fromkeys(values)))}\n"] if values else []
    return _joined("".join(lines), text)


def _parts(card: bytes | None) -> tuple[str, str]:
    """The metadata, and the text."""
    content = card or b""
    text = content.decode(json.detect_encoding(content), "replace").replace("\r\n", "\n")
    front = _FRONT_MATTER.match(text)
    return (front[1], text[front.end() :]) if front else ("", text)


def _joined(metadata: str, text: str) -> bytes:
    return (f"---\n{metadata}---\n{text}" if metadata else text.lstrip("\n")).encode()
