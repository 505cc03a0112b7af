"""Teach a causal language model the next token, while it keeps its context and other languages.

docs/adapting.md describes the method.
"""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from montok.formats.extension_record import Extension
from montok.models.bpb import Window as ScoredWindow
from montok.models.bpb import copying_windows, slide, special_id, start_token
from montok.models.torch_model import load_causal
from montok.models.warming.batches import (
    IGNORED,
    TokenBatch,
    Window,
    Windows,
    by_length,
    next_tokens,
    padded,
)
from montok.models.warming.frozen_model import FrozenModel, NewWeights, Prediction
from montok.models.warming.learned_rows import LearnedRows
from montok.models.warming.options import SCORING_WINDOW
from montok.models.warming.own_text import OwnText, sample_texts
from montok.models.warming.setting import Setting
from montok.models.warming.teacher import LanguageModelTeacher, base_tokenizer
from montok.text.round_trip import ids_of
from montok.text.scripts import script_of_text, share_letters

_SOFT_SHARE, _SOFT_HALF_LIFE = 0.8, 1_000_000
"""The soft targets' share of the loss at first, and the tokens after which it has halved."""
_WINDOWS_PER_REPEAT = 3
_RANDOM_SHARE = 0.3
"""The share of a repeated span that is replaced by random new tokens."""
_WEIGHING_BATCHES = 4
_WORTH_ASKING = 0.05
"""Running the base slows a step down, so its predictions must save this share of the bits."""
_STATES_WEIGHT, _DRIFT_WEIGHT = 2, 0.5
"""The weights of the losses on the base's hidden states, and on the model's own text."""


class BasePredictions:
    """What a causal base expects next, as a correction to the bigram model's prediction.

    Restricted to its old tokens, the resized model is the base. It reads the same text with each
    new token spelled out in its old pieces, and predicts the next piece. All tokens that start with
    that piece share its probability, in the proportions that the bigram model gives them.
    """

    def __init__(self, frozen: FrozenModel, record: Extension, context: float) -> None:
        id_map = cast(Sequence[int], record.id_map)  # The caller has checked that none is missing.
        self._frozen, self._context = frozen, context
        self._pieces = {token.id: [id_map[id] for id in token.pieces] for token in record.tokens}
        first = [pieces[0] for pieces in self._pieces.values()]
        self.first_pieces = torch.tensor(first, device=frozen.device)

    def predict(self, batch: TokenBatch, old_ids: Tensor) -> Prediction:
        """The base's prediction of the next piece, at each target of `batch`."""
        inputs: list[list[int]] = []
        targets: list[list[int]] = []
        for ids, wanted in zip(batch.inputs.tolist(), batch.targets.tolist(), strict=True):
            spellings = [self._pieces.get(id, [id]) for id in ids]
            if sum(map(len, spellings)) > self._context:  # Only a very short context overflows.
                spellings = [pieces[-1:] for pieces in spellings]
            inputs.append([piece for pieces in spellings for piece in pieces])
            targets.append([])
            for pieces, target in zip(spellings, wanted, strict=True):
                targets[-1] += [IGNORED] * (len(pieces) - 1) + [target]  # At a token's last piece.
        frozen, device = self._frozen, self._frozen.device
        spelled_out = TokenBatch(padded(inputs, device).clamp(min=0), padded(targets, device))
        return frozen.predict(frozen.stored_rows, spelled_out, old_ids, inner=True)

    def redistribute(self, bigram_targets: Tensor, base: Prediction, old_ids: Tensor) -> Tensor:
        """`bigram_targets` has the rows and the columns of the `base`'s logits."""
        frozen, logits = self._frozen, base.logits[:, : len(old_ids)]
        groups = frozen.columns(torch.cat([old_ids, self.first_pieces]), old_ids)
        totals = torch.zeros_like(logits).index_add_(1, groups, bigram_targets)
        return bigram_targets * (logits.softmax(1) / totals)[:, groups]


class CausalTeacher(LanguageModelTeacher):
    unit = "bits per byte"
    load = staticmethod(load_causal)

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        model, record = setting.model, setting.record
        start, end = start_token(model, self.tokenizer), special_id(model, self.tokenizer, "eos")
        self.ends = start, start if end is None else end
        self._newline = [self.ends[1], *next(ids_of(self.tokenizer, ["\n"]))][-1]
        self._new_ids = np.array([token.id for token in record.tokens])
        self._longest = int(min(SCORING_WINDOW, self.context))
        self._old = base_tokenizer(model, record, setting.base)
        self._base = BasePredictions(self.frozen, record, self.context) if self._old else None
        self._base_share = 0.0

    def score(self, rows: NewWeights, texts: Sequence[str]) -> float:
        ids = ([self.ends[0], *ids] for ids in ids_of(self.tokenizer, texts))
        windows = [part for each in ids for part in slide(each, self._longest, self._longest // 4)]
        return self._bits(rows, windows) / len("".join(texts).encode())

    def copying_bits(self, rows: NewWeights | None, sentence: str) -> float:
        start, longest = self.ends[0], self._longest
        if rows:
            return self._bits(rows, copying_windows(self.tokenizer, sentence, start, longest))
        if not self._old:
            return 0
        tokenizer, id_map = self._old
        windows = copying_windows(tokenizer, sentence, id_map.index(start), longest)
        return self._bits(None, [w._replace(ids=[id_map[id] for id in w.ids]) for w in windows])

    def prepare(self, windows: Windows) -> LearnedRows:
        rows = super().prepare(windows)
        if self._base:
            self.setting.progress("Weighing the base against the corpus's bigrams")
            self._rivals = torch.unique(torch.cat([self._rivals, self._base.first_pieces]))
            self._base_share = self._weigh(self._base, windows.length)
        texts, new_script = sample_texts(self), self.setting.record.script
        self._own = OwnText(self.frozen, texts, rows(), self.ends) if texts else None
        script = script_of_text(self.tokenizer.decode_batch(texts))
        if script and new_script and share_letters(script, new_script):
            # An adapter changes the predictions for all text. That is worth it only where new rows
            # alone would lose what the base knows, and its own language gets new ids anyway.
            self.needs_adapter = self._base_share > 0
        elif self._own:
            self._own.keep_new_tokens_out()
        return rows

    def loss(self, rows: NewWeights, windows: Sequence[Window], tokens_so_far: int) -> Tensor:
        """Where text is new, the target mixes the true next token with a whole distribution.

        So a step teaches every new row, and not only the few that occur in its batch. Within a
        repeat, the true token is the only target.
        """
        frozen = self.frozen
        batch, new_text = self._with_repeats(windows)
        old_ids = self._old_ids_for(batch)
        with torch.no_grad():
            targets = self._bigram_targets(new_text, old_ids)
            wanted_states = []
            if self._base and self._base_share:
                base = self._base.predict(new_text, old_ids)
                targets.lerp_(self._base.redistribute(targets, base, old_ids), self._base_share)
                wanted_states = base.inner_states
        prediction = frozen.predict(rows, batch, old_ids, inner=bool(wanted_states))
        predicted = prediction.logits.log_softmax(1)
        true = frozen.columns(batch.target_ids, old_ids)
        hard = functional.nll_loss(predicted, true, reduction="none")
        is_new = new_text.loss_mask[batch.loss_mask]
        soft = -(targets * predicted[is_new]).sum()
        share = _SOFT_SHARE / (1 + tokens_so_far / _SOFT_HALF_LIFE)
        loss = (hard.sum() + share * (soft - hard[is_new].sum())) / batch.inputs.numel()
        for found, wanted in zip(prediction.inner_states, wanted_states, strict=True):
            errors = (found[..., is_new, :] - wanted).square().sum(-1) / wanted.square().sum(-1)
            loss += _STATES_WEIGHT * errors.mean()
        if self._own:
            loss += self._own.rows_loss(rows, windows)
            if rows.adapter and (own := self._own.batch_for(windows)):
                loss += _DRIFT_WEIGHT * self._drift(rows, own)
        return loss

    def _drift(self, rows: NewWeights, batch: TokenBatch) -> Tensor:
        """How much the adapter changes the predictions for the batch, as a KL divergence."""
        old_ids = self._old_ids_for(batch)
        with torch.no_grad():
            wanted = self.frozen.predict(rows._replace(adapter={}), batch, old_ids).logits
        found = self.frozen.predict(rows, batch, old_ids).logits.log_softmax(1)
        return functional.kl_div(found, wanted.softmax(1), reduction="batchmean")

    def _with_repeats(self, windows: Sequence[Window]) -> tuple[TokenBatch, TokenBatch]:
        """Start every third window with a span, a newline and that span again.

        Predicting the repeat teaches the rows to be found and copied from the context. Part of the
        span is random, so that rare tokens learn this too. The span's length varies, because an
        adapter would otherwise learn to copy from one distance only. Return the batch with all its
        targets, and the batch with only those outside the repeats.
        """
        ids = np.stack([window.ids for window in windows])
        # Models use the first position as an attention sink, and expect the start token there.
        ids[:, 0] = self.ends[0]
        targets, in_repeat = ids.copy(), np.zeros(ids.shape, bool)
        half = ids.shape[1] // 2 - 1
        for row, window in enumerate(windows):
            if window.number % _WINDOWS_PER_REPEAT == 0:
                length = int(window.random.integers(half // 2, half + 1))
                span, repeat = slice(1, 1 + length), slice(2 + length, 2 + 2 * length)
                rest = ids[row, span.stop : -1 - length].copy()
                replaced = window.random.random(length) < _RANDOM_SHARE
                ids[row, span][replaced] = window.random.choice(self._new_ids, replaced.sum())
                targets[row, span][replaced] = IGNORED
                ids[row, span.stop], targets[row, span.stop] = self._newline, IGNORED
                ids[row, repeat.start :] = targets[row, repeat.start :] = [*ids[row, span], *rest]
                in_repeat[row, repeat] = True
        inputs, every, outside = (
            torch.from_numpy(each).to(self.frozen.device)
            for each in (ids[:, :-1], targets[:, 1:], np.where(in_repeat, IGNORED, targets)[:, 1:])
        )
        return TokenBatch(inputs, every), TokenBatch(inputs, outside)

    def _bigram_targets(self, batch: TokenBatch, old_ids: Tensor) -> Tensor:
        frozen, bigrams = self.frozen, self._bigrams
        previous = batch.inputs[batch.loss_mask].cpu().numpy()
        rows, ids, own = map(torch.from_numpy, bigrams.followers(previous))
        backoff, unigram, own = (
            torch.as_tensor(values).float().to(frozen.device)
            for values in (bigrams.backoff[previous], bigrams.unigram, own)
        )
        targets = backoff[:, None] * unigram[torch.cat([old_ids, frozen.new_ids])]
        targets[rows.to(frozen.device), frozen.columns(ids.to(frozen.device), old_ids)] += own
        return targets

    def _weigh(self, base: BasePredictions, length: int) -> float:
        """The base's share of the soft targets: the share that predicts held-out text best."""
        texts = ids_of(self.tokenizer, [passage.text for passage in self.setting.text.passages])
        batches = list(by_length(texts, length))[:_WEIGHING_BATCHES]
        found = []
        for pieces in self.setting.budget.within(0.01, batches):
            batch = next_tokens(pieces, self.ends, self.frozen.device)
            old_ids = self._old_ids_for(batch)
            true = self.frozen.columns(batch.target_ids, old_ids)[:, None]
            alone = self._bigram_targets(batch, old_ids)
            both = alone, base.redistribute(alone, base.predict(batch, old_ids), old_ids)
            found.append(torch.cat([each.gather(1, true) for each in both], dim=1).cpu())
        alone, with_base = torch.cat(found).T
        shares = torch.linspace(0, 1, 11)
        losses = -alone.lerp(with_base, shares[:, None]).log().mean(1)
        is_worth_it = losses.min() < (1 - _WORTH_ASKING) * losses[0]
        return self.setting.hardware.agreed(float(shares[losses.argmin() if is_worth_it else 0]))

    def _bits(self, rows: NewWeights | None, windows: Sequence[ScoredWindow]) -> float:
        batches = []
        for ids, scored in windows:
            row = torch.tensor([ids], device=self.frozen.device)
            targets = row[:, 1:].clone()
            targets[:, :-scored] = IGNORED
            batches.append(TokenBatch(row[:, :-1], targets))
        return self.frozen.nats(rows, batches) / math.log(2)

    def _plain_batch(self, windows: Sequence[Window]) -> TokenBatch:
        return next_tokens([w.ids[1:].tolist() for w in windows], self.ends, self.frozen.device)
