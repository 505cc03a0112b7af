"""A resized model still contains its base: restricted to the old tokens, it is the base."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from tokenizers import Tokenizer
from torch import Tensor

from montok.formats.extension_record import Extension
from montok.formats.vocabulary_edits import without
from montok.models.checkpoint import ModelFolder, text_tokenizer
from montok.models.warming.batches import IGNORED, TokenBatch, encode, padded
from montok.models.warming.frozen_model import FrozenModel, Prediction


class BaseTokenizer(NamedTuple):
    tokenizer: Tokenizer
    id_map: Sequence[int]
    """The resized model's id for each of this tokenizer's ids."""


def base_tokenizer(
    model: ModelFolder, record: Extension, base: ModelFolder | None
) -> BaseTokenizer | None:
    """The `base`'s tokenizer, or else the model's own less its new tokens.

    Return None if the model lacks some of the old tokens, or if `base` is needed and not given.
    """
    id_map = [id for id in record.id_map if id is not None]
    if len(id_map) < record.base.size:
        return None
    if base:
        return BaseTokenizer(text_tokenizer(base.tokenizer()), id_map)
    file, _ = without(model.tokenizer(), {token.token for token in record.tokens})
    # If `extend` changed the normaliser, words that the base could spell are unknown to `file`.
    words = [
        token.text
        for token in record.tokens
        if not (file.prefix and token.token.startswith(file.prefix))
        and file.unknown_id not in token.pieces
        and "\ufffd" not in token.text
    ]
    if any(file.unknown_id in ids for ids in encode(file.exact, words)):
        return None
    return BaseTokenizer(text_tokenizer(file), sorted(id_map))


class BasePredictions:
    """What a causal base expects next, as a correction to the bigram model's prediction.

    The base reads the same text with each new token spelled out in its old pieces, and predicts the
    next piece. All tokens that start with that piece share its probability, in the proportions that
    the bigram model gives them.
    """

    def __init__(self, frozen: FrozenModel, record: Extension, context: float) -> None:
        id_map = cast(Sequence[int], record.id_map)  # The caller has checked that none is missing.
        self._frozen, self._context = frozen, context
        self._pieces = {token.id: [id_map[id] for id in token.pieces] for token in record.tokens}
        first = [pieces[0] for pieces in self._pieces.values()]
        self.first_pieces = torch.tensor(first, device=frozen.device)

    def predict(self, batch: TokenBatch, old_ids: Tensor) -> Prediction:
        """The base's prediction of the next piece, at each target of `batch`."""
        frozen = self._frozen
        return frozen.predict(frozen.stored_rows, self._spelled_out(batch), old_ids, inner=True)

    def redistribute(self, bigram_targets: Tensor, base: Prediction, old_ids: Tensor) -> Tensor:
        """`bigram_targets` has the rows and the columns of the `base`'s logits."""
        frozen, logits = self._frozen, base.logits[:, : len(old_ids)]
        groups = frozen.columns(torch.cat([old_ids, self.first_pieces]), old_ids)
        totals = torch.zeros_like(logits).index_add_(1, groups, bigram_targets)
        return bigram_targets * (logits.softmax(1) / totals)[:, groups]

    def _spelled_out(self, batch: TokenBatch) -> TokenBatch:
        """The batch in old pieces, with a target at the last piece of each token that has one."""
        inputs: list[list[int]] = []
        targets: list[list[int]] = []
        for ids, wanted in zip(batch.inputs.tolist(), batch.targets.tolist(), strict=True):
            spellings = [self._pieces.get(id, [id]) for id in ids]
            if sum(map(len, spellings)) > self._context:  # Only a very short context overflows.
                spellings = [pieces[-1:] for pieces in spellings]
            inputs.append([piece for pieces in spellings for piece in pieces])
            targets.append([])
            for pieces, target in zip(spellings, wanted, strict=True):
                targets[-1] += [IGNORED] * (len(pieces) - 1) + [target]
        device = self._frozen.device
        return TokenBatch(padded(inputs, device).clamp(min=0), padded(targets, device))
