"""Byte-level Unigram. One pruning run gives every size."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from montok.formats.byte_level import bytes_of, is_whole, token_of
from montok.formats.tokenizer_json import TokenizerFile, unigram_model
from montok.learning.counts.pretokens import Counted
from montok.learning.counts.repeats import without_repeats
from montok.learning.sequences import Sequences
from montok.learning.unigram.prune import BYTES, MAX_PIECE_BYTES, Checkpoint, learn_unigrams
from montok.text.pipeline import Pipeline
from montok_manifests.names import Name
from montok_publisher.trainers.bpe import shared_bpe, train_bpe
from montok_publisher.trainers.shared import Needs, Results, SharedText, Trained, too_little_text

FIRST_MERGES = 2**18
"""The merges of the first seed. It is a constant, so that no file depends on the other sizes."""
_MOST_KEPT = 2 / 3
"""The share of a seed that a size may keep, so that pruning has a choice."""

_Run = tuple[Sequences, list[bytes], list[int]]
"""The pre-tokens to train on, a seed, and the sizes to prune that seed to."""


def needs(largest: Name, first_entries: int) -> Needs:
    """The seed, from which pieces are pruned, consists of the tokens of a large BPE."""
    return Needs(bpe_size=first_entries + FIRST_MERGES)


def train(text: SharedText, names: Sequence[Name], options: object) -> Results:
    """Yield the sizes from the largest down. No file depends on the order of the pre-tokens."""
    special, resources = len(text.pipeline.reserved_tokens), text.resources
    by_pieces = {name.vocab - special: name for name in names}
    wanted = sorted((pieces for pieces in by_pieces if pieces >= BYTES), reverse=True)
    runs, capacity = _plan(text, wanted)
    for pieces in wanted:
        if pieces > capacity:
            yield by_pieces[pieces], too_little_text(special + capacity, text.min_frequency)
    for pretokens, seed, sizes in reversed(runs):
        run = learn_unigrams(pretokens, seed, sizes, resources.cores, resources.progress)
        for checkpoint in run:
            yield by_pieces[len(checkpoint.pieces)], Trained(_file(text.pipeline, seed, checkpoint))
    for pieces in sorted((pieces for pieces in by_pieces if pieces < BYTES), reverse=True):
        yield by_pieces[pieces], f"the bytes and special tokens need {special + BYTES:,} entries"


def _plan(text: SharedText, sizes: list[int]) -> tuple[list[_Run], int]:
    """Give each size the first seed with the capacity for it. Also return the largest capacity.

    Seeds grow until all the sizes are served, or until the corpus has no more merges.
    """
    runs, capacity = [], 0
    # A corpus of several copies trains as one copy. Sizes that one copy cannot fill use all copies.
    once = without_repeats(text.pretokens.weights)
    discounted = [] if once is None else [text.pretokens._replace(weights=once)]
    for pretokens in (*discounted, text.pretokens):
        merges, is_complete = FIRST_MERGES, False
        while sizes and not is_complete:
            if min(sizes) <= (BYTES + merges) * _MOST_KEPT:  # Or the seed could serve no size.
                seed, is_complete = _seed(text, pretokens, merges)
                capacity = max(capacity, len(seed) if is_complete else int(len(seed) * _MOST_KEPT))
                if served := [size for size in sizes if size <= capacity]:
                    runs.append((pretokens, seed, served))
                sizes = [size for size in sizes if size > capacity]
            merges *= 4
    return runs, capacity


def _seed(text: SharedText, pretokens: Sequences, merges: int) -> tuple[list[bytes], bool]:
    """Return the pieces of up to `merges` BPE merges, and whether the corpus has no more merges.

    The 256 bytes come first, then the rest by length, and within a length in the order of merging.
    """
    size = text.first_entries + merges
    if pretokens is text.pretokens and size <= text.bpe_size:
        bpe = shared_bpe(text)
    else:
        counted = Counted(pretokens, text.origins)
        bpe = train_bpe(text, counted, size, text.min_frequency, text.resources.progress)
    tokens = map(bytes_of, islice(bpe.vocab, text.first_entries, size))
    pieces = [token for token in tokens if len(token) <= MAX_PIECE_BYTES]
    if text.whole_characters:
        pieces = list(filter(is_whole, pieces))
    # Special tokens are cut out of the text first, so a piece that contains one would be unused.
    for reserved in map(str.encode, text.pipeline.reserved_tokens):
        pieces = [piece for piece in pieces if reserved not in piece]
    return [bytes([byte]) for byte in range(BYTES)] + sorted(pieces, key=len), len(bpe.vocab) < size


def _file(pipeline: Pipeline, seed: Sequence[bytes], checkpoint: Checkpoint) -> TokenizerFile:
    """List the special tokens, the bytes, and then the other pieces by falling probability."""
    pieces, scores = checkpoint
    order = np.r_[:BYTES, BYTES + np.argsort(-scores[BYTES:], kind="stable")]
    # A special token scores below its own bytes, so plain text never encodes to a special token.
    lowest = float(scores.min()) - 1
    vocab = [(token, lowest * len(token)) for token in pipeline.reserved_tokens]
    for piece, score in zip(pieces[order].tolist(), scores[order].tolist(), strict=True):
        vocab.append((token_of(seed[piece]), score))
    # The split is written out, since JavaScript's built-in `gpt2` split has other whitespace.
    written_out = replace(pipeline, pretokenizer=pipeline.pattern, split_digits=False)
    return TokenizerFile(written_out.tokenizer_json(unigram_model(vocab)))
