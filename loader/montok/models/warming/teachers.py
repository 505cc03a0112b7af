"""A teacher says what the new rows of one kind of model should learn, and scores them.

The teacher of causal language models has a module of its own.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from montok.formats.extension_record import Extension
from montok.formats.vocabulary_edits import without
from montok.learning.bigrams import Bigrams
from montok.models.bpb import check_ids, context_of, special_id
from montok.models.checkpoint import ModelFolder, encode, text_tokenizer
from montok.models.torch_model import load_model
from montok.models.warming.batches import IGNORED, TokenBatch, Window, Windows, by_length, padded
from montok.models.warming.frozen_model import FrozenModel, NewWeights
from montok.models.warming.parameters import InputRows, LanguageModelRows, LearnedRows
from montok.models.warming.setting import Setting
from montok_manifests.errors import InputError

_CALIBRATION_TOKENS = 1024
_LIKELY_OLD_TOKENS = 2048
_MASKED_SHARE = 0.15
_SPAN_TOKENS = 8
"""A window is cut into spans this short, so that a span's mean state says much about each token."""
_CORRECTION, _MOST_CORRECTION = 6, 0.6
_SCORED_SPAN_TOKENS = 32
_RECORDED_WINDOWS = 64


class Teacher(ABC):
    unit: str
    ends: tuple[int, int] | None = None
    """The ids to put before and after each document of the corpus."""
    needs_adapter = False
    """Whether new rows alone would fall far short of the base. `prepare` finds that out."""

    def __init__(self, setting: Setting) -> None:
        self.setting, self.label = setting, setting.model.label
        model, record, hardware = setting.model, setting.record, setting.hardware
        self.whole_model = loaded = self.load(model, hardware.dtype, hardware.device)
        if loaded.config.is_encoder_decoder:
            loaded = loaded.get_encoder()
        file = model.tokenizer()
        check_ids(loaded, model.label, max(file.size, record.size) - 1)
        if hardware.device.type == "cpu":  # There, the fused kernel's backward pass is far slower.
            loaded.set_attn_implementation("eager")
        self.frozen = FrozenModel(loaded, [token.id for token in record.tokens])
        self.tokenizer, self.context = text_tokenizer(file), context_of(loaded)

    @staticmethod
    @abstractmethod
    def load(folder: ModelFolder, dtype: str, device: torch.device) -> Any:
        """Load the model with the head that training needs, or refuse the model."""

    @abstractmethod
    def prepare(self, windows: Windows) -> LearnedRows:
        """Return the rows that training starts from."""

    @abstractmethod
    def loss(self, rows: NewWeights, windows: Sequence[Window], tokens_so_far: int) -> Tensor: ...

    @abstractmethod
    def score(self, rows: NewWeights, texts: Sequence[str]) -> float:
        """A figure in `unit`. Lower is better."""

    def copying_bits(self, rows: NewWeights | None, sentence: str) -> float:
        """The bits for a sentence that was just given, or 0 if they cannot be measured.

        Without `rows`, they are the base's.
        """
        return 0


class LanguageModelTeacher(Teacher):
    """What the teachers of models with a language-model head have in common."""

    ends: tuple[int, int]

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        if not self.frozen.matches_model():
            raise InputError(
                f"{self.label} uses its embedding or its head in a way that montok cannot "
                "reproduce, so warm would train the wrong rows. Train the resized model with peft."
            )

    @abstractmethod
    def _plain_batch(self, windows: Sequence[Window]) -> TokenBatch: ...

    def prepare(self, windows: Windows) -> LearnedRows:
        frozen = self.frozen
        self.setting.progress("Calibrating the new rows")
        # Some new tokens occur in the corpus only within longer ones. Favouring keeps them likely.
        favoured = frozen.new_ids.tolist() * 3
        self._bigrams = Bigrams(windows.first_part, frozen.size, damping=0.7, favoured=favoured)
        batches: list[TokenBatch] = []
        while sum(len(batch.target_ids) for batch in batches) < _CALIBRATION_TOKENS:
            batches.append(self._plain_batch(windows.take(4 * len(batches), 4)))
        recorded = frozen.record(frozen.stored_rows, batches)

        # The loss leaves out the old tokens that are neither likely nor in the corpus.
        likely = recorded.old_shares.topk(min(_LIKELY_OLD_TOKENS, len(frozen.old_ids))).indices
        in_corpus = torch.from_numpy(self._bigrams.occurrences > 0).to(frozen.device)
        in_corpus[frozen.old_ids[likely]] = True
        self._rivals = frozen.old_ids[in_corpus[frozen.old_ids]]

        rows = LanguageModelRows(frozen, recorded, self._bigrams)
        # A tied row is an input too, so calibration changes the states that it was computed from.
        first = batches[:1]
        if frozen.tied and frozen.nats(rows(), first) > frozen.nats(frozen.stored_rows, first):
            rows.output_start.copy_(frozen.stored_rows.output)
        return rows

    def _old_ids_for(self, batch: TokenBatch) -> Tensor:
        """The old tokens that the loss of this batch weighs the new tokens against."""
        old = batch.target_ids[self.frozen.slots[batch.target_ids] < 0]
        ids: Tensor = torch.unique(torch.cat([self._rivals, old]))
        return ids


class MaskedTeacher(LanguageModelTeacher):
    """Teaches a masked language model, such as BERT, to fill in masked tokens."""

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
        pieces = by_length(encode(self.tokenizer, texts), self.context - 2)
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


class _DecoderStates(NamedTuple):
    states: Tensor
    """What the decoder's head received."""
    margins: Tensor
    """For each state, each new token's logit less the logsumexp of the old tokens' logits."""


class EncoderTeacher(Teacher):
    """Teaches an encoder to give a text the mean hidden state that its base gives the same text.

    This needs no head and no parallel text. It serves sentence-transformers models, classifiers,
    and the encoder of an encoder-decoder such as T5.
    """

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
        for spans in by_length(encode(self.tokenizer, texts), _SCORED_SPAN_TOKENS):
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


def base_tokenizer(
    model: ModelFolder, record: Extension, base: ModelFolder | None
) -> tuple[Tokenizer, list[int]] | None:
    """The `base`'s tokenizer, or else the model's own less its new tokens.

    It comes with the resized model's id for each of its own ids. Return None if the model lacks
    some of the old tokens, or if `base` is needed and not given.
    """
    id_map = [id for id in record.id_map if id is not None]
    if len(id_map) < record.base.size:
        return None
    if base:
        return text_tokenizer(base.tokenizer()), id_map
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
    return text_tokenizer(file), sorted(id_map)
