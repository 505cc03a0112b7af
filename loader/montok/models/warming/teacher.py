"""A teacher says what the new rows of one kind of model should learn, and scores them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor

from montok.formats.extension_record import Extension
from montok.formats.vocabulary_edits import without
from montok.learning.bigrams import Bigrams
from montok.models.bpb import check_ids, context_of
from montok.models.checkpoint import ModelFolder, text_tokenizer
from montok.models.warming.batches import TokenBatch, Window, Windows
from montok.models.warming.frozen_model import FrozenModel, NewWeights
from montok.models.warming.learned_rows import LanguageModelRows, LearnedRows
from montok.models.warming.setting import Setting
from montok.text.round_trip import ids_of
from montok_manifests.errors import InputError

_CALIBRATION_TOKENS = 1024
_LIKELY_OLD_TOKENS = 2048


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
    if any(file.unknown_id in ids for ids in ids_of(file.exact, words)):
        return None
    return text_tokenizer(file), sorted(id_map)
