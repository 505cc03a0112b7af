"""What a causal model pays, in bits, for texts of any length."""

import inspect
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from montok.runtime.progress import Progress, silent
from montok_manifests.errors import InputError

_BATCH_TOKENS = 1024  # Each has a logit for every row, so this sets the memory.


class Window(NamedTuple):
    ids: Sequence[int]
    """The model reads all but the last."""
    scored: int
    """How many of them, at the end, no earlier window has predicted."""


def slide(ids: Sequence[int], window: int, stride: int) -> Iterator[Window]:
    """Windows that predict each id but the first exactly once, from at most `window` others."""
    done, end = 0, window
    while done < len(ids) - 1:
        end = min(end, len(ids) - 1)
        yield Window(ids[max(0, end - window) : end + 1], end - done)
        done, end = end, end + stride


def count_bits(model: Any, windows: Sequence[Window], progress: Progress = silent) -> float:
    can_skip_logits = "logits_to_keep" in inspect.signature(model.forward).parameters
    nats, done, total = 0.0, 0, sum(window.scored for window in windows)
    for batch in _batches(windows):
        progress("Scoring tokens", done, total)
        # Padding follows the text, where a causal model cannot see it, and so needs no mask.
        ids = torch.full((len(batch), len(batch[0].ids)), batch[0].ids[0])
        targets = torch.full_like(ids, -100)
        for row, (content, scored) in enumerate(batch):
            ids[row, : len(content)] = torch.tensor(content)
            wanted = slice(len(content) - scored, len(content))
            targets[row, wanted] = ids[row, wanted]
        kept = ids.shape[1] - min(len(window.ids) - window.scored for window in batch)
        options = {"logits_to_keep": kept} if can_skip_logits else {}
        output = model(input_ids=ids[:, :-1].to(model.device), use_cache=False, **options)
        logits, targets = output.logits[:, -kept:], targets[:, -kept:].to(model.device)
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), targets.flatten(), reduction="none"
        )
        nats += losses.cpu().double().sum().item()
        done += sum(window.scored for window in batch)
    return nats / math.log(2)


def _batches(windows: Iterable[Window]) -> Iterator[list[Window]]:
    """Longest first: a batch needs little padding, and a lack of memory shows at once."""
    ordered = sorted(windows, key=lambda window: (-len(window.ids), window.scored))
    start = 0
    while start < len(ordered):
        count = max(1, _BATCH_TOKENS // len(ordered[start].ids))
        yield ordered[start : start + count]
        start += count


def check_causal(model: Any, label: str, start: int) -> None:
    """transformers gives BERT a causal head too, which then reads the tokens that it predicts."""
    probe = torch.tensor([[start, 0], [start, 1]], device=model.device)
    first, second = (model(input_ids=ids[None], use_cache=False).logits[0, 0] for ids in probe)
    rounding = max(1e-4, 8 * torch.finfo(model.dtype).eps)
    if (first - second).abs().max() > rounding * first.abs().max():
        raise InputError(f"{label} can see the tokens ahead. Give a causal language model.")
