"""The training loop. It keeps to the budget, scores held-out text and remembers the best rows."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from montok.formats.extension_record import Extension
from montok.models.checkpoint import ModelFolder
from montok.models.torch_model import on_device
from montok.models.warming.frozen_model import LowRank, NewWeights
from montok.models.warming.learner import RowLearner
from montok.models.warming.options import Copying, CurvePoint
from montok.models.warming.resuming import Run, identity_of, load_checkpoint, save_checkpoint
from montok.models.warming.setting import Setting
from montok_manifests.errors import InputError, MontokError

log = logging.getLogger(__name__)

_CHECKPOINT_SECONDS = 60
_FEWEST_SCORES, _MOST_SCORES, _STEPS_PER_SCORE, _SECONDS_PER_SCORE = 4, 100, 200, 120
_SCORING_SHARE, _COPYING_SHARE = 0.06, 0.02
"""The shares of a time budget for all held-out scores, and for scoring the base's copying."""


@dataclass(frozen=True)
class Trained:
    rows: dict[str, torch.Tensor]
    """The `input` rows that scored best, and the `output` rows if the head was trained."""
    layers: dict[str, LowRank]
    """The adapter that goes with those rows, by the names of the stored tensors."""
    curve: tuple[CurvePoint, ...]
    unit: str
    copying: Copying | None
    trainable_token_indices: list[int] | dict[str, list[int]]


def train(model: ModelFolder, record: Extension, setting: Setting) -> Trained:
    with on_device(str(setting.hardware.device)) as device, _seeded(setting.options.seed, device):
        setting.progress("Loading the model")
        return _Loop(model, record, setting).train()


class _Loop:
    def __init__(self, model: ModelFolder, record: Extension, setting: Setting) -> None:
        self._setting, self._learner = setting, RowLearner(model, record, setting)
        self._teacher = self._learner.teacher
        self._best = self._teacher.frozen.stored_rows
        # Hashing the weights takes about as long as writing them will.
        with setting.budget.repeated_after_training():
            self._run = Run(identity_of(model, setting.text, setting.options), setting.add)

    def train(self) -> Trained:
        setting, teacher = self._setting, self._teacher
        if setting.checkpoint.exists():
            self._resume()
        else:
            self._start()
        # `adapt` scores copying in its comparison with the base.
        sentences = [each.sentence for each in setting.text.passages if not setting.base]
        with setting.budget.repeated_after_training():
            timely = setting.budget.within(_COPYING_SHARE, sentences)
            base = [teacher.copying_bits(None, sentence) for sentence in timely]
        self._take_steps()

        sentences = sentences[: len(base)]
        result = sum(teacher.copying_bits(self._best, sentence) for sentence in sentences)
        size = len("".join(sentences).encode())
        copying = Copying(sum(base) / size or None, result / size) if result else None
        best, adapter = self._best, self._learner.adapter
        rows = {"input": best.input} | ({"output": best.output} if teacher.frozen.head else {})
        layers = adapter.as_stored(best.adapter) if adapter else {}
        indices = teacher.frozen.trainable_token_indices()
        return Trained(rows, layers, tuple(self._run.curve), teacher.unit, copying, indices)

    def _start(self) -> None:
        setting, run = self._setting, self._run
        setting.progress("Scoring held-out text")
        run.passages = len(setting.text.passages)
        if seconds := setting.options.seconds:  # Find how many passages there is time to score.
            share = _SCORING_SHARE / (3 + _clamped(seconds / _SECONDS_PER_SCORE))
            timely = setting.budget.within(share, setting.text.passages)
            run.passages = len([self._teacher.score(self._best, [each.text]) for each in timely])
        self._score(self._best)
        if not run.curve:
            raise MontokError(
                f"The model's loss is not a number in {setting.hardware.dtype}. Pass --dtype "
                "float32. If the same happens then, the model's weights are damaged."
            )
        self._learner.prepare(setting.options.adapter)
        run.has_adapter = self._learner.adapter is not None
        with setting.budget.repeated_after_training():
            self._score(self._learner.rows())

    def _resume(self) -> None:
        setting = self._setting
        device = setting.hardware.device
        self._run, tensors, self._best = load_checkpoint(
            setting.checkpoint, self._run.identity, device
        )
        self._learner.prepare(self._run.has_adapter)
        self._learner.restore(tensors)
        setting.budget.set_aside(self._run.seconds)
        if not setting.hardware.rank:
            log.warning(f"Resuming from {setting.checkpoint}, after {self._run.tokens:,} tokens.")

    def _take_steps(self) -> None:
        setting, run, options = self._setting, self._run, self._setting.options
        steps = (options.tokens or 0) / self._learner.tokens_per_step
        scores = _clamped(steps / _STEPS_PER_SCORE + (options.seconds or 0) / _SECONDS_PER_SCORE)
        # Training has the time that is left now, and that which it used before an interruption.
        total_seconds = self._agreed(run.seconds + setting.budget.left())
        began, saved_at = setting.budget.elapsed() - run.seconds, run.seconds
        total, unit = (options.tokens, "tokens") if options.tokens else (total_seconds, "seconds")

        while (done := getattr(run, unit)) < total:
            stage = f"Held-out {self._teacher.unit} {run.curve[-1].score:.3f}. Training ({unit})"
            setting.progress(stage, int(done), math.ceil(total))
            self._learner.step(run.steps, run.tokens, done / total)
            run.steps += 1
            run.tokens += self._learner.tokens_per_step
            run.seconds = self._agreed(setting.budget.elapsed() - began)
            if is_due := int(getattr(run, unit) / total * scores) > int(done / total * scores):
                self._score(self._learner.rows())
            if is_due or run.seconds - saved_at >= _CHECKPOINT_SECONDS:
                self._save()
                saved_at = run.seconds
        if not run.steps:
            needed = math.ceil(((options.seconds or 0) - total_seconds) / 30)
            raise InputError(
                "No time was left for training, because --minutes also covers loading, preparing "
                f"and scoring. Give at least --minutes {needed}, or a budget in --tokens."
            )

    def _agreed(self, seconds: float) -> float:
        """The first process's value. Otherwise one process could stop before the others."""
        tensor = torch.tensor(seconds)
        self._setting.hardware.broadcast(tensor)
        return float(tensor)

    def _score(self, rows: NewWeights) -> None:
        run, passages = self._run, self._setting.text.passages
        score = self._teacher.score(rows, [passage.text for passage in passages[: run.passages]])
        if math.isfinite(score):
            if all(score < point.score for point in run.curve):
                self._best = rows
            run.curve.append(CurvePoint(run.tokens, run.seconds, score))

    def _save(self) -> None:
        if not self._setting.hardware.rank:
            save_checkpoint(self._setting.checkpoint, self._run, self._learner.state(), self._best)


def _clamped(scores: float) -> int:
    return int(min(max(scores, _FEWEST_SCORES), _MOST_SCORES))


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global random numbers, and give the caller's state back afterwards."""
    with torch.random.fork_rng([device] * (device.type == "cuda")):
        torch.manual_seed(seed)
        # The probabilities of unlikely tokens are denormal numbers, on which a CPU is very slow.
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(False)
