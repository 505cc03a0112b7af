"""What must hold before an extension is written. A fault here is never left to the user."""

import gc
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

from tokenizers import Tokenizer

from montok.evaluation.checks import lost_text, unreachable_tokens
from montok.extension.base import OpenedBase
from montok.formats.extension_record import Extension
from montok.formats.tokenizer_json import TokenizerFile
from montok.runtime.files import write_together
from montok.runtime.workers import ChildProcess
from montok.text.round_trip import EDGE_CASE_STRINGS, measure
from montok_manifests.errors import ValidationError

Reloaded = Future[list[list[int]]]
"""The ids that AutoTokenizer gives for some texts, special tokens included."""
Reload = Callable[[Mapping[str, bytes], Sequence[str]], Reloaded]

_EXAMPLES_TO_TRY = 100


def texts_to_try(base: TokenizerFile, examples: Sequence[str], new: Sequence[str]) -> list[str]:
    """Edge-case strings, some of the corpus, and the base's added tokens between `new` tokens."""
    texts = (base.bytes_of(token).decode(errors="ignore") for token in reversed(new))
    added = sorted(token["content"] for token in base.added_tokens)[:_EXAMPLES_TO_TRY]
    between = [text + token + text for token, text in zip(added, texts, strict=False)]
    return [*EDGE_CASE_STRINGS, *examples[:: 1 + len(examples) // _EXAMPLES_TO_TRY], *between]


def check_extension(
    base: OpenedBase, after: Tokenizer, record: Extension, texts: list[str]
) -> None:
    expected = {token: record.id_map[id] for token, id in base.file.vocab.items()}
    expected |= {token.token: token.id for token in record.tokens}
    moved = [token for token, id in expected.items() if after.token_to_id(token) != id]
    fault = (
        (moved and f"tokens that lost their ids, such as {moved[0]!r}")
        or _unreachable(after, [token.id for token in record.tokens])
        or lost_text(_newly_lost(base.tokenizer, after, texts))
    )
    if fault:
        raise ValidationError(
            f"Extending {base.file.label} gave {fault}. "
            "Nothing was written. Try another --method, and please report this."
        )


def _unreachable(after: Tokenizer, ids: Sequence[int]) -> str | None:
    model = after.model
    # With `ignore_merges`, the model would find any token by looking it up.
    ignore_merges, model.ignore_merges = model.ignore_merges, False
    fault = unreachable_tokens(after, ids=ids)
    model.ignore_merges = ignore_merges
    return fault


def _newly_lost(before: Tokenizer, after: Tokenizer, texts: Sequence[str]) -> list[str]:
    lost = measure(after, texts).lost
    return sorted({*lost} - {*measure(before, lost).lost})


# Opening the files as their users will, with AutoTokenizer


@contextmanager
def auto_tokenizer_ready() -> Iterator[Reload | None]:
    """None where transformers is not installed.

    Importing it takes a good part of a run, and twice as long with torch. So that happens
    meanwhile, in a process of its own that does without torch.
    """
    with ExitStack() as stack:
        if find_spec("transformers") is None:
            yield None
        elif "transformers" in sys.modules:
            pool = stack.enter_context(ThreadPoolExecutor(1))
            yield lambda files, texts: pool.submit(_reload, files, texts)
        else:
            child = stack.enter_context(ChildProcess("opens it", prepare=_import_transformers))
            pool = stack.enter_context(ThreadPoolExecutor(1))
            yield lambda files, texts: pool.submit(lambda: child.call(_reload, files, texts))


def check_reloaded(reloaded: Reloaded, tokenizer: Tokenizer, texts: Sequence[str]) -> None:
    advice = "Nothing was written. Check the tokenizer_config.json of the base."
    if error := reloaded.exception():
        reason = str(error).rstrip(".")
        raise ValidationError(f"AutoTokenizer cannot open the result: {reason}. {advice}")
    expected = tokenizer.encode_batch_fast(texts)
    for text, ids, encoding in zip(texts, reloaded.result(), expected, strict=True):
        if ids != encoding.ids:
            raise ValidationError(
                f"AutoTokenizer and tokenizer.json give other ids for {text[:60]!r}. {advice}"
            )


def _import_transformers() -> None:
    gc.disable()  # The process is short, and its imports make little garbage among many objects.
    sys.modules["torch"] = None  # type: ignore[assignment]
    from transformers import AutoTokenizer, PreTrainedTokenizerFast  # noqa: F401


def _reload(files: Mapping[str, bytes], texts: Sequence[str]) -> list[list[int]]:
    from transformers import AutoTokenizer

    with tempfile.TemporaryDirectory() as folder:
        write_together(Path(folder), files)
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    tokenizer.backend_tokenizer.model.dropout = None
    ids: list[list[int]] = tokenizer(list(texts), verbose=False)["input_ids"]
    return ids
