"""`montok.warm`: train the new rows of a resized model, and write the result."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from montok.corpus import CorpusSpec, as_corpus
from montok.models.checkpoint import CONFIG, SMALL_FILES, TRAINABLE_FILE, ModelFolder, open_model
from montok.models.rows import Layout
from montok.models.tensors import find_vocab_tensors, refuse_quantised
from montok.models.warming.options import Warmed, WarmOptions
from montok.models.warming.setting import Budget, Setting, record_of
from montok.models.warming.text import read_text, refuse_pipes
from montok.models.writing import files_to_copy, vacant_folder, write_model
from montok.runtime.extras import needs_extra
from montok.runtime.files import output_folder, staged
from montok.runtime.progress import Progress, silent
from montok.suites.folders import files_in
from montok_cards.model_card import CARD
from montok_cards.training_card import CURVE_FILE, curve_svg, with_training
from montok_manifests.names import parse_size

if TYPE_CHECKING:
    from montok.models.warming.hardware import Hardware

log = logging.getLogger(__name__)

_CHECKPOINT = ".checkpoint"


def warm(
    model: str | os.PathLike[str],
    corpus: CorpusSpec,
    out: str | Path,
    minutes: float | None = None,
    tokens: int | None = None,
    device: str = "auto",
    *,
    progress: Progress = silent,
    **options: Any,
) -> Warmed:
    """Train the rows that `resize` added to `model`, within `minutes` or on `tokens`.

    >>> warm("resized", "hindi.txt", "model", minutes=15)

    `options` are the other fields of `WarmOptions`. If a call is interrupted, the same call resumes
    from its last checkpoint.
    """
    settings = WarmOptions(minutes=minutes, tokens=tokens, device=device, **options)
    budget = Budget(settings.seconds)
    source, corpus = open_model(model), as_corpus(corpus)
    with resumable(out, source) as (folder, staging):
        record_of(source)  # Refuses a model without new rows, before its weights are downloaded.
        hardware = hardware_for(source, settings)
        if hardware.processes > 1:
            refuse_pipes([corpus], "each process reads the whole corpus")
        progress = silent if hardware.rank else progress  # The processes share one terminal.
        text = read_text(corpus, parse_size(settings.size), progress)
        setting = Setting(source, text, settings, hardware, budget, checkpoint_of(folder), progress)
        return train_and_write(setting, folder, staging)


def checkpoint_of(out: str | Path) -> Path:
    """`OUT.checkpoint`, or a file inside `out` if only that is writable, as in a container."""
    folder = Path(os.path.abspath(output_folder(out)))
    if os.path.isdir(folder) and not os.access(folder.parent, os.W_OK):
        return folder / _CHECKPOINT
    return Path(f"{folder}{_CHECKPOINT}")


def is_first_process() -> bool:
    """Of the processes that `accelerate launch` starts, only the first writes and prints."""
    return os.environ.get("RANK", "0") == "0" or os.environ.get("WORLD_SIZE", "1") == "1"


@contextmanager
def resumable(out: str | Path, source: ModelFolder) -> Iterator[tuple[Path, Path]]:
    """Claim `out`, and give it and a staging folder. On success, delete the checkpoint."""
    if not is_first_process():
        with TemporaryDirectory() as unused:
            yield output_folder(out), Path(unused)
        return
    folder = vacant_folder(out, source.path, ignore=[_CHECKPOINT])
    with staged(folder, last=[CONFIG], exclusive=True) as staging:
        yield folder, staging
    checkpoint_of(folder).unlink(missing_ok=True)


def hardware_for(model: ModelFolder, options: WarmOptions) -> "Hardware":
    """Refuses a model that cannot be trained on this machine, before any text is read."""
    refuse_quantised(model)
    with needs_extra("models"):
        from montok.models.warming.hardware import choose_hardware

    return choose_hardware(model, options)


def train_and_write(setting: Setting, folder: Path, staging: Path) -> Warmed:
    """Train, and fill `staging` with the files that are to become `folder`."""
    from montok.models.torch_model import stored_bytes
    from montok.models.warming.adapter import merge
    from montok.models.warming.loop import train

    model, record = setting.model, setting.record
    tensors, loop = find_vocab_tensors(model), train(setting)
    frozen, best, adapter = loop.teacher.frozen, loop.best, loop.learner.adapter
    changes = adapter.as_stored(best.adapter) if adapter else {}
    rows, layers = len(record.tokens), tuple(changes)
    warmed = Warmed(folder, rows, loop.teacher.unit, tuple(loop.run.curve), loop.copying, layers)
    if setting.hardware.rank:
        return warmed

    fresh = {}
    if warmed.after == warmed.before:
        log.warning(
            "Training did not improve the held-out score, so the rows are written unchanged. "
            "Give a larger budget, or more text."
        )
    else:
        trained = {"input": best.input, "output": best.output if frozen.head else None}
        for stored, role in tensors.roles.items():
            values = trained.get(role)
            if values is not None and values.shape[1] == stored.shape[1]:
                fresh[stored] = stored_bytes(values, stored)
    new = {token.id for token in record.tokens}
    layout = Layout(tensors.rows, tuple(None if id in new else id for id in range(tensors.rows)))
    small = files_in(model.path, [*SMALL_FILES, "additional_chat_templates/*.jinja"])
    files = files_to_copy(model, small)
    files[TRAINABLE_FILE] = f"{json.dumps(frozen.trainable_token_indices())}\n".encode()
    copying = astuple(warmed.copying) if warmed.copying else None
    files[CARD] = with_training(files.get(CARD), rows, layers, warmed.points, warmed.unit, copying)
    files[CURVE_FILE] = curve_svg(warmed.points, warmed.unit)
    write_model(model, fresh, layout, files, staging, setting.progress)
    merge(changes, open_model(staging))
    return warmed
