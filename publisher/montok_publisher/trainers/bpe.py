"""Byte-level BPE.

Without whole characters and origins, it has the same merges as the `BpeTrainer` of `tokenizers`.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from montok.formats.byte_level import BYTE_ALPHABET
from montok.formats.tokenizer_json import TokenizerFile, bpe_model
from montok.learning.byte_merges import learn_byte_merges
from montok.learning.counts.pretokens import Counted
from montok.learning.encoder import merge_rows, size_curve
from montok.runtime.progress import Progress
from montok_manifests.names import Name
from montok_publisher.trainers.optimal_size import ChosenSize, SizeSearch
from montok_publisher.trainers.shared import (
    Needs,
    Result,
    Results,
    SharedText,
    Trained,
    too_little_text,
)


def needs(largest: Name, first_entries: int) -> Needs:
    return Needs(bpe_size=largest.vocab)


def train(text: SharedText, names: Sequence[Name], options: object) -> Results:
    """A smaller BPE is a prefix of a larger one, so every size is cut from one run."""
    for name in names:
        yield name, cut_to(name.vocab, shared_bpe(text), text.min_frequency, from_bpe=name.vocab)


def find_sizes(text: SharedText, search: SizeSearch) -> Iterator[ChosenSize]:
    """Encode the documents once, which gives their token count at every size."""
    file = shared_bpe(text)
    curve = size_curve(search.encode(file), merge_rows(file), len(file.vocab))
    largest = min(search.max_vocab, len(file.vocab))
    for target in search.targets:
        too_small = int((curve > target).sum())  # The curve never rises.
        vocab = min(max(too_small, text.first_entries), largest)
        yield ChosenSize(vocab, int(curve[vocab]), bool(curve[vocab] <= target))


def shared_bpe(text: SharedText) -> TokenizerFile:
    """Return the largest BPE that any trainer needs."""
    return text.once(_train_largest)


def _train_largest(text: SharedText) -> TokenizerFile:
    counted = Counted(text.pretokens, text.origins)
    return train_bpe(text, counted, text.bpe_size, text.min_frequency, text.resources.progress)


def cut_to(size: int, largest: TokenizerFile, min_frequency: int, from_bpe: int) -> Result:
    entries = len(largest.vocab)
    if size > entries:
        return too_little_text(entries, min_frequency)
    return Trained(largest.cut(size), from_bpe=from_bpe)


def train_bpe(
    text: SharedText, counted: Counted, vocab_size: int, min_frequency: int, progress: Progress
) -> TokenizerFile:
    """Train on `counted` with the settings of `text`, to `vocab_size` or until pairs run out."""
    pipeline, (pretokens, origins) = text.pipeline, counted
    special = len(pipeline.reserved_tokens)
    first_tokens = [*pipeline.reserved_tokens, *sorted(BYTE_ALPHABET)]
    byte_ids = np.array([first_tokens.index(character) for character in BYTE_ALPHABET], np.int32)
    new_ids = list(range(len(first_tokens), vocab_size)[: len(pretokens.items)])
    while True:
        learned = learn_byte_merges(
            pretokens,
            byte_ids,
            new_ids,
            min_frequency,
            progress,
            text.resources.cores,
            whole_characters=text.whole_characters,
            origins=origins,
        )
        lefts, rights, made = learned.T.tolist()
        tokens = first_tokens.copy()
        for left, right, new in zip(lefts, rights, made, strict=True):
            if new == len(tokens):
                tokens.append(tokens[left] + tokens[right])
        twins = set(pipeline.reserved_tokens).intersection(tokens[special:])
        if not twins:
            break
        # When a merge spells a special token, BpeTrainer reuses that token's id, which changes
        # how later ties break. This is rare, so training simply restarts with that id in place.
        twin = min(tokens.index(token, special) for token in twins)
        new_ids.insert(made.index(twin), tokens.index(tokens[twin]))
    vocab = {token: id for id, token in enumerate(tokens)}
    merges = [(tokens[left], tokens[right]) for left, right in zip(lefts, rights, strict=True)]
    return TokenizerFile(pipeline.tokenizer_json(bpe_model(vocab, merges)))
