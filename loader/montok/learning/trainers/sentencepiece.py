"""`spbpe` and `spunigram`: sentencepiece learns the pieces, and montok writes both files."""

import io
import logging
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import sentencepiece
from tokenizers import normalizers

from montok.formats.sentencepiece import (
    Learned,
    merges_of,
    model_file,
    reserve,
    rounded,
    tokenizer_json,
)
from montok.formats.sentencepiece_nfc import nfc_normalizer
from montok.formats.tokenizer_json import SPACE
from montok.pipeline import Pipeline
from montok.runtime.progress import Progress, silent
from montok.text.characters import any_of
from montok_manifests.errors import InputError, MontokError
from montok_manifests.tokenizer_types import (
    SENTENCEPIECE_TYPES,
    THINNING,
    SentencePieceOptions,
    Thinning,
)

_FATAL_ONLY = 3
_TAB_STAND_IN = "\x1f"  # A tab ends a word in the trainer's input. No word holds this marker.

_log = logging.getLogger(__name__)

MAX_WORD_LENGTH = 1024
"""A longer word is learned from in parts. At 65,536 characters BPE would abort the process."""

_SLICE_BYTES = 1 << 20  # A list of words takes ten times the memory of its text.
_DOCUMENTS_PER_REPORT = 10_000
# The trainer's own markers. It would drop a whole line for holding U+2585.
_MARKERS = "[\x00\x1f\u2585]"


def train_sentencepiece(
    documents: Sequence[bytes],
    type: str,
    sizes: Sequence[int],
    pipeline: Pipeline,
    options: SentencePieceOptions,
    progress: Progress = silent,
) -> Iterator[tuple[int, tuple[dict[str, Any], bytes] | str]]:
    """Each size, smallest first, with its `tokenizer.json` and `.model`, or why it has none.

    Training takes one thread: Unigram's sums, and so its pieces, depend on how the words
    are shared out, and BPE's merge loop is serial.
    """
    if type not in SENTENCEPIECE_TYPES:
        raise InputError(f"{type!r} is not a SentencePiece type. Choose spbpe or spunigram.")
    sentencepiece.set_min_log_level(_FATAL_ONLY)
    reserved = reserve(pipeline.special_tokens, options.byte_fallback)
    words = count_words(
        documents, reserved.special_tokens, pipeline.normalize, options.split_digits, progress
    )
    words = thinned(words, THINNING[type])
    words[SPACE.encode()] += 1  # Even a corpus without spaces must give them a piece.
    normalizer = nfc_normalizer() if pipeline.normalize == "nfc" else b""

    fixed, ordered = len(reserved.pieces), sorted(set(sizes))
    alphabet = _alphabet(words, options.coverage)
    smallest = fixed + len(alphabet)
    merges = None
    for done, size in enumerate(ordered):
        progress("Training", done, len(ordered))
        if size < smallest:
            yield (
                size,
                (f"the corpus needs at least {smallest:,} entries at coverage {options.coverage}"),
            )
            continue
        if type == "spunigram":
            learned = _unigram(words, size - fixed, options.coverage)
        else:
            if merges is None:  # Sizes nest, so the largest serves them all.
                merges = _merges(words, ordered[-1] - fixed, len(alphabet), options.coverage)
            learned = _bpe(merges[: size - smallest], alphabet)
        if (filled := fixed + len(learned.scores)) < size:
            yield size, f"the corpus fills only {filled:,} entries"
        else:
            document = tokenizer_json(reserved, learned, pipeline.normalize)
            yield size, (document, model_file(reserved, learned, normalizer))


def _alphabet(words: Counter[bytes], coverage: float) -> list[str]:
    """The characters that get a piece, the most frequent first."""
    return list(_run_trainer(_rows(words), "char", 0x110000, coverage))


def _merges(
    words: Counter[bytes], pieces: int, characters: int, coverage: float
) -> list[tuple[str, str]]:
    asked = pieces
    while True:
        found = _run_trainer(_rows(words), "bpe", asked, coverage)
        merges = merges_of(found)
        # The trainer may offer pieces that no text can produce. Others must take their place.
        if characters + len(merges) >= pieces or len(found) < asked:
            return merges
        asked *= 2


def _bpe(merges: list[tuple[str, str]], alphabet: list[str]) -> Learned:
    pieces = [*map("".join, merges), *alphabet]
    return Learned({piece: float(-rank) for rank, piece in enumerate(pieces)}, merges)


def _unigram(words: Counter[bytes], pieces: int, coverage: float) -> Learned:
    found = _run_trainer(_rows_that_branch(words), "unigram", pieces, coverage)
    if len(found) < pieces and fits(twice := words + words, THINNING["spunigram"]):
        # Only repeated strings are candidates. Counting all twice admits the rest, as BPE does.
        again = _run_trainer(_rows_that_branch(twice), "unigram", pieces, coverage)
        found = max(found, again, key=len)
    return Learned({piece: rounded(score) for piece, score in found.items()})


def _rows(words: Counter[bytes]) -> Iterator[tuple[bytes, int]]:
    return ((word, words[word]) for word in sorted(words))


def _rows_that_branch(words: Counter[bytes]) -> Iterator[tuple[bytes, int]]:
    """The same words, with one occurrence of each repeated word run on into the next.

    Unigram considers only strings that it finds before two different characters, so a word that
    always ended its row could not become a piece.
    """
    space = SPACE.encode()
    line = b""
    for word, count in _rows(words):
        if count == 1:
            yield word, 1
            continue
        yield word, count - 1
        if line and (len(line) > MAX_WORD_LENGTH or not word.startswith(space)):
            yield line + space, 1
            line = b""
        line += word
    yield line, 1


def _run_trainer(
    rows: Iterator[tuple[bytes, int]], algorithm: str, pieces: int, coverage: float
) -> dict[str, float]:
    """Up to `pieces` pieces with their scores, in the trainer's order."""
    stand_in = _TAB_STAND_IN.encode()
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.Train(
            sentence_iterator=(b"%s\t%d" % (text.replace(b"\t", stand_in), n) for text, n in rows),
            input_format="tsv",
            model_writer=model,
            model_type=algorithm,
            vocab_size=pieces + 1,  # It insists on an unknown piece.
            hard_vocab_limit=False,
            bos_id=-1,
            eos_id=-1,
            character_coverage=coverage,
            required_chars=SPACE,
            max_sentence_length=16 * MAX_WORD_LENGTH,
            normalizer=sentencepiece.SentencePieceNormalizer(
                norm_map=[(_TAB_STAND_IN, "\t")],
                add_dummy_prefix=False,
                escape_whitespaces=True,
                remove_extra_whitespaces=False,
            ),
            num_threads=1,
        )
        trained = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    except (RuntimeError, ValueError, OSError) as error:
        raise MontokError(
            f"sentencepiece could not train on this corpus: {error}. "
            "Try another --vocab or more text, or the bpe or unigram type."
        ) from None
    return {trained.IdToPiece(id): trained.GetScore(id) for id in range(1, trained.GetPieceSize())}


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
