"""`spbpe` and `spunigram`: sentencepiece learns the pieces, and montok writes both files."""

import io
import logging
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import sentencepiece
from tokenizers import normalizers

from montok.formats.sentencepiece import (
    Learned,
    SentencePieceFile,
    merges_of,
    model_file,
    reserve,
    rounded,
    tokenizer_json,
)
from montok.formats.sentencepiece_nfc import nfc_normalizer
from montok.formats.tokenizer_json import SPACE
from montok.learning.counts.pretokens import MAX_PRETOKEN_BYTES, count_chunks, parts_of
from montok.learning.counts.repeats import without_repeats
from montok.text.characters import any_of
from montok_manifests.errors import MontokError
from montok_manifests.names import Name
from montok_manifests.tokenizer_types import TYPES, SentencePieceOptions, Thinning
from montok_publisher.trainers.shared import Needs, Results, SharedText, Trained, too_little_text

_FATAL_ONLY = 3
_TAB_MARKER = "\x1f"  # A tab ends a word in the trainer's input. No word holds this.

_log = logging.getLogger(__name__)

MAX_WORD_LENGTH = 1024
"""Longer words are cut. A word of 65,536 characters makes sentencepiece abort the process."""

_SLICE_BYTES = 1 << 20  # A list of words takes ten times the memory of its text.
# Characters that sentencepiece uses as markers. It would drop a whole line that holds U+2585.
_MARKERS = "[\x00\x1f\u2585]"


def needs(largest: Name, first_entries: int) -> Needs:
    return Needs(pretokens=False, documents=True)


def train(text: SharedText, names: Sequence[Name], options: SentencePieceOptions) -> Results:
    """Yield the sizes from the smallest up, each with its `tokenizer.json` and its `.model`.

    sentencepiece runs on one thread. Its Unigram pieces would otherwise depend on the number of
    threads, and its BPE merge loop is serial anyway.
    """
    sentencepiece.set_min_log_level(_FATAL_ONLY)
    row, normalize = TYPES[names[0].type], text.pipeline.normalize
    coverage, progress = options.coverage, text.resources.progress
    reserved = reserve(text.pipeline, options.byte_fallback)
    words = count_words(_weighted(text), reserved.tokens, normalize, text.pipeline.split_digits)
    words = thinned(_as_one_copy(words) if row.model == "Unigram" else words, row.thinning)
    words[SPACE.encode()] += 1  # Even a corpus without spaces must give them a piece.
    normalizer = nfc_normalizer() if normalize == "nfc" else b""

    fixed, ordered = len(reserved.pieces), sorted(set(names), key=Name.sort_key)
    # The characters that get a piece, the most frequent first.
    alphabet = list(_run_trainer(words, "char", 0x110000, coverage))
    smallest = fixed + len(alphabet)
    merges = None
    for done, name in enumerate(ordered):
        progress("Training", done, len(ordered))
        if name.vocab < smallest:
            yield name, f"the corpus needs at least {smallest:,} entries at coverage {coverage}"
            continue
        if row.model == "Unigram":
            learned = _unigram(words, name.vocab - fixed, coverage, row.thinning)
        else:
            if merges is None:  # Sizes nest, so the largest serves them all.
                merges = _merges(words, ordered[-1].vocab - fixed, len(alphabet), coverage)
            learned = _bpe(merges[: name.vocab - smallest], alphabet)
        if (entries := fixed + len(learned.scores)) < name.vocab:
            yield name, too_little_text(entries)
        else:
            file = tokenizer_json(reserved, learned, text.pipeline)
            yield name, Trained(file, SentencePieceFile(model_file(reserved, learned, normalizer)))


def _as_one_copy(words: Counter[bytes]) -> Counter[bytes]:
    once = without_repeats(np.fromiter(words.values(), np.int64))
    return words if once is None else Counter(dict(zip(words, once.tolist(), strict=True)))


def _merges(
    words: Counter[bytes], pieces: int, characters: int, coverage: float
) -> list[tuple[str, str]]:
    asked = pieces
    while True:
        found = _run_trainer(words, "bpe", asked, coverage)
        merges = merges_of(found)
        # sentencepiece may learn pieces that no text can produce, so ask for replacements.
        if characters + len(merges) >= pieces or len(found) < asked:
            return merges
        asked *= 2


def _bpe(merges: list[tuple[str, str]], alphabet: list[str]) -> Learned:
    pieces = [*map("".join, merges), *alphabet]
    return Learned({piece: float(-rank) for rank, piece in enumerate(pieces)}, merges)


def _unigram(
    words: Counter[bytes], pieces: int, coverage: float, limits: Thinning | None
) -> Learned:
    found = _run_trainer(words, "unigram", pieces, coverage)
    if len(found) < pieces and fits(twice := words + words, limits):
        # sentencepiece considers only repeated strings. Doubling the counts admits the others.
        found = max(found, _run_trainer(twice, "unigram", pieces, coverage), key=len)
    return Learned({piece: rounded(score) for piece, score in found.items()})


def _branching(rows: Iterable[tuple[bytes, int]]) -> Iterator[tuple[bytes, int]]:
    """Given rows of (word, count), join one occurrence of each repeated word to the next word.

    sentencepiece's Unigram considers only strings that it finds before two different characters, so
    a word that always ended its row could never become a piece.
    """
    space = SPACE.encode()
    line = b""
    for word, count in rows:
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
    words: Counter[bytes], algorithm: str, pieces: int, coverage: float
) -> dict[str, float]:
    """Run sentencepiece, and return up to `pieces` pieces with their scores, in its order."""
    rows: Iterator[tuple[bytes, int]] = ((word, words[word]) for word in sorted(words))
    if algorithm == "unigram":
        rows = _branching(rows)
    marker, model = _TAB_MARKER.encode(), io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.Train(
            sentence_iterator=(b"%s\t%d" % (text.replace(b"\t", marker), n) for text, n in rows),
            input_format="tsv",
            model_writer=model,
            model_type=algorithm,
            vocab_size=pieces + 1,  # sentencepiece adds an unknown piece.
            hard_vocab_limit=False,
            bos_id=-1,
            eos_id=-1,
            character_coverage=coverage,
            required_chars=SPACE,
            max_sentence_length=16 * MAX_WORD_LENGTH,
            normalizer=sentencepiece.SentencePieceNormalizer(
                norm_map=[(_TAB_MARKER, "\t")],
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


class _Batch(NamedTuple):
    documents: Sequence[bytes]

    def place(self, index: int) -> str:
        return "A document"


def _weighted(text: SharedText) -> Iterator[tuple[bytes, int]]:
    """Yield parts of the text, each with how often it counts.

    A document that may have too long a chunk for `count_chunks` is counted by occurrences.
    """
    longest = MAX_PRETOKEN_BYTES if text.by_document else 0
    for done, batch in enumerate(text.documents):
        text.resources.progress("Counting words", done)
        yield from ((document, 1) for document in batch if len(document) > longest)
    if text.by_document:
        short = ([each for each in batch if len(each) <= longest] for batch in text.documents)
        chunks, _ = count_chunks(map(_Batch, filter(None, short)), threads=text.resources.threads)
        yield from chain.from_iterable(zip(*part, strict=True) for part in parts_of(chunks))


def count_words(
    texts: Iterable[tuple[bytes, int]],
    special_tokens: Sequence[str],
    normalize: str,
    split_digits: bool,
) -> Counter[bytes]:
    """Count normalised words, each with its leading space as U+2581. Pieces stay within words."""
    raw: Counter[bytes] = Counter()
    space = SPACE.encode()
    for whole, times in texts:
        for text in _slices(whole):
            spaced = text.replace(space, b" ").replace(b" ", b" " + space).split(b" ")
            raw.update(spaced if times == 1 else {w: n * times for w, n in Counter(spaced).items()})

    # NFC never joins anything to a space, so each distinct word is normalised only once.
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


def thinned(words: Counter[bytes], limits: Thinning | None) -> Counter[bytes]:
    """Keep one in n occurrences of every word, for the smallest n that fits the `limits`.

    A word's checksum decides whether its count rounds up. So a word that occurs once is kept with a
    chance of 1 in n, whatever the order of the corpus.
    """
    sample, n = words, 1
    while not fits(sample, limits):
        n += 1
        counts = ((word, (count + zlib.crc32(word) % n) // n) for word, count in words.items())
        sample = Counter({word: count for word, count in counts if count})
    if n > 1:
        _log.warning("The corpus is large, so sentencepiece trains on a sample of 1 word in %d.", n)
    return sample


def fits(words: Counter[bytes], limits: Thinning | None) -> bool:
    """Whether the words are within the `limits`. Each occurrence counts as one line of input."""
    if limits is None:
        return True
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
