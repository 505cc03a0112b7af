"""Choose the pre-tokens to learn from and the tokens to keep, for any kind of base.

New tokens are kept to the scripts of the new language, so that other scripts keep their ids.
Nearly every corpus has some English words, and characters that other scripts use too, such as the
danda of Hindi and Bengali. A token learned from those would change how the model sees other text.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from montok.extension.base import bytes_in_text
from montok.extension.inputs import Task, belongs_to
from montok.extension.pipeline import JOINERS
from montok.extension.pretokens import pretokens_of
from montok.formats.tokenizer_json import TokenizerFile
from montok.learning.counts.pretokens import characters_of
from montok.learning.merging import learn_merges
from montok.learning.sequences import Int64s, Sequences
from montok.runtime.workers import available_cores
from montok.text.characters import is_in_word
from montok.text.scripts import letters_of, script_of

# Shared characters get tokens only where the language would otherwise need several percent more.
_PUNCTUATION_SHARE = 0.03
"""For all shared punctuation together. Chinese has about 10%, and the danda is under 2%."""
_IN_WORD_SHARE = 0.003
"""For each accent or joiner. This is lower, because one without a token also breaks its word."""


class Goal:
    """The pre-tokens of a task's text under the split of `base`, and what to learn from them."""

    def __init__(self, base: TokenizerFile, task: Task) -> None:
        request, scripts = task.request, task.only_scripts
        self.wanted, self.min_frequency = request.add or 0, request.min_frequency
        self.threads, self.progress = request.threads or available_cores(), task.progress
        # With the origins, a string that only one document has does not become a token.
        self.pretokens, self.origins = pretokens_of(task.chunks, base, task.progress)
        self.base, self._own = base, None
        if not scripts:
            return
        text = characters_of(self.pretokens)
        alphabet = set(map(chr, np.flatnonzero(np.bincount(text.items)).tolist()))
        used = {character for character in alphabet if belongs_to(scripts, character)}
        self._foreign = set(filter(script_of, alphabet - used))
        weights = np.where(_contain(text, used) & ~_contain(text, self._foreign), text.weights, 0)
        self._own = _own_characters(scripts, character_counts(text._replace(weights=weights)), base)
        self._beginnings = {c.encode()[:length] for c in self._own for length in (1, 2, 3)}
        if base.kind == "BPE":  # Unigram and WordPiece get the whole text, and rely on `is_new`.
            self.pretokens = self.pretokens._replace(weights=weights)

    def is_new(self, token: str) -> bool:
        """Whether the base lacks a token, and the token may be added.

        If changes are limited to some scripts, the token must have a character of those scripts,
        and no letter of another. A token that ends within a character counts if that could become
        a character of the scripts.
        """
        if token in self.base.vocab:
            return False
        if self._own is None:
            return True
        data = bytes_in_text(self.base, token)
        text = data.decode(errors="ignore")
        is_own = not self._own.isdisjoint(text) or data[len(text.encode()) :] in self._beginnings
        return is_own and self._foreign.isdisjoint(text)

    def proposals(
        self, text: Sequences, origins: Int64s | None, pieces: Sequence[str], merges: int
    ) -> list[str]:
        """The pieces that BPE makes in up to `merges` merges. `text` holds indices of `pieces`."""
        new_ids = range(len(pieces), len(pieces) + min(merges, len(text.items)))
        learned = learn_merges(text, new_ids, self.min_frequency, self.progress, origins=origins)
        known = list(pieces)
        for left, right, _ in learned.tolist():
            known.append(known[left] + known[right].removeprefix(self.base.prefix))
        return known[len(pieces) :]


def character_counts(text: Sequences) -> dict[str, int]:
    """How often each character occurs in weighted sequences of code points, by code point."""
    counts = np.bincount(text.items, np.repeat(text.weights, np.diff(text.bounds)))
    return {chr(code): int(counts[code]) for code in np.flatnonzero(counts).tolist()}


def _own_characters(
    scripts: Sequence[str], counts: Mapping[str, int], base: TokenizerFile
) -> set[str]:
    """The scripts' own characters, and the shared ones that the language cannot do without."""
    own = {character for script in scripts for character in letters_of(script, counts)}
    total, shared = sum(counts[character] for character in own), counts.keys() - own
    in_words = {c for c in shared if is_in_word(c) or c in JOINERS}
    punctuation = {c for c in shared - in_words if belongs_to(scripts, c)}
    own.update(c for c in in_words if counts[c] > _IN_WORD_SHARE * total)
    if sum(counts[c] for c in punctuation) > _PUNCTUATION_SHARE * total:
        own |= punctuation
    if not (base.byte_level or base.byte_fallback):  # A character without a token would be lost.
        own.update(c for c in in_words if base.prefix + c not in base.vocab)
        own.update(c for c in punctuation if c not in base.vocab)
    return own


def _contain(text: Sequences, characters: set[str]) -> np.ndarray:
    """For each sequence of code points, whether it contains one of the characters."""
    table = np.zeros(0x110000, np.bool_)
    table[list(map(ord, characters))] = True
    # The extra item gives `reduceat` a valid start even for a last sequence that is empty.
    return np.logical_or.reduceat(np.append(table[text.items], False), text.bounds[:-1])
