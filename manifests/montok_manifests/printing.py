"""Put text from elsewhere into a message, a table or a page."""

import re


def one_line(text: str) -> str:
    """Spell out whatever a terminal, a CI log or a table would obey, or could not print."""
    controls = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(controls, lambda match: ascii(match[0])[1:-1], text)


def first_line(error: BaseException) -> str:
    """Another library's error, as part of a sentence."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
