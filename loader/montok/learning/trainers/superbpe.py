"""SuperBPE (Liu et al. 2025): BPE within words up to a transition, and across words from there."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from montok.formats.byte_level import BYTE_ALPHABET
from montok.formats.tokenizer_json import cut
from montok.learning.counts.pretokens import joined, normalizer_of
from montok.learning.counts.scanner import cut_phrases, rules_of
from montok.learning.counts.tally import Tally
from montok.learning.encoder import (
    Encoder,
    encode,
    encoder_of,
    merge_rows,
    size_curve,
    substitute,
    undo_merges,
)
from montok.learning.merge_arrays import Limits
from montok.learning.merging import learn_merges
from montok.learning.sequences import Sequences, bounds_of, concatenate
from montok.pipeline import MAX_WORDS, Pipeline
from montok.runtime.progress import Progress, silent
from montok.runtime.workers import available_cores
from montok.text.characters import any_of

_BYTES_PER_TOKEN = 40
"""A generous figure for what the merge engine needs for each token of the text."""

_LETTER, _COLON, _BLANK, _OTHER_SPACE = range(4)
_KINDS = {
    ":": _COLON,
    **{BYTE_ALPHABET[byte]: _OTHER_SPACE for byte in b"\t\n\v\f\r"},
    BYTE_ALPHABET[ord(" ")]: _BLANK,
}
_SPACES = {ord(symbol): " " for symbol, kind in _KINDS.items() if kind != _COLON}
_COLON_AND_BLANK = ":" + BYTE_ALPHABET[ord(" ")]


class StageTwo:
    """Continues a BPE from any of its sizes. The text is encoded once, for all of them."""

    def __init__(
        self,
        stage_one: dict[str, Any],
        batches: Sequence[Sequence[bytes]],
        pipeline: Pipeline,
        min_frequency: int = 2,
        threads: int | None = None,
    ) -> None:
        self._stage_one, self._pipeline, self._min_frequency = stage_one, pipeline, min_frequency
        vocab, self._merges = stage_one["model"]["vocab"], merge_rows(stage_one["model"])
        byte_ids = np.array([vocab[character] for character in BYTE_ALPHABET], np.int32)
        encoder = encoder_of(byte_ids, self._merges)
        self._phrases = encode_phrases(batches, pipeline, encoder, threads)
        self._tokens = size_curve(self._phrases.items, self._merges, len(vocab))
        self._limits = word_limits(list(vocab), MAX_WORDS)

    def memory(self, point: int) -> int:
        """About how many bytes `train` takes from that transition point."""
        return _BYTES_PER_TOKEN * max(1, int(self._tokens[point]))

    def train(self, point: int, vocab_size: int, progress: Progress = silent) -> dict[str, Any]:
        """A `tokenizer.json` of `vocab_size` entries, or of as many as the text can fill."""
        model = cut(self._stage_one, point)["model"]
        tokens = list(model["vocab"])
        learned = learn_merges(
            undo_merges(self._phrases, self._merges, point, self._tokens[point]),
            range(point, vocab_size),
            self._min_frequency,
            progress,
            continued(self._limits, point, vocab_size),
        )
        # No new token can spell an old one: those bytes would have been encoded as that one.
        for left, right, new in learned.tolist():
            model["merges"].append((tokens[left], tokens[right]))
            tokens.append(tokens[left] + tokens[right])
            model["vocab"][tokens[new]] = new
        return self._pipeline.for_superwords().tokenizer_json(model)


def encode_phrases(
    batches: Sequence[Sequence[bytes]],
    pipeline: Pipeline,
    encoder: Encoder,
    threads: int | None = None,
) -> Sequences:
    """Every phrase of the documents in `batches`, in no fixed order, each with the weight 1."""
    threads = threads or available_cores()
    rules, normalize = rules_of(pipeline.superword_split), normalizer_of(pipeline)
    joins_blank = _bytes_that_join_a_blank(encoder)
    split = partial(_split_at, re.compile(any_of(pipeline.special_tokens).encode()))

    def encode_share(first: int) -> Sequences:
        tally, phrases = Tally(), []
        for batch in batches[first::threads]:
            documents = normalize(split(batch))
            text = joined(documents)
            words, ends = np.empty((2, len(text)), np.int64)
            found, whole = cut_phrases(text, bounds_of(documents), rules, joins_blank, words, ends)
            numbers = np.empty(found, np.int32)
            tally.add(Sequences(text, words[: found + 1], np.ones(found, np.int64)), numbers)
            phrases.append(Sequences(numbers, ends[: whole + 1].copy(), np.ones(whole, np.int64)))
        return substitute(concatenate(phrases), encode(tally.counts(), encoder))

    with ThreadPoolExecutor(threads) as pool:
        return concatenate(list(pool.map(encode_share, range(min(threads, len(batches))))))


def _bytes_that_join_a_blank(encoder: Encoder) -> NDArray[np.bool_]:
    """Merges know bytes, not characters: one from a no-break space also fits the end of `à`."""
    ends = {id: (byte, byte) for byte, id in enumerate(encoder.byte_ids.tolist())}
    joins = np.zeros(256, np.bool_)
    for left, right, new in encoder.merges.tolist():
        ends[new] = ends[left][0], ends[right][1]
        if ends[right][0] == ord(" "):
            joins[ends[left][1]] = True
    return joins


def _split_at(special: re.Pattern[bytes], documents: Sequence[bytes]) -> Sequence[bytes]:
    """A tokenizer takes its special tokens out first, so no merge ever sees one."""
    return [part for text in documents for part in special.split(text)]


def word_limits(tokens: Sequence[str], max_words: int) -> Limits:
    """Refuse a token of more than `max_words`, and one that holds a colon and then a space.

    The latter would end a prompt such as "Answer:" in the middle of a token.
    """
    too_many = 2 * max_words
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
    return Limits(np.array(shapes, np.int32), joins, max_words)


def continued(limits: Limits, kept: int, vocab_size: int) -> Limits:
    """A copy with the first `kept` tokens, and room for those that the engine adds."""
    return limits._replace(shapes=np.pad(limits.shapes[:kept], ((0, vocab_size - kept), (0, 0))))
