"""Byte-level BPE, equal to what `tokenizers`' BpeTrainer learns."""

from typing import Any

import numpy as np

from montok.formats.byte_level import BYTE_ALPHABET
from montok.formats.tokenizer_json import bpe_model
from montok.learning.merging import learn_merges
from montok.learning.sequences import Sequences
from montok.pipeline import Pipeline
from montok.runtime.progress import Progress, silent


def train_bpe(
    pretokens: Sequences,
    pipeline: Pipeline,
    vocab_size: int,
    min_frequency: int = 2,
    progress: Progress = silent,
) -> dict[str, Any]:
    """A `tokenizer.json` of `vocab_size` entries, or of as many as the counts can fill."""
    first_tokens = [*pipeline.special_tokens, *sorted(BYTE_ALPHABET)]
    byte_ids = np.array([first_tokens.index(character) for character in BYTE_ALPHABET], np.uint16)
    sequences = pretokens._replace(items=byte_ids[pretokens.items])
    new_ids = list(range(len(first_tokens), vocab_size)[: len(pretokens.items)])
    while True:
        lefts, rights, made = learn_merges(sequences, new_ids, min_frequency, progress).T.tolist()
        tokens = first_tokens.copy()
        for left, right, new in zip(lefts, rights, made, strict=True):
            if new == len(tokens):
                tokens.append(tokens[left] + tokens[right])
        twin = _first_twin(tokens, pipeline.special_tokens)
        if twin is None:
            break
        # BpeTrainer gives a merge that spells a special token that token's id, which changes
        # later ties. That is rare enough to be served by starting again.
        new_ids.insert(made.index(twin), tokens.index(tokens[twin]))
    vocab = {token: id for id, token in enumerate(tokens)}
    merges = [(tokens[left], tokens[right]) for left, right in zip(lefts, rights, strict=True)]
    return pipeline.tokenizer_json(bpe_model(vocab, merges))


def _first_twin(tokens: list[str], special_tokens: tuple[str, ...]) -> int | None:
    """The id of the first learned token that is spelled like a special one."""
    twins = set(special_tokens).intersection(tokens[len(special_tokens) :])
    return min((tokens.index(twin, len(special_tokens)) for twin in twins), default=None)
