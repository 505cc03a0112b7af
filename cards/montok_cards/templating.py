"""The Jinja environment of the cards and the plots."""

from collections.abc import Callable

from jinja2 import Environment, PackageLoader, StrictUndefined


def environment(escape: Callable[[object], str]) -> Environment:
    """One that passes every value through `escape` before it prints it."""
    return Environment(
        loader=PackageLoader("montok_cards"),
        undefined=StrictUndefined,
        finalize=escape,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
