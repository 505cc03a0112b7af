"""Markdown for cards and reports: escaping, tables, short lists and the Jinja environment."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from montok_manifests.errors import first_few, one_line

if TYPE_CHECKING:
    from jinja2 import Environment

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class Markdown(str):
    """Text that is already valid Markdown, and must not be escaped again."""


def escape(value: object) -> Markdown:
    """Escape a value for prose or a table cell. The templates do this to all that they print."""
    if isinstance(value, Markdown):
        return value
    # An underscore inside a word starts no emphasis, so tokenizer names need no escapes.
    # Escaping `@` and `://` keeps a renderer from turning text into a mention or a link.
    active = r"[\\`*\[\]<>|&~$!#@]|://|(?<![^\W_])_|_(?![^\W_])"
    return Markdown(re.sub(active, r"\\\g<0>", one_line(str(value))))


def code(value: object) -> Markdown:
    """Write a value as a code span. In a table cell, the value must not contain `|`."""
    text = one_line(str(value))
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if text != text.strip("` ") else ""
    return Markdown(f"{fence}{padding}{text}{padding}{fence}")


class Numeric(str):
    """The title of a table column that holds numbers."""


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Markdown:
    """Write a Markdown table, escaping every cell."""

    def line(cells: Sequence[object]) -> str:
        return f"| {' | '.join(map(escape, cells))} |"

    rule = "".join("|--:" if isinstance(title, Numeric) else "|---" for title in header)
    return Markdown("\n".join([line(header), f"{rule}|", *map(line, rows)]))


def without_html(text: str) -> Markdown:
    """Keep a publisher's Markdown, but show any HTML in it as text.

    Markdown that would affect the rest of the card, such as an unclosed code block, is escaped
    as a whole.
    """
    if not text.strip():
        return Markdown("")
    from markdown_it import MarkdownIt

    text = "\n".join(map(one_line, text.strip().expandtabs(4).splitlines()))
    # Code, an escaped character and an address in angle brackets stay as they are.
    kept = r"(`+).+?\1|\\.|<https?://[^\s<>]+>"
    escaped = re.sub(f"{kept}|<", lambda m: "&lt;" if m[0] == "<" else m[0], text, flags=re.DOTALL)
    blocks = MarkdownIt().enable("table").parse(f"{escaped}\n\n***")
    kinds = {token.type for block in blocks for token in (block, *(block.children or ()))}
    # Even inside code, an HTML comment could be mistaken for the marker that ends the card.
    has_html = kinds & {"html_block", "html_inline"} or "<!--" in escaped
    leaves_code_open = blocks[-1].type != "hr"
    return escape(" ".join(text.split())) if has_html or leaves_code_open else Markdown(escaped)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def group(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    return list(grouped(items, key).values())


def listing(items: Iterable[object], most: int = 10, separator: str = ", ") -> Markdown:
    return Markdown(first_few(list(dict.fromkeys(map(escape, items))), most, separator))


def shortened(text: str, most: int = 300) -> str:
    return text if len(text) <= most else f"{text[:most]}..."


def environment(escape: Callable[[object], str]) -> "Environment":
    """Return a Jinja environment for this package's templates that escapes all it prints."""
    # Importing Jinja here keeps it out of commands that only escape text.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    return Environment(
        loader=PackageLoader("montok_cards"),
        undefined=StrictUndefined,
        finalize=escape,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
