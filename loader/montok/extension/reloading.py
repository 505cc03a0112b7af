"""Open a written folder as its users will, with AutoTokenizer, and compare the ids.

Importing transformers takes a good part of a run, and twice as long with torch. So it happens
meanwhile, in a process of its own that does without torch: this module, run as a program.
"""

import gc
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from tokenizers import Tokenizer

from montok.runtime.files import write_together
from montok_manifests.errors import ValidationError

Reload = Callable[[str, Sequence[str]], list[list[int]]]
"""From a folder and texts to their ids, special tokens included."""


@contextmanager
def auto_tokenizer_ready() -> Iterator[Reload | None]:
    """None where transformers is not installed."""
    if find_spec("transformers") is None:
        yield None
    elif "transformers" in sys.modules:
        yield _reload
    else:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        # -P keeps the current folder, which may be a downloaded model's, off the import path.
        with subprocess.Popen([sys.executable, "-P", "-m", __name__], **pipes) as process:  # type: ignore[call-overload]
            try:
                yield partial(_ask, process)
            finally:
                process.kill()


@contextmanager
def reloading(
    reload: Reload | None, files: Mapping[str, bytes], texts: Sequence[str]
) -> Iterator[Callable[[Tokenizer], None]]:
    """Reload `files` while the block runs. It is given a function that compares the ids."""
    if reload is None:
        yield lambda tokenizer: None
        return
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
        write_together(Path(folder), files)
        yield partial(_compare, texts, pool.submit(reload, folder, texts))


def _compare(texts: Sequence[str], reloaded: Future[list[list[int]]], tokenizer: Tokenizer) -> None:
    advice = "Nothing was written. Check the tokenizer_config.json of the base."
    if error := reloaded.exception():
        raise ValidationError(f"AutoTokenizer cannot open the result: {error}. {advice}")
    expected = tokenizer.encode_batch_fast(texts)
    for text, ids, encoding in zip(texts, reloaded.result(), expected, strict=True):
        if ids != encoding.ids:
            raise ValidationError(
                f"AutoTokenizer and tokenizer.json give other ids for {text[:60]!r}. {advice}"
            )


def _reload(folder: str, texts: Sequence[str]) -> list[list[int]]:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    tokenizer.backend_tokenizer.model.dropout = None
    ids: list[list[int]] = tokenizer(list(texts), verbose=False)["input_ids"]
    return ids


def _ask(process: "subprocess.Popen[bytes]", folder: str, texts: Sequence[str]) -> list[list[int]]:
    answer, log = process.communicate(json.dumps([folder, texts]).encode())
    if process.returncode:
        lines = log.decode(errors="replace").strip().splitlines()
        raise RuntimeError(lines[-1] if lines else f"its process ended with {process.returncode}")
    ids: list[list[int]] = json.loads(answer.splitlines()[-1])
    return ids


def _answer() -> None:
    gc.disable()  # The process is short, and its imports make little garbage among many objects.
    sys.modules["torch"] = None  # type: ignore[assignment]
    from transformers import AutoTokenizer, PreTrainedTokenizerFast  # noqa: F401

    print(f"\n{json.dumps(_reload(*json.load(sys.stdin)))}", flush=True)
    os._exit(0)  # Taking transformers apart again would keep the caller waiting.


if __name__ == "__main__":
    _answer()
