"""Text that a causal model writes by itself, which stands for what it could do before training.

Replaying that text keeps the new tokens from taking probability in the languages that the model
already knows, and keeps an adapter from changing its predictions there.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoTokenizer, GenerationConfig

from montok.models.checkpoint import ModelFolder
from montok.models.warming.batches import (
    TokenBatch,
    Window,
    by_length,
    next_tokens,
)
from montok.models.warming.frozen_model import FrozenModel, NewWeights
from montok.models.warming.teacher import LanguageModelTeacher
from montok.text.round_trip import ids_of

_SAMPLE_TOKENS, _QUESTION_TOKENS = 40, 16
_FEWEST_SAMPLES, _MOST_SAMPLES = 16, 1024
_AT_ONCE_ON_CPU, _AT_ONCE_ON_GPU = 32, 128
"""A CPU is hardly faster with more texts at once, and 128 would take gigabytes more of memory."""
_TOKENS_PER_SAMPLE, _SAMPLING_SHARE = 800, 0.06
"""A longer run replays more text, since its rows grow and come to win in rarer contexts."""
_STATES_PER_WINDOW, _WINDOWS_PER_TEXT = 64, 12
_MARGIN = 5
"""In nats."""
_QUESTION = "QUESTION"


class OwnText:
    def __init__(
        self, frozen: FrozenModel, texts: list[list[int]], rows: NewWeights, ends: tuple[int, int]
    ) -> None:
        """`texts` are ids in the new vocabulary, without the start token."""
        self._frozen, self._texts, self._ends = frozen, texts, ends
        pieces = by_length(iter(texts), math.inf)
        self._batches = [next_tokens(each, ends, frozen.device) for each in pieces]
        self._recorded = frozen.record(rows, self._batches)

    def keep_new_tokens_out(self) -> None:
        """From now on, new tokens must lose by a margin in each text that has none of them.

        A low mean probability is not enough, since one win turns a whole answer to the new script.
        """
        margins = []
        for batch in self._batches:
            has_none = (self._frozen.slots[batch.inputs] < 0).all(1, keepdim=True)
            margins.append(_MARGIN * has_none.expand_as(batch.inputs)[batch.loss_mask])
        self._recorded.old_total.sub_(torch.cat(margins))

    def rows_loss(self, rows: NewWeights, windows: Sequence[Window]) -> Tensor:
        """The loss on recorded states. The old tokens' logits are fixed, so they are one class."""
        frozen, recorded = self._frozen, self._recorded
        draws = [w.random.integers(len(recorded.states), size=_STATES_PER_WINDOW) for w in windows]
        chosen = torch.from_numpy(np.concatenate(draws))
        logits = frozen.new_logits(rows.output, recorded.states[chosen])
        logits = torch.cat([recorded.old_total[chosen, None], logits], dim=1)
        return functional.cross_entropy(logits, frozen.slots[recorded.target_ids[chosen]] + 1)

    def batch_for(self, windows: Sequence[Window]) -> TokenBatch | None:
        """Some of the texts, to run beside these windows of the corpus."""
        due = [window for window in windows if window.number % _WINDOWS_PER_TEXT == 0]
        texts = [self._texts[window.random.integers(len(self._texts))] for window in due]
        return next_tokens(texts, self._ends, self._frozen.device) if texts else None


def _chat_frame(model: ModelFolder) -> tuple[list[int], list[int]] | None:
    """The ids that the model's chat template puts before and after the user's message."""
    with suppress(Exception):  # The model has no template, or its template refuses this chat.
        tokenizer = AutoTokenizer.from_pretrained(model.path, trust_remote_code=False)
        chat = [{"role": "user", "content": _QUESTION}]
        text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        before, after = tokenizer(str(text).split(_QUESTION), add_special_tokens=False).input_ids
        return before, after
    return None


def sample_texts(teacher: LanguageModelTeacher) -> list[list[int]]:
    """Let the model write texts. A chat model also answers the opening of every second one."""
    frozen, tokenizer, setting = teacher.frozen, teacher.tokenizer, teacher.setting
    tokens, (start, end), context = setting.options.tokens, teacher.ends, teacher.context
    wanted = min(tokens // _TOKENS_PER_SAMPLE, _MOST_SAMPLES) if tokens else _MOST_SAMPLES
    at_once = _AT_ONCE_ON_CPU if frozen.device.type == "cpu" else _AT_ONCE_ON_GPU
    counts = [_FEWEST_SAMPLES]  # Rounds start small, so that a slow model can stop in time.
    while (missing := wanted - sum(counts)) > 0:
        counts.append(min(sum(counts), missing, at_once))
    length = int(min(_SAMPLE_TOKENS, context - 2))
    frame = _chat_frame(setting.model)
    before, after = frame or ([], [])
    before = before[before[:1] == [start] :]  # Every text gets the start token later.
    can_chat = frame and len(before + after) + _QUESTION_TOKENS + length < context

    def in_new_tokens(ids: Tensor) -> list[list[int]]:
        return list(ids_of(tokenizer, tokenizer.decode_batch(ids.tolist())))

    texts: list[list[int]] = []
    for number, count in enumerate(setting.budget.within(_SAMPLING_SHARE, counts)):
        setting.progress("Sampling the model's own text", sum(counts[:number]), sum(counts))
        written = _continue(frozen, torch.full((count, 1), start), length, end)
        texts += filter(None, in_new_tokens(written))
        if can_chat:
            questions = written[::2, :_QUESTION_TOKENS]
            prompts = [[start, *before, *ids, *after] for ids in questions.tolist()]
            answers = _continue(frozen, torch.tensor(prompts), length, end)
            pairs = zip(in_new_tokens(questions), in_new_tokens(answers), strict=True)
            texts += [[*before, *question, *after, *answer] for question, answer in pairs]
    return [ids[: int(min(context, len(ids) + 1)) - 1] for ids in texts]


def _continue(frozen: FrozenModel, prompts: Tensor, length: int, end: int) -> Tensor:
    """Sample `length` more tokens after each prompt, from the old tokens only."""
    # This replaces the model's own settings, whose repetition penalty would distort the text.
    frozen.model.generation_config = GenerationConfig(
        do_sample=True,
        top_k=0,
        max_new_tokens=length,
        suppress_tokens=frozen.new_ids.tolist(),
        eos_token_id=end,
        pad_token_id=end,
    )
    prompts = prompts.to(frozen.device)
    ids: Tensor = frozen.model.generate(prompts, attention_mask=torch.ones_like(prompts))
    return ids[:, prompts.shape[1] :]
