"""Read a split's regular expression, far enough to know what it does at a space.

Only alternatives of character classes are understood, with counts and with groups that hold no
space. The splits of GPT-2, Llama 3, Qwen and montok's BPE are of that kind.
"""

import re
from typing import NamedTuple

from tokenizers import Regex, normalizers

_ATOM = r"\[(?:\\.|[^][\\])+\]|\\[pP]\{\w+\}|\\u[0-9A-Fa-f]{4}|\\[sSdwrnt\W]|[^][\\(){}|^$*+?]"
_TIMES = r"(?:[?*+][?+]?|\{\d*,?\d*\}[?+]?)?"
_PART = re.compile(
    rf"(?P<atom>{_ATOM})(?P<times>{_TIMES})|(?P<ahead>\(\?!\\S\))"
    r"|(?P<open>\((?:\?i?:|(?!\?)))"
    rf"|(?P<close>\){_TIMES})|(?P<bar>\|)|(?P<other>.)",
    re.DOTALL,
)


class _Atom(NamedTuple):
    text: str
    times: str
    grouped: bool


# It takes nothing, and holds before a space as it does at the end of a text.
_NO_WORD_AHEAD = _Atom("(?!)", "", False)


def stays_in_words(pattern: str) -> bool:
    """Whether no match holds a space, or depends on anything beyond one."""
    alternatives = _alternatives(pattern)
    return bool(alternatives) and not any(_takes_space(a) for atoms in alternatives for a in atoms)


def cuts_before_words(pattern: str) -> bool:
    """Whether a match begins at every space that follows anything but whitespace."""
    alternatives = _alternatives(pattern)
    # Without one for any space, the text that nothing matches would run on through it.
    takes_any_space = any([_Atom(r"\s", times, False)] in alternatives for times in ("+", ""))
    return takes_any_space and all(map(_spaces_come_first, alternatives))


def _alternatives(pattern: str) -> list[list[_Atom]]:
    """The atoms of each, or nothing if the pattern holds more than is understood."""
    alternatives: list[list[_Atom]] = [[]]
    depth = 0
    for part in _PART.finditer(pattern):
        depth += bool(part["open"]) - bool(part["close"])
        if part["other"]:
            return []
        if part["atom"]:
            alternatives[-1].append(_Atom(part["atom"], part["times"], depth > 0))
        elif part["ahead"]:
            alternatives[-1].append(_NO_WORD_AHEAD)
        elif part["bar"] and not depth:
            alternatives.append([])
    return alternatives


def _spaces_come_first(atoms: list[_Atom]) -> bool:
    in_word = False
    for atom in atoms:
        blank = atom.text in (" ", r"\s")
        repeats_into_space = not blank and atom.times not in ("", "?", "?+")
        if _takes_space(atom) and (in_word or atom.grouped or repeats_into_space):
            return False
        in_word |= not blank
    return True


def _takes_space(atom: _Atom) -> bool:
    return not normalizers.Replace(Regex(atom.text), "").normalize_str(" ")
