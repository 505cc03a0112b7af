"""`montok.extend`, and the result that it shares with `montok.trim`."""

import json
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from montok.corpus import CorpusSpec
from montok.extension.base import Base
from montok.extension.checks import check_result
from montok.extension.plan import ExtensionPlan, ExtensionRequest
from montok.formats.extension_record import RECORD_FILE, SUMMARY_FILE, Extension
from montok.opening.lookup import TokenizerSpec
from montok.runtime.extras import needs_extra
from montok.runtime.files import check_writable, output_folder
from montok.runtime.progress import Progress, silent
from montok.suites.folders import files_in, real_paths_in, refuse_other_tokenizer, write_tokenizer
from montok_manifests.errors import InputError

_log = logging.getLogger(__name__)

_WEIGHTS = (
    *("*.safetensors", "*model*.bin", "*.pt", "*.pth", "*.ckpt"),
    *("*.gguf", "*.onnx", "*.h5", "*.msgpack"),
)


@dataclass(frozen=True)
class Extended:
    """What `montok.extend` and `montok.trim` return."""

    tokenizer: Tokenizer = field(repr=False)
    record: Extension = field(repr=False)
    summary: Mapping[str, Any]
    """The content of `summary.json`."""
    tokenizer_files: Mapping[str, bytes] = field(repr=False)
    """What transformers reads, by file name: `tokenizer.json`, its config and chat templates."""
    base: Base | None = field(default=None, repr=False, compare=False)

    def save(self, out: str | Path, *, overwrite: bool = False) -> Path:
        """Write a Hugging Face tokenizer folder with the record and the summary, and return it."""
        summary = json.dumps(self.summary, indent=2, ensure_ascii=False) + "\n"
        files = {
            **self.tokenizer_files,
            SUMMARY_FILE: summary.encode(errors="backslashreplace"),
            RECORD_FILE: self.record.to_bytes(),
        }
        folder = check_destination(out, overwrite, self.base)
        write_tokenizer(folder, files)
        return folder


def extend(
    base: TokenizerSpec,
    corpus: CorpusSpec | None = None,
    *,
    add: int | None = None,
    method: str = "add",
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Extended:
    """Give a tokenizer `add` new tokens, learned from a corpus or from a `donor` tokenizer.

    >>> extend("openai-community/gpt2", "hindi.txt", add=8000, out="tokenizer")

    The `options` are `ExtensionRequest`'s fields. Without `out`, nothing is written until `save`.
    """
    request = ExtensionRequest(corpus=corpus, add=add, method=method, **options)
    progress("Opening the base")
    plan = ExtensionPlan(base, request)
    if out is not None:
        check_destination(out, overwrite, plan.base)  # Refuse now, and not after the work.
    with needs_extra("train"):  # These modules import NumPy, which a dry run does not need.
        from montok.extension import inputs, methods, summary
        from montok.extension.record import record_of

    task = inputs.Task(plan, progress)
    grown = methods.grow(task)
    file = plan.base.stored_alike(grown.file)

    progress("Checking")
    record = record_of(task, grown)
    source = plan.donor if plan.donor and method == "swap" else plan.base.file
    files, warnings = check_result(plan.base, source, file, record, task.examples, grown.tokens)
    report = summary.summarise(task, file, record, warnings)
    return finish(Extended(file.tokenizer, record, report, files, plan.base), out, overwrite)


def finish(result: Extended, out: str | Path | None, overwrite: bool) -> Extended:
    """Save the result if there is a folder for it, and log its warnings."""
    if out is not None:
        result.save(out, overwrite=overwrite)
    for warning in result.summary["warnings"]:
        _log.warning("%s", warning)
    return result


def check_destination(out: str | Path, overwrite: bool, base: Base | None) -> Path:
    """Return the folder if a tokenizer may be written there. The base is never overwritten."""
    folder = output_folder(out)
    if base and not real_paths_in(folder).isdisjoint(base.paths):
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
