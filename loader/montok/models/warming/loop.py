"""The training loop. It keeps to the budget, scores held-out text and remembers the best rows.

It also saves the checkpoint from which an interrupted run resumes.
"""

import hashlib
import json
import logging
import math
from dataclasses import asdict

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from montok.formats.transformers_folder import JSON_FILE
from montok.models.checkpoint import CONFIG
from montok.models.torch_model import on_device
from montok.models.warming.frozen_model import LowRank, NewWeights
from montok.models.warming.learner import Learner, teacher_for
from montok.models.warming.options import Copying, CurvePoint
from montok.models.warming.setting import Run, Setting, read_run
from montok.runtime.files import staged
from montok_manifests.errors import InputError, MontokError

log = logging.getLogger(__name__)

_FEWEST_SCORES, _MOST_SCORES, _STEPS_PER_SCORE, _SECONDS_PER_SCORE = 4, 100, 200, 120
_SCORING_SHARE, _COPYING_SHARE = 0.06, 0.02
"""The shares of a time budget for all held-out scores, and for scoring the base's copying."""
_CHECKPOINT_SECONDS = 60
_FORMAT = 4
"""The version of the checkpoint's contents."""


def train(setting: Setting) -> "Loop":
    """Train within the budget, and return the finished loop, which holds the results."""
    device = setting.hardware.device
    # The caller gets the state of torch's global random numbers back afterwards.
    with on_device(str(device)), torch.random.fork_rng([device] * (device.type == "cuda")):
        torch.manual_seed(setting.options.seed)
        # The probabilities of unlikely tokens are denormal numbers, on which a CPU is very slow.
        torch.set_flush_denormal(True)
        try:
            setting.progress("Loading the model")
            loop = Loop(setting)
            loop.finish()
        finally:
            torch.set_flush_denormal(False)
    return loop


class Loop:
    best: NewWeights
    """The weights that have scored best on held-out text."""

    def __init__(self, setting: Setting) -> None:
        """Load the model, and prepare a new run or resume an interrupted one."""
        self._setting, self.teacher = setting, teacher_for(setting.model)(setting)
        self.best = self.teacher.frozen.stored_rows
        # Hashing the weights takes about as long as writing them will.
        with setting.budget.repeated_after_training():
            self.run = Run(_identity(setting), setting.add)
        if setting.checkpoint.exists():
            self._resume()
        else:
            self._start()

    def finish(self) -> None:
        """Take the remaining steps, and score how the base and the result copy."""
        setting, teacher = self._setting, self.teacher
        # `adapt` scores copying in its comparison with the base.
        sentences = [each.sentence for each in setting.text.passages if not setting.base]
        with setting.budget.repeated_after_training():
            timely = setting.budget.within(_COPYING_SHARE, sentences)
            base = [teacher.copying_bits(None, sentence) for sentence in timely]
        self._take_steps()

        sentences = sentences[: len(base)]
        result = sum(teacher.copying_bits(self.best, sentence) for sentence in sentences)
        size = len("".join(sentences).encode())
        self.copying = Copying(sum(base) / size or None, result / size) if result else None

    def _start(self) -> None:
        setting, run = self._setting, self.run
        setting.progress("Scoring held-out text")
        run.passages = len(setting.text.passages)
        if seconds := setting.options.seconds:  # Find how many passages there is time to score.
            share = _SCORING_SHARE / (3 + _clamped(seconds / _SECONDS_PER_SCORE))
            timely = setting.budget.within(share, setting.text.passages)
            run.passages = len([self.teacher.score(self.best, [each.text]) for each in timely])
        self._score(self.best)
        if not run.curve:
            raise MontokError(
                f"The model's loss is not a number in {setting.hardware.dtype}. Pass --dtype "
                "float32. If the same happens then, the model's weights are damaged."
            )
        self.learner = Learner(self.teacher, setting.options.adapter)
        run.has_adapter = self.learner.adapter is not None
        with setting.budget.repeated_after_training():
            self._score(self.learner.rows())

    def _resume(self) -> None:
        setting, path = self._setting, self._setting.checkpoint
        run, device = read_run(path, self.run.identity), setting.hardware.device
        tensors = {name: tensor.to(device, copy=True) for name, tensor in load_file(path).items()}
        layers = [name.removeprefix("best.up.") for name in tensors if name.startswith("best.up.")]
        adapter = {n: LowRank(tensors[f"best.down.{n}"], tensors[f"best.up.{n}"]) for n in layers}
        self.best = NewWeights(tensors["best.input"], tensors["best.output"], adapter)
        self.run, self.learner = run, Learner(self.teacher, run.has_adapter)
        self.learner.restore(tensors)
        setting.budget.set_aside(run.seconds)
        if not setting.hardware.rank:
            log.warning(f"Resuming from {path}, after {run.tokens:,} tokens.")

    def _take_steps(self) -> None:
        setting, run, options = self._setting, self.run, self._setting.options
        steps = (options.tokens or 0) / self.learner.tokens_per_step
        scores = _clamped(steps / _STEPS_PER_SCORE + (options.seconds or 0) / _SECONDS_PER_SCORE)
        agreed = setting.hardware.agreed  # Or one process could stop before the others.
        # Training has the time that is left now, and that which it used before an interruption.
        total_seconds = agreed(run.seconds + setting.budget.left())
        began, saved_at = setting.budget.elapsed() - run.seconds, run.seconds
        total, unit = (options.tokens, "tokens") if options.tokens else (total_seconds, "seconds")

        while (done := getattr(run, unit)) < total:
            stage = f"Held-out {self.teacher.unit} {run.curve[-1].score:.3f}. Training ({unit})"
            setting.progress(stage, int(done), math.ceil(total))
            self.learner.step(run.steps, run.tokens, done / total)
            run.steps += 1
            run.tokens += self.learner.tokens_per_step
            run.seconds = agreed(setting.budget.elapsed() - began)
            if is_due := int(getattr(run, unit) / total * scores) > int(done / total * scores):
                self._score(self.learner.rows())
            is_stale = run.seconds - saved_at >= _CHECKPOINT_SECONDS
            if (is_due or is_stale) and not setting.hardware.rank:
                self._save()
                saved_at = run.seconds
        if not run.steps:
            needed = math.ceil(((options.seconds or 0) - total_seconds) / 30)
            raise InputError(
                "No time was left for training, because --minutes also covers loading, preparing "
                f"and scoring. Give at least --minutes {needed}, or a budget in --tokens."
            )

    def _score(self, rows: NewWeights) -> None:
        run, passages = self.run, self._setting.text.passages
        score = self.teacher.score(rows, [passage.text for passage in passages[: run.passages]])
        if math.isfinite(score):
            if all(score < point.score for point in run.curve):
                self.best = rows
            run.curve.append(CurvePoint(run.tokens, run.seconds, score))

    def _save(self) -> None:
        path, best = self._setting.checkpoint, self.best
        tensors = self.learner.state() | {"best.input": best.input, "best.output": best.output}
        for layer, (down, up) in best.adapter.items():
            tensors |= {f"best.down.{layer}": down, f"best.up.{layer}": up}
        copies = {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}
        with staged(path.parent) as staging:
            try:
                save_file(copies, staging / path.name, {"run": json.dumps(asdict(self.run))})
            except SafetensorError as error:
                raise MontokError(f"Cannot write {path}: {error}. Free some space.") from None


def _identity(setting: Setting) -> str:
    """A hash of what must be the same for a run to resume: all weights, the text and the seed."""
    model, options = setting.model, setting.options
    settings = _FORMAT, setting.text.sha256, options.seed, options.window, options.adapter
    digest = hashlib.sha256(repr(settings).encode())
    for path in (model.path / CONFIG, model.path / JSON_FILE, *(s.path for s in model.shards)):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _clamped(scores: float) -> int:
    return int(min(max(scores, _FEWEST_SCORES), _MOST_SCORES))
