"""Find the letters and marks that a normaliser removes from a text, for `doctor` and `extend`.

An uncased BERT strips accents, and with them the vowel signs of Devanagari, so that कल, कुल and कूल
get the same tokens. No new token can repair that, because the model never sees the difference.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from montok.text.characters import code_point, is_in_word, name_of, nfc

SERIOUS_SHARE = 0.01
"""English loses far less than this to a normaliser that strips accents, and French far more."""


class NormalizerLoss(NamedTuple):
    message: str
    is_serious: bool


def normalizer_loss(
    normalize: Callable[[str], str], documents: Iterable[str]
) -> NormalizerLoss | None:
    """What `normalize` removes from the documents, or None if it keeps every letter and mark.

    A change of case, of normal form or of compatibility form is no loss.
    """
    words = Counter(" ".join(documents).split())
    lost: Counter[str] = Counter()  # If `é` becomes `e`, this counts the acute accent.
    total = 0
    for word, count in words.items():  # Whole words, since a normaliser may look at the context.
        letters = _letters(word)
        total += count * len(letters)
        if (normalized := normalize(word)) != word:
            for letter, times in (Counter(letters) - Counter(_letters(normalized))).items():
                lost[letter] += count * times
    if not lost:
        return None
    share, ((commonest, _),) = lost.total() / total, lost.most_common(1)
    message = (
        f"The normaliser removes {share:.1%} of the letters and marks of this text, "
        f"most often {code_point(commonest)} {name_of(commonest)}."
    )
    if example := _merged_words(normalize, words):
        message += f" So {' and '.join(map(repr, example))} get the same tokens."
    return NormalizerLoss(message, share >= SERIOUS_SHARE)


def _letters(text: str) -> str:
    """The letters and marks of a text, decomposed and in lower case."""
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return "".join(filter(is_in_word, decomposed))


def _merged_words(normalize: Callable[[str], str], words: Counter[str]) -> tuple[str, ...]:
    """The commonest two words that differ in a letter or mark, and no longer do when normalised."""
    first_with: dict[str, str] = {}
    for word, _ in words.most_common():
        if all(map(is_in_word, word)):
            other = first_with.setdefault(normalize(word), word)
            if _letters(other) != _letters(word):
                return nfc(other), nfc(word)
    return ()
