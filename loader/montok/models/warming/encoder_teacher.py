"""Teach an encoder to give a text the mean hidden state that its base gives the same text.

This needs no head and no parallel text. It serves sentence-transformers models, classifiers, and
the encoder of an encoder-decoder such as T5.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from montok.models.checkpoint import ModelFolder
from montok.models.torch_model import load_model
from montok.models.warming.batches import IGNORED, Window, Windows, by_length, padded
from montok.models.warming.frozen_model import NewWeights
from montok.models.warming.learned_rows import InputRows, LearnedRows
from montok.models.warming.setting import Setting
from montok.models.warming.teacher import Teacher, base_tokenizer
from montok.text.round_trip import ids_of
from montok_manifests.errors import InputError

_SPAN_TOKENS = 8
"""A window is cut into spans this short, so that a span's mean state says much about each token."""
_CORRECTION, _MOST_CORRECTION = 6, 0.6
_SCORED_SPAN_TOKENS = 32
_RECORDED_WINDOWS = 64


class _DecoderStates(NamedTuple):
    states: Tensor
    """What the decoder's head received."""
    margins: Tensor
    """For each state, each new token's logit less the logsumexp of the old tokens' logits."""


class EncoderTeacher(Teacher):
    unit = "cosine distance to the base"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        if not (base := base_tokenizer(setting.model, setting.record, setting.base)):
            raise InputError(
                f"{self.label} learns its new rows from how its base reads text, but the "
                "extension removed old tokens or changed the normaliser. Run `montok adapt` on "
                "the base, with the default method."
            )
        self._base = base

    @staticmethod
    def load(folder: ModelFolder, dtype: str, device: torch.device) -> Any:
        if folder.is_a("EncoderModel"):  # AutoModel would miss the decoder in such a checkpoint.
            return load_model(folder, "AutoModelForTextEncoding", dtype, device).get_encoder()
        has_head = folder.is_a("Generation|MTModel|LMHead")
        writes = has_head and folder.config.get("is_encoder_decoder")
        auto_class = "AutoModelForSeq2SeqLM" if writes else "AutoModel"
        loaded = load_model(folder, auto_class, dtype, device)
        if loaded.main_input_name != "input_ids" or "vision_config" in folder.config:
            raise InputError(
                f"{folder.label} encodes audio or images, and montok trains only encoders of text. "
                "Train the resized model with peft."
            )
        return loaded

    def prepare(self, windows: Windows) -> LearnedRows:
        head = self.whole_model.get_output_embeddings()
        is_tied = head is not None and head.weight is self.frozen.embedding.weight
        self._decoder = self._record_decoder(head, windows) if is_tied else None
        return InputRows(self.frozen)

    def loss(self, rows: NewWeights, windows: Sequence[Window], tokens_so_far: int) -> Tensor:
        starts = range(0, len(windows[0].ids) - 1, _SPAN_TOKENS)
        spans = [window.ids[at : at + _SPAN_TOKENS].tolist() for window in windows for at in starts]
        found, wanted = self._both(rows, spans)
        # One row cannot do all that several did, so a plain fit would make texts more alike than
        # they are in the base. The more they shrink, the further the targets move from their mean.
        spread = wanted - wanted.mean(0)
        kept = (found.detach() * spread).sum() / spread.square().sum().clamp(min=1e-12)
        targets = wanted + spread * (_CORRECTION * (1 - kept)).clamp(0, _MOST_CORRECTION)
        # Hidden states differ in size from model to model, and the gradient is clipped.
        loss = functional.mse_loss(found, targets) / wanted.var()
        return loss + self._replay_loss(rows, self._decoder, windows) if self._decoder else loss

    def score(self, rows: NewWeights, texts: Sequence[str]) -> float:
        similarities = []
        for spans in by_length(ids_of(self.tokenizer, texts), _SCORED_SPAN_TOKENS):
            found, wanted = self._both(rows, spans)
            similarities.append(functional.cosine_similarity(found, wanted))
        return 1 - float(torch.cat(similarities).mean())

    def _record_decoder(self, head: Any, windows: Windows) -> _DecoderStates:
        """Run the decoder on text of the corpus, in the base's tokens."""
        frozen, states, margins = self.frozen, [], []
        for first in range(0, _RECORDED_WINDOWS, 4):
            texts = self.tokenizer.decode_batch([w.ids.tolist() for w in windows.take(first, 4)])
            ids = self._ids(texts, *self._base)[:, : windows.length].contiguous()
            mask, seen = ids != IGNORED, list[Tensor]()
            with head.register_forward_pre_hook(lambda _, inputs, seen=seen: seen.extend(inputs)):
                output = self.whole_model(ids.clamp(min=0), attention_mask=mask, labels=ids)
            logits = output.logits[mask].float()
            states.append(seen[0][mask].float())
            margins.append(logits[:, frozen.new_ids] - logits[:, frozen.old_ids].logsumexp(1, True))
        return _DecoderStates(torch.cat(states), torch.cat(margins))

    def _replay_loss(
        self, rows: NewWeights, decoder: _DecoderStates, windows: Sequence[Window]
    ) -> Tensor:
        """The nats that the decoder's old tokens lose to the new ones.

        A tied row is also the decoder's output row. Without this loss, the rows that suit the
        encoder come to win everywhere, and the decoder writes nonsense.
        """
        draws = [w.random.integers(len(decoder.states), size=len(w.ids)) for w in windows]
        chosen = torch.from_numpy(np.concatenate(draws))
        change = decoder.states[chosen] @ (rows.input - self.frozen.stored_rows.input).T
        return functional.softplus((decoder.margins[chosen] + change).logsumexp(1)).mean()

    def _both(self, rows: NewWeights, spans: list[list[int]]) -> tuple[Tensor, Tensor]:
        """Each span's mean hidden state: in this model with `rows`, and in the base."""
        # A span may begin inside a word, where WordPiece would leave its ## in the text.
        texts = [text.removeprefix("##") for text in self.tokenizer.decode_batch(spans)]
        with torch.no_grad():
            wanted = self._mean_states(self._ids(texts, *self._base))
        ids = self._ids(texts, self.tokenizer, range(self.frozen.size))
        with self.frozen.using(rows):
            return self._mean_states(ids), wanted

    def _ids(self, texts: list[str], tokenizer: Tokenizer, id_map: Sequence[int]) -> Tensor:
        longest = int(min(self.context - 2, 2**20))  # RoBERTa's first two positions hold no tokens.
        ids = [[id_map[id] for id in each.ids[:longest]] for each in tokenizer.encode_batch(texts)]
        return padded(ids, self.frozen.device)

    def _mean_states(self, inputs: Tensor) -> Tensor:
        mask = inputs != IGNORED
        output = self.frozen.model(input_ids=inputs.clamp(min=0), attention_mask=mask)
        states: Tensor = output.last_hidden_state.float() * mask[..., None]
        return states.sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
