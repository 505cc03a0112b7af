"""Print users' text so that it stays text."""

import re

from montok_manifests.printing import one_line


class Markdown(str):
    """Text that is safe to place as it is."""


def escape(value: object) -> Markdown:
    """For prose and table cells. Templates apply this to every value that they print."""
    if isinstance(value, Markdown):
        return value
    # An underscore between letters or digits is no emphasis, and names are full of those.
    active = r"[\\`*\[\]<>|&~$!#]|(?<![^\W_])_|_(?![^\W_])"
    return Markdown(re.sub(active, r"\\\g<0>", one_line(str(value))))


def code(value: object) -> Markdown:
    """A code span. Not for table cells, where `|` would end it."""
    text = one_line(str(value))
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if text != text.strip("` ") else ""
    return Markdown(f"{fence}{padding}{text}{padding}{fence}")
