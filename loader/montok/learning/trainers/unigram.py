"""Byte-level Unigram: many sizes from one pruning run."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from montok.formats.byte_level import bytes_of, token_of
from montok.learning.sequences import Sequences
from montok.learning.trainers.bpe import train_bpe
from montok.learning.unigram.byte_split import byte_level_pattern
from montok.learning.unigram.prune import BYTES, Checkpoint, learn_unigrams, seeds_for
from montok.pipeline import Pipeline
from montok.runtime.progress import Progress, silent
from montok.runtime.workers import available_cores
from montok.text.splits import SPLITS

BpeOf = Callable[[int], dict[str, Any]]
"""Gives the corpus's BPE, of at least so many entries if the corpus fills them."""


def train_unigram(
    pretokens: Sequences,
    pipeline: Pipeline,
    sizes: Sequence[int],
    min_frequency: int = 2,
    threads: int | None = None,
    progress: Progress = silent,
    bpe_of: BpeOf | None = None,
) -> Iterator[tuple[int, dict[str, Any] | str]]:
    """Each size once, largest first, with its `tokenizer.json` or the reason why there is none.

    A file depends on neither the other sizes, nor the threads, nor the order of `pretokens`.
    """
    special, threads = len(pipeline.special_tokens), threads or available_cores()
    # A piece that holds a special token is never met, as those are cut out of the text first.
    reserved = [token.encode() for token in pipeline.special_tokens]
    wanted = sorted({size - special for size in sizes}, reverse=True)
    possible = [pieces for pieces in wanted if pieces >= BYTES]
    bpe_of = bpe_of or (lambda size: train_bpe(pretokens, pipeline, size, min_frequency, progress))
    seeds = list(seeds_for(possible, partial(_learned, bpe_of, special), reserved))
    limits = [BYTES - 1, *(seed.capacity for seed in seeds)]

    for pieces in wanted:
        if pieces > limits[-1]:
            filled = f"{special + limits[-1]:,} entries at minimum frequency {min_frequency}"
            yield special + pieces, f"the corpus fills only {filled}"
    for seed, below in reversed(list(zip(seeds, limits, strict=False))):
        served = [pieces for pieces in wanted if below < pieces <= seed.capacity]
        for checkpoint in learn_unigrams(pretokens, seed.pieces, served, threads, progress):
            model = _unigram_model(pipeline.special_tokens, seed.pieces, checkpoint)
            yield len(model["vocab"]), _tokenizer_json(pipeline, model)
    for pieces in wanted:
        if pieces < BYTES:
            yield special + pieces, f"the bytes and special tokens need {special + BYTES:,} entries"


def _learned(bpe_of: BpeOf, special: int, merges: int) -> list[bytes]:
    first = special + BYTES
    vocab = bpe_of(first + merges)["model"]["vocab"]
    return list(map(bytes_of, islice(vocab, first, first + merges)))


def _tokenizer_json(pipeline: Pipeline, model: dict[str, Any]) -> dict[str, Any]:
    """The pipeline's file, spelling bytes before the split so that tokenizers 1.0 accepts it.

    A custom expression cannot be rewritten to suit, so its files need an earlier version.
    """
    document = pipeline.tokenizer_json(model)
    if pipeline.pretokenizer not in SPLITS:
        return document
    normalizers = [*filter(None, [document["normalizer"]]), {"type": "ByteLevel"}]
    return document | {
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {
            "type": "Split",
            "pattern": {"Regex": byte_level_pattern(SPLITS[pipeline.pretokenizer])},
            "behavior": "Isolated",
            "invert": False,
        },
    }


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
        vocab.append([token_of(seed[piece]), score])
    return {"type": "Unigram", "unk_id": None, "vocab": vocab, "byte_fallback": False}
