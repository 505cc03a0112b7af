"""Find any of many strings, such as special tokens, in a text."""

import re
from collections import defaultdict
from collections.abc import Collection

_TRIE_DEPTH = 8


def any_of(strings: Collection[str], depth: int = _TRIE_DEPTH) -> str:
    """A pattern that matches as tokenizers do: the leftmost string, and of those the longest.

    It is a trie, since there may be thousands. Encoded, it matches the same in UTF-8.
    """
    if not strings:
        return "(?!)"
    if len(strings) == 1 or not depth:
        branches = [re.escape(string) for string in sorted(strings, key=len, reverse=True)]
    else:
        rests = defaultdict(list)
        for string in sorted(strings, reverse=True):  # The empty one always matches, so goes last.
            rests[string[:1]].append(string[1:])
        branches = [re.escape(first) + any_of(rest, depth - 1) for first, rest in rests.items()]
    return f"(?:{'|'.join(branches)})"
