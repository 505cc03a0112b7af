"""SuperBPE (Liu et al. 2025): BPE within words up to a transition, and then across words."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache
from threading import Lock
from typing import NamedTuple

import numpy as np

from montok.formats.byte_level import BYTE_ALPHABET
from montok.formats.tokenizer_json import TokenizerFile, bpe_model
from montok.learning.encoder import encoder_of_file, size_curve, undo_merges
from montok.learning.merge_kernels import Limits
from montok.learning.merging import learn_merges
from montok.learning.sequences import Int64s, Sequences
from montok.runtime.progress import Progress, silent
from montok.runtime.workers import side_by_side
from montok.text.pipeline import MAX_WORDS
from montok_manifests.names import Name, transition_point
from montok_publisher.trainers import memory
from montok_publisher.trainers.bpe import cut_to, shared_bpe
from montok_publisher.trainers.optimal_size import ChosenSize, SizeSearch, smallest_size
from montok_publisher.trainers.phrases import encode_phrases
from montok_publisher.trainers.shared import Needs, Results, SharedText, Trained, too_little_text

_log = logging.getLogger(__name__)

_ESTIMATE_BYTES = 4 * 10**6

_LETTER, _COLON, _BLANK, _OTHER_SPACE = range(4)
_KINDS = {
    ":": _COLON,
    **{BYTE_ALPHABET[byte]: _OTHER_SPACE for byte in b"\t\n\v\f\r"},
    BYTE_ALPHABET[ord(" ")]: _BLANK,
}
_SPACES = {ord(symbol): " " for symbol, kind in _KINDS.items() if kind != _COLON}
_COLON_AND_BLANK = ":" + BYTE_ALPHABET[ord(" ")]


def needs(largest: Name, first_entries: int) -> Needs:
    return Needs(documents=True, bpe_size=_transition_point(largest), sample_will_do=True)


def train(text: SharedText, names: Sequence[Name], options: object) -> Results:
    """Sizes with the same transition point share one run, and are cut from the largest of them."""
    by_point: dict[int, list[Name]] = defaultdict(list)
    entries = len(shared_bpe(text).vocab)
    for name in names:
        point = _transition_point(name)
        if point < text.first_entries:
            yield name, f"its transition lies within the first {text.first_entries} entries"
        elif point > entries:
            short = too_little_text(entries, text.min_frequency)
            yield name, short._replace(reason=f"before the transition, {short.reason}")
        else:
            by_point[point].append(name)
    if not by_point:
        return
    stage_two = text.once(StageTwo)
    progress = silent if len(by_point) > 1 else text.resources.progress

    def train_largest(point: int) -> TokenizerFile:
        return stage_two.train(point, max(name.vocab for name in by_point[point]), progress)

    files = side_by_side(train_largest, by_point, stage_two.workers(min(by_point)))
    for (point, nested), file in zip(by_point.items(), files, strict=True):
        sampled = stage_two.sampled(point)
        if sampled:
            _log.warning(
                "The text does not fit in memory, so the merges across words after entry %s are "
                "learned from an evenly spread %.3g%% of it. More --memory gives a larger sample.",
                f"{point:,}",
                100 * sampled,
            )
        for name in nested:
            result = cut_to(name.vocab, file, text.min_frequency, from_bpe=point)
            yield name, result._replace(sampled=sampled) if isinstance(result, Trained) else result


def find_sizes(text: SharedText, search: SizeSearch) -> Iterator[ChosenSize]:
    """The transition point moves with the size, so every size in the search must be trained."""
    stage_two, transition = text.once(StageTwo), search.family.transition or 0

    @cache
    def trial(vocab: int) -> ChosenSize:
        file = stage_two.train(transition_point(vocab, transition), vocab)
        return ChosenSize(len(file.vocab), len(search.encode(file)))

    ratio = Decimal(repr(transition))
    smallest = math.ceil(text.first_entries / ratio)
    beyond_stage_one = math.ceil((len(shared_bpe(text).vocab) + 1) / ratio)
    largest = min(search.max_vocab, beyond_stage_one - 1)
    while smallest <= trial(largest).vocab < largest:
        largest = trial(largest).vocab

    def choose(target: int) -> ChosenSize:
        if trial(largest).tokens > target or trial(largest).vocab < largest:
            return trial(largest)
        vocab = smallest_size(lambda size: trial(size).tokens, smallest, largest, target)
        return ChosenSize(vocab, trial(vocab).tokens, reached=True)

    yield from side_by_side(choose, search.targets, stage_two.workers(text.first_entries))


def _transition_point(name: Name) -> int:
    return transition_point(name.vocab, name.transition or 0)


class _Encoded(NamedTuple):
    """Text, encoded with the whole shared BPE."""

    phrases: Sequences
    origins: Int64s | None
    tokens: Int64s
    """The number of tokens that the text takes at each vocabulary size."""


class StageTwo:
    """Continues the shared BPE across words, from any of its sizes.

    The text is encoded once for all the transitions at which it fits in memory. At an earlier
    transition it has more tokens, and each such transition encodes a sample of its own.
    """

    def __init__(self, text: SharedText) -> None:
        # `text` keeps this object, so a reference to `text` would delay freeing them both.
        self._documents, self._sizes, self._resources = text.documents, text.sizes, text.resources
        self._min_frequency, bpe = text.min_frequency, shared_bpe(text)
        self._pipeline, self._by_document = text.pipeline, text.origins is not None
        text.resources.progress("Encoding")
        model = bpe_model(bpe.vocab, bpe.merges)
        self._stage_one = TokenizerFile(text.pipeline.for_superwords().tokenizer_json(model))
        self._encoder = encoder_of_file(bpe)
        self._token_bytes = (
            dict(enumerate(map(bpe.bytes_of, bpe.vocab))) if text.whole_characters else None
        )
        self._limits = _word_limits(list(bpe.vocab))
        self._latest: dict[float, _Encoded] = {}
        self._lock = Lock()
        # All the text may be too much to encode, so its tokens are estimated from a small sample.
        share = min(1, _ESTIMATE_BYTES / text.documents.size)
        scale = text.documents.size / text.documents.sample(share)[1]
        self._expected_tokens = self._encoded(share).tokens * scale

    def workers(self, lowest_point: int) -> int:
        tokens = int(self._expected_tokens[lowest_point])
        return memory.second_stages_at_once(self._sizes, tokens, self._resources)

    def sampled(self, point: int) -> float | None:
        """The share of the corpus that is trained on after `point`, or None if all of it is."""
        documents = self._documents
        share = documents.share * documents.sample(self._share(point))[1] / documents.size
        return float(f"{share:.3g}") if share < 1 else None

    def _share(self, point: int) -> float:
        """The share of the kept text whose tokens at `point` fit in memory."""
        tokens = int(self._expected_tokens[point])
        return memory.share_that_fits(self._sizes, tokens, self._resources)

    def _encoded(self, share: float) -> _Encoded:
        """Encode a share of the kept text. Only the latest result is kept."""
        with self._lock:
            if share not in self._latest:
                self._latest.clear()
                batches, threads = self._documents.sample(share)[0], self._resources.cores
                phrases, origins = encode_phrases(
                    batches, self._pipeline, self._encoder, threads, self._by_document
                )
                tokens = size_curve(phrases.items, self._encoder.merges, len(self._stage_one.vocab))
                self._latest[share] = _Encoded(phrases, origins, tokens)
            return self._latest[share]

    def train(self, point: int, vocab_size: int, progress: Progress = silent) -> TokenizerFile:
        """Continue from the first `point` entries to `vocab_size`, or until the pairs run out."""
        phrases, origins, tokens = self._encoded(self._share(point))
        shapes = np.pad(self._limits.shapes[:point], ((0, vocab_size - point), (0, 0)))
        learned = learn_merges(
            undo_merges(phrases, self._encoder.merges, point, int(tokens[point])),
            range(point, vocab_size),
            self._min_frequency,
            progress,
            self._limits._replace(shapes=shapes),
            whole_characters=self._token_bytes,
            origins=origins,
        )
        start = self._stage_one.cut(point)
        vocab, merges = list(start.vocab), []
        # A new token never equals an old one, since its bytes would have encoded to the old one.
        for left, right, _ in learned.tolist():
            merges.append((vocab[left], vocab[right]))
            vocab.append(vocab[left] + vocab[right])
        return start.with_tokens(vocab[point:], merges)


def _word_limits(tokens: Sequence[str]) -> Limits:
    """Forbid tokens of more than `MAX_WORDS` words, and tokens with a colon before a space.

    With a colon before a space, a prompt such as "Answer:" would end in the middle of a token.
    """
    too_many = 2 * MAX_WORDS
    joins = np.zeros((4, 4), np.int32)
    joins[np.ix_((_LETTER, _COLON), (_LETTER, _COLON))] = -1  # Two halves of one word.
    joins[_COLON, _BLANK] = too_many
    shapes = [
        (
            len(token.translate(_SPACES).split()) + too_many * (_COLON_AND_BLANK in token),
            _KINDS.get(token[0], _LETTER),
            _KINDS.get(token[-1], _LETTER),
        )
        for token in tokens
    ]
    return Limits(np.array(shapes, np.int32), joins, MAX_WORDS)
