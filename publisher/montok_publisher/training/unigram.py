"""Byte-level Unigram: many sizes from one pruning run."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from montok.bpe import BYTE_ALPHABET
from montok.learning.counting import available_cores
from montok.learning.pruning import Checkpoint, learn_unigrams
from montok.learning.sequences import Sequences
from montok.learning.unigram_seeds import BYTES, learn_seed
from montok.pipeline import Pipeline
from montok.progress import Progress, silent

SEED_MERGES = 2**18
"""The first seed, which serves sizes up to two thirds of its own. Each further one is 4x larger."""


def train_unigram(
    pretokens: Sequences,
    pipeline: Pipeline,
    sizes: Sequence[int],
    min_frequency: int = 2,
    threads: int | None = None,
    progress: Progress = silent,
) -> Iterator[tuple[int, dict[str, Any] | str]]:
    """Each size once, largest first, with its `tokenizer.json` or the reason why there is none.

    A file depends on neither the other sizes, nor the threads, nor the order of `pretokens`.
    """
    special = len(pipeline.special_tokens)
    reserved = [token.encode() for token in pipeline.special_tokens]
    wanted = sorted(set(sizes), reverse=True)
    left = [size for size in wanted if size >= special + BYTES]

    # The seed of a size is the first that leaves it room to choose, or else all there is.
    runs: list[tuple[list[bytes], list[int]]] = []
    while left:
        merges = SEED_MERGES * 4 ** len(runs)
        seed, complete = learn_seed(pretokens, merges, min_frequency, reserved, progress)
        limit = special + (len(seed) if complete else len(seed) * 2 // 3)
        runs.append((seed, [size for size in left if size <= limit]))
        left = [size for size in left if size > limit]
        if complete:
            reason = f"the corpus fills only {limit:,} entries at minimum frequency {min_frequency}"
            yield from ((size, reason) for size in left)
            break

    for seed, served in reversed(runs):
        pieces = [size - special for size in served]
        checkpoints = learn_unigrams(
            pretokens, seed, pieces, threads or available_cores(), progress
        )
        for size in served:
            model = _unigram_model(pipeline.special_tokens, seed, next(checkpoints))
            yield size, pipeline.tokenizer_json(model)

    reason = f"the bytes and the special tokens alone are {special + BYTES:,} entries"
    yield from ((size, reason) for size in wanted if size < special + BYTES)


def _unigram_model(
    special_tokens: Sequence[str], seed: Sequence[bytes], checkpoint: Checkpoint
) -> dict[str, Any]:
    """The special tokens, the bytes in order, and then the other pieces from the most probable."""
    pieces, scores = checkpoint
    order = np.r_[:BYTES, BYTES + np.argsort(-scores[BYTES:], kind="stable")]
    # Below its own bytes, so that a special token is never what plain text is encoded as.
    floor = float(scores.min()) - 1
    vocab = [[token, floor * len(token)] for token in special_tokens]
    for piece, score in zip(pieces[order].tolist(), scores[order].tolist(), strict=True):
        vocab.append([seed[piece].decode("latin-1").translate(BYTE_ALPHABET), score])
    return {"type": "Unigram", "unk_id": None, "vocab": vocab, "byte_fallback": False}
