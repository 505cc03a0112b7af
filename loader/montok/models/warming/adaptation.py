"""`montok.adapt`: extend, resize and warm, and compare the result with the base."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from montok.corpus import CorpusSpec, as_corpus
from montok.corpus.sample import read_start
from montok.corpus.spec import each_of
from montok.extension.api import extend
from montok.models.checkpoint import open_model
from montok.models.resizing.options import Initialisation
from montok.models.resizing.resize_files import resize_checkpoint
from montok.models.warming.api import checkpoint_of, hardware_for, resumable, train_and_write
from montok.models.warming.comparison import HELD_OUT, TextComparison, measure, table, verdict
from montok.models.warming.options import Copying, Warmed, WarmOptions
from montok.models.warming.setting import Budget, Setting, read_run
from montok.models.warming.text import passages_of, read_text, refuse_pipes
from montok.runtime.progress import Progress, silent
from montok_cards.model_card import CARD
from montok_cards.training_card import CURVE_FILE, curve_svg, with_results
from montok_manifests.errors import InputError
from montok_manifests.names import parse_size

_EVAL_BYTES = 10 * 10**6


@dataclass(frozen=True)
class Adapted:
    """What `montok.adapt` returns."""

    folder: Path
    marks_joined: bool
    warmed: Warmed
    comparisons: tuple[TextComparison, ...]
    """The first is on held-out text of the corpus, and one follows for each `eval` text."""

    @property
    def copying(self) -> Copying | None:
        return self.warmed.copying

    @property
    def verdict(self) -> list[str]:
        """Sentences that say whether the result is better or worse than the base."""
        return verdict(self.comparisons)


def adapt(
    model: str | os.PathLike[str],
    corpus: CorpusSpec,
    out: str | Path,
    add: int | None = None,
    *,
    init: str = "mean",
    eval: Sequence[CorpusSpec] = (),
    progress: Progress = silent,
    **options: Any,
) -> Adapted:
    """Give `model` `add` new tokens for the language of `corpus`, and train their rows.

    >>> adapt("HuggingFaceTB/SmolLM2-135M-Instruct", "hindi.txt", "model", minutes=15)

    Without `add`, the model gets 8,000 tokens, or fewer if the budget cannot teach that many.
    `options` are the fields of `WarmOptions`, and the keywords of `montok.extend`.
    """
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError(
            "adapt runs in one process. Run `montok extend` and `montok resize`, and then "
            "`montok warm` under `accelerate launch`."
        )
    own = {f.name: options.pop(f.name) for f in fields(WarmOptions) if f.name in options}
    settings, corpus, others = WarmOptions(**own), as_corpus(corpus), each_of(eval)
    budget = Budget(settings.seconds)
    start: dict[str, Any] = {"init": init, "seed": settings.seed}
    start["corpus"] = corpus if init == "focus" else None
    Initialisation(**start)  # Refuses a wrong name now, and not after the extension.
    refuse_pipes([corpus, *others], "adapt reads it for the tokenizer and again for the model")
    base = open_model(model)

    with resumable(out, base) as (folder, staging):
        hardware = hardware_for(base, settings)
        from montok.models.warming.hardware import choose_add, scoring_dtype

        checkpoint = checkpoint_of(folder)
        if add is None:
            earlier = read_run(checkpoint).add if checkpoint.exists() else None
            add = earlier or choose_add(base, hardware, settings)
        samples = [read_start(each, _EVAL_BYTES, lang=options.get("lang")) for each in others]
        text = read_text(corpus, parse_size(settings.size), progress, samples)

        (scratch := staging / ".scratch").mkdir()
        if others:  # Given other text to score on, `extend` would not hold out any by itself.
            lines = (json.dumps({"text": document}) for document in text.held_out)
            (scratch / "held-out.jsonl").write_text("\n".join(lines), encoding="utf-8")
            options["eval"] = [scratch / "held-out.jsonl", *others]
        extended = extend(model, corpus, add=add, size=settings.size, progress=progress, **options)
        resize_checkpoint(
            model, extended, scratch / "resized", device="cpu", progress=progress, **start
        )
        resized = replace(open_model(scratch / "resized"), label=base.label)

        # The base is measured first, which shows how much time measuring the result will need.
        texts = [text.passages, *(passages_of(sample.documents) for sample in samples)]
        dtype = scoring_dtype(base, hardware.device)
        setting = Setting(
            resized, text, settings, hardware, budget, checkpoint, progress, base, add
        )
        with budget.repeated_after_training():
            before = measure(base, texts, dtype, setting)
        warmed = train_and_write(setting, folder, staging)
        shutil.rmtree(scratch)

        after = measure(open_model(staging), [passages for _, passages in before], dtype, setting)
        labels = [HELD_OUT, *(", ".join(sample.text.sources) for sample in samples)]
        comparisons = tuple(
            TextComparison(label, sum(len(each.text.encode()) for each in passages), old, new)
            for label, (old, passages), (new, _) in zip(labels, before, after, strict=True)
        )
        if (held_out := comparisons[0]).result.copying:
            warmed = replace(
                warmed, copying=Copying(held_out.base.copying, held_out.result.copying)
            )
        card = with_results((staging / CARD).read_bytes(), table(comparisons), verdict(comparisons))
        (staging / CARD).write_bytes(card)
        # The curve may be scored on other passages than the table, so the base keeps its ratio.
        old, new = held_out.base.bits_per_byte, held_out.result.bits_per_byte
        base_score = warmed.after * old / new if old and new else None
        curve = curve_svg(warmed.points, warmed.unit, base_score)
        (staging / CURVE_FILE).write_bytes(curve)
    return Adapted(folder, extended.summary["marks_joined"], warmed, comparisons)
