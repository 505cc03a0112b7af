"""`montok.extend`: plan, learn, check, and only then write."""

import gc
import json
import logging
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from montok.corpus import CorpusSpec
from montok.extension import checks
from montok.extension.plan import ExtensionPlan, ExtensionRequest, plan_extension
from montok.formats.extension_record import RECORD_FILE, SUMMARY_FILE, Extension
from montok.formats.transformers_folder import JSON_FILE, inherited_companions
from montok.runtime.extras import needs_extra
from montok.runtime.files import check_writable, output_folder
from montok.runtime.progress import Progress, silent
from montok.suites.folders import files_in, real_paths_in, refuse_other_tokenizer, write_tokenizer
from montok.suites.lookup import TokenizerSpec
from montok.text.scripts import script_of_text
from montok_manifests.errors import InputError

_log = logging.getLogger(__name__)

_WEIGHTS = (
    *("*.safetensors", "*model*.bin", "*.pt", "*.pth", "*.ckpt"),
    *("*.gguf", "*.onnx", "*.h5", "*.msgpack"),
)


@dataclass(frozen=True)
class Extended:
    """What `montok.extend` returns."""

    tokenizer: Tokenizer = field(repr=False)
    record: Extension = field(repr=False)
    summary: Mapping[str, Any]
    """The content of `summary.json`."""
    tokenizer_files: Mapping[str, bytes] = field(repr=False)
    """What transformers reads, by file name: `tokenizer.json`, its config and chat templates."""
    _base_paths: Collection[str] = field(default=(), repr=False, compare=False)

    def save(self, out: str | Path, *, overwrite: bool = False) -> Path:
        """Write a Hugging Face tokenizer folder with the record and the summary, and return it."""
        summary = json.dumps(self.summary, indent=2, ensure_ascii=False) + "\n"
        files = {
            **self.tokenizer_files,
            SUMMARY_FILE: summary.encode(errors="backslashreplace"),
            RECORD_FILE: self.record.to_bytes(),
        }
        folder = check_destination(out, overwrite, self._base_paths)
        write_tokenizer(folder, files)
        return folder


def extend(
    base: TokenizerSpec,
    corpus: CorpusSpec | None = None,
    *,
    add: int,
    method: str = "add",
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Extended:
    """Give a BPE tokenizer `add` new tokens from a corpus, or from a `donor` tokenizer.

    >>> extend("openai-community/gpt2", "hindi.txt", add=8000, join_marks=True, out="tokenizer")

    The `options` are `ExtensionRequest`'s fields. Without `out`, nothing is written until `save`.
    """
    request = ExtensionRequest(corpus=corpus, add=add, method=method, **options)
    extended = carry_out(base, request, out, overwrite, progress)
    for warning in extended.summary["warnings"]:
        _log.warning("%s", warning)
    return extended


def carry_out(
    base: TokenizerSpec,
    request: ExtensionRequest,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Extended:
    """`extend`, for a caller that shows the warnings itself."""
    # First of all, so that transformers loads while numba does.
    with checks.auto_tokenizer_ready() as reload, _without_cycle_collection():
        plan = plan_extension(base, request)
        if out is not None:  # Refuse before the work what would be refused after it.
            check_destination(out, overwrite, plan.base.paths)
        extended = _assemble(plan, reload, progress)
        if out is not None:
            extended.save(out, overwrite=overwrite)
    return extended


def check_destination(out: str | Path, overwrite: bool, base_paths: Collection[str]) -> Path:
    """The folder, if an extension may be written there. `overwrite` never reaches the base."""
    folder = output_folder(out)
    if not real_paths_in(folder).isdisjoint(base_paths):
        raise InputError(f"{out} holds the base, which resizing needs. Choose another --out.")
    if os.path.isfile(folder):  # noqa: PTH113 (pathlib raises on an overlong name)
        raise InputError(f"{out} is a file. Give a folder with --out.")
    if weights := files_in(folder, _WEIGHTS):
        raise InputError(
            f"{folder} holds a model's weights ({weights[0]}), which would not fit the new "
            "tokenizer. Choose another --out, and then run `montok resize`."
        )
    if not overwrite:
        refuse_other_tokenizer(folder)
    check_writable(folder)
    return folder


def _assemble(plan: ExtensionPlan, reload: checks.Reload | None, progress: Progress) -> Extended:
    """From text to a checked tokenizer, its record and its summary."""
    with needs_extra("train"):  # They import numba, which a dry run does without.
        from montok.extension import inputs, marks, methods, summary

    base, text = plan.base, inputs.read_inputs(plan, progress)
    found = script_of_text(text.examples)
    task = methods.Task(plan.request, text.chunks, plan.script or found, progress)
    grown = methods.grow(plan.start, task)
    if not grown.tokens:
        raise InputError(
            f"{plan.corpus or plan.request.donor} gives no token that {base.file.label} lacks. "
            "Give more text or a larger donor, and check --lang and --min-frequency."
            + (f" {methods.EXPAND_SKIPS_ASCII}" if plan.request.method == "expand" else "")
        )
    marks_cost = marks.cost_of_cutting_at_marks(plan.start, text, task)

    progress("Checking")
    files = {JSON_FILE: grown.file.content, **inherited_companions(plan.start, base.settings)}
    texts = checks.texts_to_try(base.file, text.examples, grown.tokens)
    reloaded = reload(files, texts) if reload else None  # It runs beside the other checks.
    after, record = grown.file.exact, methods.record_of(base, task, grown)
    checks.check_extension(base, after, record, texts)
    scores = [summary.score(each, base.tokenizer, after, record) for each in text.samples]
    if reloaded:
        checks.check_reloaded(reloaded, after, texts)
    report = summary.summarise(
        plan,
        record,
        scores,
        script_of_text=found,
        marks_cost=marks_cost,
        words_cleaned=text.words_cleaned,
        reloaded=reload is not None,
    )
    return Extended(grown.file.tokenizer, record, report, files, base.paths)


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """A vocabulary is a great many objects and no cycle. Searching them takes a tenth of a run."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # Left young, all of them would be searched at once, and twice. This only makes them old.
        if not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        if enabled:
            gc.enable()
