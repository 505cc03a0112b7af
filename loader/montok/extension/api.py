"""`montok.extend`: plan, learn, check, and only then write."""

import gc
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from montok.extension.plan import CorpusSpec, Plan, Request, plan_extension
from montok.extension.reloading import auto_tokenizer_ready
from montok.extension.result import Extended, check_free
from montok.runtime.extras import needs_extra
from montok.runtime.files import output_folder
from montok.runtime.progress import Progress, silent
from montok.suites.lookup import TokenizerSpec
from montok_manifests.errors import InputError

_log = logging.getLogger(__name__)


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

    The `options` are the fields of `Request`. Without `out`, nothing is written until `save`.
    """
    request = Request(corpus=corpus, add=add, method=method, **options)
    extended = carry_out(base, request, out, overwrite, progress)
    for warning in extended.summary["warnings"]:
        _log.warning("%s", warning)
    return extended


def carry_out(
    base: TokenizerSpec,
    request: Request,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Extended:
    """`extend`, for a caller that shows the warnings itself."""
    # First of all, so that transformers loads while numba does.
    with auto_tokenizer_ready() as reload, _without_cycle_collection():
        plan = plan_extension(base, request)
        if out is not None:
            check_destination(plan, out, overwrite)
        with needs_extra("train"):
            from montok.extension.assembling import assemble

        extended = assemble(plan, reload, progress)
        if out is not None:
            extended.save(out, overwrite=overwrite)
    return extended


def check_destination(plan: Plan, out: str | Path, overwrite: bool) -> None:
    """Refuse before the work what would be refused after it, and never replace the base."""
    folder, opened = output_folder(out), plan.base.opened
    own = Path(opened.folder, "tokenizer.json") if opened.folder else opened.label
    if os.path.realpath(folder / "tokenizer.json") == os.path.realpath(os.path.expanduser(own)):
        raise InputError(f"{out} holds the base, which resizing needs. Choose another --out.")
    if os.path.isfile(folder):  # noqa: PTH113 (pathlib raises on an overlong name)
        raise InputError(f"{out} is a file. Give a folder with --out.")
    check_free(folder, overwrite)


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
