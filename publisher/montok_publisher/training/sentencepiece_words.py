"""Documents to distinct words with counts: all that sentencepiece needs, in a form it survives."""

import logging
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence

from tokenizers import normalizers

from montok.matching import any_of
from montok.progress import Progress, silent
from montok.sentencepiece import SPACE
from montok_publisher.sentencepiece_options import Thinning

_log = logging.getLogger(__name__)

MAX_WORD_LENGTH = 1024
"""A longer word is learned from in parts. At 65,536 characters BPE would abort the process."""

_SLICE_BYTES = 1 << 20  # A list of words takes ten times the memory of its text.
_DOCUMENTS_PER_REPORT = 10_000
# The trainer's own markers. It would drop a whole line for holding U+2585.
_MARKERS = "[\x00\x1f\u2585]"


def count_words(
    documents: Sequence[bytes],
    special_tokens: Sequence[str],
    normalize: str,
    split_digits: bool,
    progress: Progress = silent,
) -> Counter[bytes]:
    """Normalised words, each with the space before it as U+2581. No piece crosses their ends."""
    raw: Counter[bytes] = Counter()
    space = SPACE.encode()
    for done, document in enumerate(documents):
        if done % _DOCUMENTS_PER_REPORT == 0:
            progress("Counting words", done, len(documents))
        for text in _slices(document):
            raw.update(text.replace(space, b" ").replace(b" ", b" " + space).split(b" "))

    # Nothing composes with a space, so the rest can be done once for each distinct word.
    gaps = re.compile(f"{any_of(special_tokens)}|{_MARKERS}")
    # sentencepiece's own split_digits knows only ASCII and full-width digits.
    parts = re.compile((r"\d|\D" if split_digits else "(?s).") + f"{{1,{MAX_WORD_LENGTH}}}")
    nfc = normalizers.NFC()
    words: Counter[bytes] = Counter()
    while raw:
        word, count = raw.popitem()
        for stretch in gaps.split(word.decode()):
            if normalize == "nfc" and not unicodedata.is_normalized("NFC", stretch):
                stretch = nfc.normalize_str(stretch)
            for part in parts.findall(stretch):
                words[part.encode()] += count
    return words


def thinned(words: Counter[bytes], limits: Thinning) -> Counter[bytes]:
    """One occurrence in n of every word, for the smallest n that fits.

    A word's checksum decides whether its count rounds up, so a word seen once stays with a chance
    of 1 in n, whatever the order of the corpus.
    """
    sample, n = words, 1
    while not fits(sample, limits):
        n += 1
        counts = ((word, (count + zlib.crc32(word) % n) // n) for word, count in words.items())
        sample = Counter({word: count for word, count in counts if count})
    if n > 1:
        _log.warning("To fit in memory, sentencepiece gets 1 in %d occurrences of each word.", n)
    return sample


def fits(words: Counter[bytes], limits: Thinning) -> bool:
    """Each occurrence counts as a line of its own."""
    if sum(len(word.decode()) for word in words) > limits.max_distinct_characters:
        return False
    most = limits.max_occurrence_bytes
    return most is None or sum((len(word) + 1) * count for word, count in words.items()) <= most


def _slices(document: bytes) -> Iterator[bytes]:
    start = 0
    while (end := document.find(b" ", start + _SLICE_BYTES)) != -1:
        yield document[start:end]
        start = end
    yield document[start:]
