"""Byte-level Unigram: many sizes from one pruning run."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from montok.formats.byte_level import bytes_of, token_of
from montok.formats.tokenizer_json import TokenizerFile, unigram_model
from montok.learning.trainers.bpe import shared_bpe
from montok.learning.trainers.shared import Needs, Results, SharedText, Trained, too_little_text
from montok.learning.unigram.prune import (
    BYTES,
    FIRST_MERGES,
    Checkpoint,
    learn_unigrams,
    seeds_for,
)
from montok.pipeline import Pipeline
from montok.runtime.workers import available_cores
from montok_manifests.names import Name


def needs(largest: Name, first_entries: int) -> Needs:
    """The pieces to prune from are the tokens of a BPE."""
    return Needs(bpe_size=first_entries + FIRST_MERGES)


def train(text: SharedText, names: Sequence[Name], options: object) -> Results:
    """Largest first. The order of the pre-tokens changes no file."""
    pipeline, resources = text.pipeline, text.resources
    special, threads = len(pipeline.reserved_tokens), resources.threads or available_cores()
    # A piece that holds a special token is never met, as those are cut out of the text first.
    reserved = [token.encode() for token in pipeline.reserved_tokens]
    by_pieces = {name.vocab - special: name for name in names}
    wanted = sorted(by_pieces, reverse=True)
    possible = [pieces for pieces in wanted if pieces >= BYTES]
    seeds = list(seeds_for(possible, partial(_bpe_tokens, text), reserved))
    limits = [BYTES - 1, *(seed.capacity for seed in seeds)]

    for pieces in possible:
        if pieces > limits[-1]:
            yield by_pieces[pieces], too_little_text(special + limits[-1], text.min_frequency)
    for seed, below in reversed(list(zip(seeds, limits, strict=False))):
        served = [pieces for pieces in wanted if below < pieces <= seed.capacity]
        run = learn_unigrams(text.pretokens, seed.pieces, served, threads, resources.progress)
        for checkpoint in run:
            vocab = _vocab(pipeline.reserved_tokens, seed.pieces, checkpoint)
            yield by_pieces[len(checkpoint.pieces)], Trained(_file(pipeline, vocab))
    for pieces in wanted[len(possible) :]:
        yield by_pieces[pieces], f"the bytes and special tokens need {special + BYTES:,} entries"


def _bpe_tokens(text: SharedText, merges: int) -> list[bytes]:
    first = text.first_entries
    vocab = shared_bpe(text, first + merges).vocab
    return list(map(bytes_of, islice(vocab, first, first + merges)))


def _file(pipeline: Pipeline, vocab: list[tuple[str, float]]) -> TokenizerFile:
    # In JavaScript, the `gpt2` split that ByteLevel has built in takes other text for whitespace.
    written_out = replace(pipeline, pretokenizer=pipeline.pattern, split_digits=False)
    return TokenizerFile(written_out.tokenizer_json(unigram_model(vocab)))


def _vocab(
    special_tokens: Sequence[str], seed: Sequence[bytes], checkpoint: Checkpoint
) -> list[tuple[str, float]]:
    """The special tokens, the bytes in order, and then the other pieces from the most probable."""
    pieces, scores = checkpoint
    order = np.r_[:BYTES, BYTES + np.argsort(-scores[BYTES:], kind="stable")]
    # Below its own bytes, so that a special token is never what plain text is encoded as.
    lowest = float(scores.min()) - 1
    vocab = [(token, lowest * len(token)) for token in special_tokens]
    for piece, score in zip(pieces[order].tolist(), scores[order].tolist(), strict=True):
        vocab.append((token_of(seed[piece]), score))
    return vocab
