"""SuperBPE (Liu et al. 2025): BPE within words up to a transition, and across words from there."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from montok.bpe import BYTE_ALPHABET, cut
from montok.learning.encoding import encoder_of
from montok.learning.merging import learn_merges
from montok.learning.phrases import encode_phrases
from montok.learning.unmerging import merge_rows, size_curve, undo_merges
from montok.learning.word_limits import continued, word_limits
from montok.pipeline import MAX_WORDS, Pipeline
from montok.progress import Progress, silent

_BYTES_PER_TOKEN = 40
"""A generous figure for what the merge engine needs for each token of the text."""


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
        return self._pipeline.lifted().tokenizer_json(model)
