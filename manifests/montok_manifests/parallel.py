"""The test of whether two texts are parallel: translations of each other, document by document.

A long sentence has a long translation, in any script. So two texts count as parallel if they have
the same number of documents and the lengths of those documents correlate. Each score records a
profile of the lengths, which lets a card apply the test without the text.
"""

import math
import string
from collections.abc import Iterable
from statistics import correlation

from montok_manifests.manifest import Score

MIN_CORRELATION = 0.5
"""Of the logarithms of the lengths. Translations have about 0.9, and unrelated texts about 0."""
MIN_DOCUMENTS = 8
"""With fewer documents a correlation says nothing, so only their number is compared."""

_MAX_PROFILE = 200
_DIGITS = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"  # As in Base64.


class LengthProfile:
    """The lengths of up to 200 evenly spaced documents, as one character each."""

    def __init__(self, sizes: Iterable[int] = ()) -> None:
        self.documents, self.lengths, self._stride = 0, "", 1
        self.add(sizes)

    def add(self, sizes: Iterable[int]) -> None:
        """Take the sizes in bytes of the text's next documents."""
        sizes = list(sizes)
        while math.ceil((self.documents + len(sizes)) / self._stride) > _MAX_PROFILE:
            self.lengths, self._stride = self.lengths[::2], self._stride * 2
        for size in sizes[-self.documents % self._stride :: self._stride]:
            self.lengths += _DIGITS[min(round(3 * math.log2(max(size, 1))), len(_DIGITS) - 1)]
        self.documents += len(sizes)


def why_not_parallel(one: LengthProfile | Score, other: LengthProfile | Score) -> str | None:
    """Why two texts are not parallel, as a clause for a message, or None if they are."""
    if one.documents != other.documents:
        return f"they have {one.documents:,} and {other.documents:,} documents"
    if min(len(one.lengths), len(other.lengths)) < MIN_DOCUMENTS or one.lengths == other.lengths:
        return None
    ours, theirs = ([_DIGITS.find(digit) for digit in text.lengths] for text in (one, other))
    comparable = len(ours) == len(theirs) and len(set(ours)) > 1 and len(set(theirs)) > 1
    found = correlation(ours, theirs) if comparable else 0
    if found >= MIN_CORRELATION:
        return None
    return (
        f"the lengths of their documents have a correlation of {found:.2f}, "
        f"and translations have at least {MIN_CORRELATION}"
    )


def are_parallel(*texts: LengthProfile | Score) -> bool:
    """Whether every text is parallel to the first one."""
    return not any(why_not_parallel(texts[0], other) for other in texts[1:])
