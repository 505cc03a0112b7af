"""Token ids on their way to the model: windows of the corpus, and padded batches."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from montok.learning.bigrams import Ids
from montok.models.warming.text import WarmText
from montok.text.round_trip import ids_of

IGNORED = -100

_SCORED_TOKENS = 256
"""The size of a batch that is only scored. It is small, as a token has a logit for every row."""
_LONGEST_PIECE = 500
_ORDER, _WINDOW = range(2)
"""Part of each seed, so that the two uses of random numbers never share one."""


class Window(NamedTuple):
    """Consecutive ids of the corpus, starting anywhere in a document."""

    ids: Ids
    number: int
    """How many windows come before this one in the run."""
    random: np.random.Generator


class Windows:
    """An endless, shuffled series of windows, each of which depends only on its number.

    So a resumed run continues exactly, and several processes read what one would have read.
    """

    def __init__(
        self,
        text: WarmText,
        tokenizer: Tokenizer,
        ends: tuple[int, int] | None,
        length: int,
        seed: int,
    ) -> None:
        """`ends` are the ids to put before and after each document."""
        self._text, self._tokenizer, self._ends, self._seed = text, tokenizer, ends, seed
        self.length = length
        self.first_part = self._ids = self._tokenize(0)
        self._per_part = max(len(self._ids) // length, 1)
        self._shuffle(0)

    def take(self, first: int, count: int) -> list[Window]:
        return [self._window(number) for number in range(first, first + count)]

    def _window(self, number: int) -> Window:
        part, place = divmod(number, self._per_part)
        if part != self._part:
            self._ids = self._tokenize(part) if self._text.parts > 1 else self._ids
            self._shuffle(part)
        start = self._order[place % len(self._order)] * self.length
        # A window has one more id than its length, which is the target of its last position.
        ids = self._ids.take(range(start, start + self.length + 1), mode="wrap")
        return Window(ids, number, np.random.default_rng([_WINDOW, number, self._seed]))

    def _shuffle(self, part: int) -> None:
        random = np.random.default_rng([_ORDER, part, self._seed])
        self._part, self._order = part, random.permutation(max(len(self._ids) // self.length, 1))

    def _tokenize(self, part: int) -> Ids:
        ends = list(dict.fromkeys(self._ends or ()))  # One token may be both the start and the end.
        documents = ids_of(self._tokenizer, self._text.part(part))
        return np.fromiter(chain.from_iterable(ends[:1] + ids + ends[1:] for ids in documents), int)


class TokenBatch(NamedTuple):
    inputs: Tensor
    targets: Tensor
    """The id to predict at each position of `inputs`, or `IGNORED`."""
    attention_mask: Tensor | None = None

    @property
    def loss_mask(self) -> Tensor:
        return self.targets != IGNORED

    @property
    def target_ids(self) -> Tensor:
        return self.targets[self.loss_mask]


def padded(sequences: Sequence[Sequence[int]], device: torch.device) -> Tensor:
    """A matrix with a row for each sequence, filled up with `IGNORED`."""
    rows = [torch.tensor(ids, dtype=torch.long) for ids in sequences]
    return pad_sequence(rows, batch_first=True, padding_value=IGNORED).to(device)


def next_tokens(
    texts: Sequence[list[int]], ends: tuple[int, int], device: torch.device
) -> TokenBatch:
    """A batch in which a causal model predicts every token of the texts, after the start token."""
    start, end = ends
    ids = padded([[start, *text] for text in texts], device)
    return TokenBatch(ids.where(ids != IGNORED, end)[:, :-1], ids[:, 1:])


def by_length(texts: Iterator[list[int]], context: float) -> Iterator[list[list[int]]]:
    """Cut texts into pieces of at most `context` ids, and batch pieces of similar length."""
    longest = int(min(context, _LONGEST_PIECE))
    pieces = [ids[at : at + longest] for ids in texts for at in range(0, len(ids), longest)]
    pieces.sort(key=len, reverse=True)
    while pieces:
        count = max(1, _SCORED_TOKENS // len(pieces[0]))
        yield pieces[:count]
        del pieces[:count]
