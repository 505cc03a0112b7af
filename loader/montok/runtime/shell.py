"""Commands that montok suggests, written so that users can paste them into their shell."""

import os
import re
import shlex
from collections.abc import Iterable


def command_line(words: Iterable[str]) -> str:
    return " ".join(map(_quoted_for_windows if os.name == "nt" else shlex.quote, words))


def _quoted_for_windows(word: str) -> str:
    """cmd knows only double quotes. Inside them, it and PowerShell read two as one."""
    return word if re.fullmatch(r"[\w./\\:-]+", word) else '"' + word.replace('"', '""') + '"'
