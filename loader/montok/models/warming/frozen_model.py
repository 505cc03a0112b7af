"""Run a model with the weights that are being trained. The model's own weights never change."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from montok.models.warming.batches import TokenBatch


class LowRank(NamedTuple):
    """The change of a layer's weight is the product of these two."""

    down: Tensor
    up: Tensor


class NewWeights(NamedTuple):
    """The new tokens' rows in the embedding and the head, which are equal in a tied model."""

    input: Tensor
    output: Tensor
    adapter: Mapping[str, LowRank] = {}
    """The change of each adapted layer, by the layer's name."""


class HeadInputs(NamedTuple):
    """A recording of what the head received, on which output rows can be tried cheaply."""

    states: Tensor
    old_total: Tensor
    """At each position, the logsumexp of the old tokens' logits."""
    old_shares: Tensor
    """Each old token's mean share of the old tokens' probability."""
    target_ids: Tensor


class Prediction(NamedTuple):
    logits: Tensor
    states: Tensor
    """The hidden states that the head received."""
    raw_logits: Tensor
    """The head's output, before the model scaled or capped it."""
    inner_states: list[Tensor]
    """If they were asked for, the hidden states after one third and two thirds of the layers."""


class FrozenModel:
    """Only the embedding and the head are intercepted, so the model's own scales and caps apply."""

    def __init__(self, model: Any, new_ids: list[int]) -> None:
        self.model, self.device = model.requires_grad_(False), model.device
        self.embedding, self.head = model.get_input_embeddings(), model.get_output_embeddings()
        output = (self.head or self.embedding).weight  # An encoder has no head.
        self.tied = output is self.embedding.weight
        self.size = size = len(self.embedding.weight)
        self.new_ids = torch.tensor(new_ids, device=self.device)
        self.slots = torch.full((size,), -1, device=self.device)
        """For each id, its index in `new_ids`, or -1 for an old token."""
        self.slots[self.new_ids] = torch.arange(len(new_ids), device=self.device)
        self.old_ids = (self.slots < 0).nonzero()[:, 0]
        bias = getattr(self.head, "bias", None)
        self._bias = torch.zeros(size, device=self.device) if bias is None else bias.float()
        self.stored_rows = NewWeights(
            self.embedding.weight[self.new_ids].float(), output[self.new_ids].float()
        )

    @contextmanager
    def using(self, rows: NewWeights) -> Iterator[None]:
        """Within the block, the model has these input rows and this adapter."""

        def embed(module: Any, arguments: tuple[Tensor, ...], stored: Tensor) -> Tensor:
            slots = self.slots[arguments[0]]
            new = functional.embedding(slots.clamp(min=0), rows.input)
            new = new * getattr(module, "embed_scale", getattr(module, "scalar_embed_scale", 1))
            return torch.where(slots[..., None] < 0, stored, new.to(stored.dtype))

        def adapt(change: LowRank, _: Any, arguments: tuple[Tensor, ...], stored: Tensor) -> Tensor:
            return stored + arguments[0] @ change.down.to(stored.dtype) @ change.up.to(stored.dtype)

        with ExitStack() as hooks:
            hooks.enter_context(self.embedding.register_forward_hook(embed))
            for name, change in rows.adapter.items():
                layer = self.model.get_submodule(name)
                hooks.enter_context(layer.register_forward_hook(partial(adapt, change)))
            yield

    def predict(
        self, rows: NewWeights, batch: TokenBatch, old_ids: Tensor, inner: bool = False
    ) -> Prediction:
        """Predict the positions with a target. The columns are `old_ids`, then the new tokens."""
        seen: list[Tensor] = []

        def head(states: Tensor) -> Tensor:
            states = states[batch.loss_mask].float()
            old = self._linear(states, self.head.weight[old_ids], self._bias[old_ids])
            raw = torch.cat([old, self.new_logits(rows.output, states)], dim=1)
            seen.extend([states, raw])
            return raw[None]

        self.head.forward = head
        try:
            with self.using(rows):
                inputs = {"input_ids": batch.inputs, "attention_mask": batch.attention_mask}
                output = self.model(**inputs, use_cache=False, output_hidden_states=inner)
        finally:
            del self.head.forward
        layers = [output.hidden_states[len(output.hidden_states) * n // 3] for n in (1, 2) if inner]
        inner_states = [layer[..., batch.loss_mask, :].float() for layer in layers]
        return Prediction(output.logits[0], seen[0], seen[1], inner_states)

    def columns(self, ids: Tensor, old_ids: Tensor) -> Tensor:
        """Where `ids` are among the logits that `predict` gives for the sorted `old_ids`."""
        slots = self.slots[ids]
        return torch.where(slots < 0, torch.searchsorted(old_ids, ids), len(old_ids) + slots)

    def matches_model(self) -> bool:
        """Whether `predict` with the stored rows gives the logits that the model itself gives."""
        ids = torch.cat([self.old_ids[-1:], self.new_ids[:3], self.old_ids[-1:]])[None]
        own = self.model(input_ids=ids, use_cache=False).logits[0].float()
        try:
            found = self.predict(self.stored_rows, TokenBatch(ids, ids), self.old_ids).logits
        except (IndexError, TypeError, RuntimeError):
            return False  # The model bypasses its head, or adds to its output.
        if own.shape != found.shape or own.shape[1] != self.size:
            return False
        rounding = max(1e-3, 8 * torch.finfo(self.model.dtype).eps) * own.abs().max()
        return not (found - own[:, torch.cat([self.old_ids, self.new_ids])]).abs().max() > rounding

    def nats(self, rows: NewWeights | None, batches: Iterable[TokenBatch]) -> float:
        """The summed loss over the whole vocabulary, or without `rows` over the old tokens."""
        total = 0.0
        for batch in batches:
            logits = self.predict(rows or self.stored_rows, batch, self.old_ids).logits
            logits = logits if rows else logits[:, : len(self.old_ids)]
            targets = self.columns(batch.target_ids, self.old_ids)
            total += float(functional.cross_entropy(logits, targets, reduction="sum"))
        return total

    def record(self, rows: NewWeights, batches: Iterable[TokenBatch]) -> HeadInputs:
        states, totals, targets, old = [], [], [], len(self.old_ids)
        shares = torch.zeros(old, device=self.device)
        for batch in batches:
            logits, state, raw, _ = self.predict(rows, batch, self.old_ids)
            # Some models scale their logits after the head. Scale the states instead.
            states.append(state * (logits * raw).sum() / raw.square().sum())
            totals.append(logits[:, :old].logsumexp(1))
            shares += logits[:, :old].softmax(1).sum(0)
            targets.append(batch.target_ids)
        shares /= shares.sum()
        return HeadInputs(torch.cat(states), torch.cat(totals), shares, torch.cat(targets))

    def new_logits(self, output_rows: Tensor, states: Tensor) -> Tensor:
        return self._linear(states, output_rows, self._bias[self.new_ids])

    def trainable_token_indices(self) -> list[int] | dict[str, list[int]]:
        """The new ids in the form that peft takes. It needs module names for an untied head."""
        ids: list[int] = self.new_ids.tolist()
        both = (self.embedding, self.head)
        names = [name for name, module in self.model.named_modules() if module in both]
        return ids if self.tied else dict.fromkeys(names, ids)

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        """Multiply in the model's dtype, which may be several times as fast, and return float32."""
        dtype = self.embedding.weight.dtype
        return (left.to(dtype) @ right.to(dtype)).float()

    def _linear(self, states: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        # The mean state can add a large offset to all logits, which would use up the precision of
        # bfloat16. So that part of the product is computed in float32.
        mean = states.detach().mean(0)
        return self.matmul(states - mean, weight.T) + (weight.float() @ mean + bias)
