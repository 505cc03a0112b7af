"""Byte-level BPE, equal to what `tokenizers`' BpeTrainer learns."""

from typing import Any

import numpy as np

from montok.bpe import BYTE_ALPHABET, bpe_model
from montok.learning.merging import learn_merges
from montok.learning.sequences import Sequences
from montok.pipeline import Pipeline
from montok.progress import Progress, silent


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
    new_ids = list(range(len(first_tokens), vocab_size))
    while True:
        tokens = dict(enumerate(first_tokens))
        merges: list[tuple[str, str]] = []
        columns = learn_merges(sequences, new_ids, min_frequency, progress).T.tolist()
        for left, right, new in zip(*columns, strict=True):
            token = tokens[left] + tokens[right]
            if new >= len(first_tokens) and token in pipeline.special_tokens:
                # BpeTrainer gives this merge the special token's id, which changes later ties.
                # That is rare enough to be served by starting again.
                new_ids.insert(len(merges), first_tokens.index(token))
                break
            tokens[new] = token
            merges.append((tokens[left], tokens[right]))
        else:
            vocab = {token: id for id, token in tokens.items()}
            return pipeline.tokenizer_json(bpe_model(vocab, merges))
