"""One training step: take windows of the corpus, ask the teacher for a loss, update the rows."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from montok.models.checkpoint import MODULES, ModelFolder
from montok.models.warming.adapter import Adapter
from montok.models.warming.batches import Windows
from montok.models.warming.causal_teacher import CausalTeacher
from montok.models.warming.encoder_teacher import EncoderTeacher
from montok.models.warming.frozen_model import NewWeights
from montok.models.warming.hardware import choose_batch, stored_dtype
from montok.models.warming.masked_teacher import MaskedTeacher
from montok.models.warming.teacher import Teacher
from montok.runtime.files import read_if_present
from montok_manifests.errors import InputError

_RISING_STEPS = 4
_LONGEST_GRADIENT = 0.1


def teacher_for(model: ModelFolder) -> type[Teacher]:
    """Choose by the class that the model was saved from. A model that names none is causal."""
    modules = read_if_present(model.path / MODULES)
    # Of the sentence-transformers models, only a SPLADE model uses the head that it was saved with.
    if (modules and b"Splade" not in modules) or model.config.get("is_encoder_decoder"):
        return EncoderTeacher
    if model.is_a("ForMaskedLM|ForPreTraining"):
        return MaskedTeacher
    if model.is_a("CausalLM|LMHead|ConditionalGeneration") or not model.config.get("architectures"):
        return CausalTeacher
    return EncoderTeacher


class Learner:
    """The trainable parameters, and the step that updates them with the teacher's loss."""

    def __init__(self, teacher: Teacher, with_adapter: bool | None) -> None:
        """If `with_adapter` is None, the teacher decides."""
        setting, options = teacher.setting, teacher.setting.options
        self._teacher, self._stored_dtype = teacher, stored_dtype(setting.model)
        setting.progress("Tokenizing the corpus")
        length = int(min(options.window, teacher.context))
        self._windows = Windows(setting.text, teacher.tokenizer, teacher.ends, length, options.seed)
        if not np.isin(teacher.frozen.new_ids.cpu(), self._windows.first_part).any():
            raise InputError(
                "None of the new tokens occurs in the corpus, so there is nothing to train on. "
                "Give --corpus text in the language that the tokenizer was extended for."
            )
        self._rows = teacher.prepare(self._windows)
        self._trained, self.adapter = nn.ModuleDict({"rows": self._rows}), None
        groups = self._rows.groups()
        wanted = teacher.needs_adapter if with_adapter is None else with_adapter
        if setting.hardware.agreed(int(wanted)):
            self._trained["adapter"] = self.adapter = Adapter(teacher.frozen.model, setting.model)
            groups += self.adapter.groups()
        for tensor in self._trained.state_dict().values():
            setting.hardware.broadcast(tensor)
        self._optimiser = torch.optim.Adam(groups, betas=(0.8, 0.99), eps=1e-10, fused=True)
        per_window = self._step_memory(2) - self._step_memory(1)
        self._batch = choose_batch(setting.hardware, options, per_window)
        self.tokens_per_step = self._batch * length * setting.hardware.processes

    def step(self, number: int, tokens_so_far: int, budget_spent: float) -> None:
        hardware = self._teacher.setting.hardware
        first = tokens_so_far // self._windows.length + hardware.rank * self._batch
        with torch.enable_grad():
            windows = self._windows.take(first, self._batch)
            torch.autograd.backward(self._teacher.loss(self._current(), windows, tokens_so_far))
        for parameter in self._trained.parameters():
            if parameter.grad is None:  # This batch did not reach the layer.
                parameter.grad = torch.zeros_like(parameter)
            hardware.average(parameter.grad.nan_to_num_(0, 0, 0))
        # One gradient in ten is ten times as long as the others, and would steer Adam for long.
        torch.nn.utils.clip_grad_norm_(self._trained.parameters(), _LONGEST_GRADIENT)
        # The rate rises for a few steps, and falls to zero over the last two thirds of the budget.
        rate = min((number + 1) / _RISING_STEPS, 1, 1.5 * (1 - budget_spent))
        for group in self._optimiser.param_groups:
            group["lr"] = group["peak"] * rate
        self._optimiser.step()
        self._optimiser.zero_grad()

    def rows(self) -> NewWeights:
        """The rows, rounded as they would be stored, so that their score is the written model's."""
        *rows, adapter = self._current()
        input, output = (each.to(self._stored_dtype).float() for each in rows)
        return NewWeights(input, output, adapter)

    def state(self) -> dict[str, Tensor]:
        moments = {
            f"adam.{number}.{name}": tensor
            for number, own in self._optimiser.state_dict()["state"].items()
            for name, tensor in own.items()
        }
        return self._trained.state_dict() | moments

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._trained.load_state_dict({key: state[key] for key in self._trained.state_dict()})
        saved = self._optimiser.state_dict()
        for key in (key for key in state if key.startswith("adam.")):
            _, number, name = key.split(".")
            saved["state"].setdefault(int(number), {})[name] = state[key]
        self._optimiser.load_state_dict(saved)

    def _current(self) -> NewWeights:
        rows: NewWeights = self._rows()
        return rows._replace(adapter=self.adapter()) if self.adapter else rows

    def _step_memory(self, batch: int) -> int:
        """Twice the bytes that a step saves for its backward pass, to allow for the gradients."""
        sizes: dict[int, int] = {}

        def note(tensor: Tensor) -> Tensor:
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda t: t):
            self._teacher.loss(self._current(), self._windows.take(0, batch), 0)
        return 2 * sum(sizes.values())
