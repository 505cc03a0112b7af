"""Teach a masked language model, such as BERT, to fill in masked tokens."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from montok.models.bpb import special_id
from montok.models.checkpoint import ModelFolder
from montok.models.torch_model import load_model
from montok.models.warming.batches import IGNORED, TokenBatch, Window, by_length, padded
from montok.models.warming.frozen_model import NewWeights
from montok.models.warming.setting import Setting
from montok.models.warming.teacher import LanguageModelTeacher
from montok.text.round_trip import ids_of
from montok_manifests.errors import InputError

_MASKED_SHARE = 0.15


class MaskedTeacher(LanguageModelTeacher):
    unit = "bits per masked token"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        roles = ("cls", "bos"), ("sep", "eos"), ("mask",)
        start, end, mask = (special_id(setting.model, self.tokenizer, *each) for each in roles)
        if start is None or end is None or mask is None:
            raise InputError(
                f"{self.label} does not say which tokens start, end and mask a text. "
                "Set cls_token, sep_token and mask_token in its tokenizer_config.json."
            )
        self.ends, self._mask = (start, end), mask
        self.context -= 2  # RoBERTa's first two positions are not for tokens.

    @staticmethod
    def load(folder: ModelFolder, dtype: str, device: torch.device) -> Any:
        return load_model(folder, "AutoModelForMaskedLM", dtype, device)

    def score(self, rows: NewWeights, texts: Sequence[str]) -> float:
        random = np.random.default_rng(0)  # Every score is for the same masks.
        pieces = by_length(ids_of(self.tokenizer, texts), self.context - 2)
        batches = [self._masked([(ids, random) for ids in batch]) for batch in pieces]
        masked = sum(len(batch.target_ids) for batch in batches)
        return self.frozen.nats(rows, batches) / math.log(2) / max(masked, 1)

    def loss(self, rows: NewWeights, windows: Sequence[Window], tokens_so_far: int) -> Tensor:
        batch = self._plain_batch(windows)
        old_ids = self._old_ids_for(batch)
        logits = self.frozen.predict(rows, batch, old_ids).logits
        return functional.cross_entropy(logits, self.frozen.columns(batch.target_ids, old_ids))

    def _plain_batch(self, windows: Sequence[Window]) -> TokenBatch:
        return self._masked([(window.ids[1:-2].tolist(), window.random) for window in windows])

    def _masked(self, texts: Sequence[tuple[list[int], np.random.Generator]]) -> TokenBatch:
        start, end = self.ends
        ids = padded([[start, *text, end] for text, _ in texts], self.frozen.device)
        chosen = torch.zeros(ids.shape, dtype=torch.bool)
        for row, (text, random) in enumerate(texts):
            count = math.ceil(_MASKED_SHARE * len(text))
            chosen[row, 1 + random.choice(len(text), count, replace=False)] = True
        chosen = chosen.to(ids.device)
        inputs = ids.where(ids != IGNORED, end).where(~chosen, self._mask)
        return TokenBatch(inputs, ids.where(chosen, IGNORED), ids != IGNORED)
