"""Bits per byte: a model's loss in a unit that is comparable across tokenizers."""

import logging
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from operator import eq
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from montok.corpus import CorpusSpec, TextDigest, as_corpus, read_documents
from montok.formats.transformers_folder import CONFIG_FILE
from montok.models.checkpoint import ModelFolder, open_model, text_tokenizer
from montok.models.config import text_config
from montok.models.warming.options import SCORING_DTYPES, SCORING_WINDOW
from montok.runtime.extras import needs_extra
from montok.runtime.files import read_json
from montok.runtime.progress import Progress, silent
from montok.text.characters import nfc
from montok.text.round_trip import ids_of, measure, outer_spaces
from montok_manifests.errors import InputError, MontokError

log = logging.getLogger(__name__)

_BATCH_TOKENS = 1024  # Each token has a logit for every row, so this sets the peak memory.


@dataclass(frozen=True)
class BitsPerByte:
    model: str
    corpus: str
    bpb: float
    bits: float
    bytes: int
    tokens: int
    documents: int
    lossy_documents: int
    """The number of documents that were left out, because the tokenizer changes or drops text."""
    signature: str
    """Identifies the text and the settings. Compare two figures only if this is the same."""


def bits_per_byte(
    model: str | os.PathLike[str],
    corpus: CorpusSpec,
    *,
    window: int | None = None,
    stride: int | None = None,
    max_documents: int | None = None,
    device: str = "auto",
    dtype: str = "float32",
    progress: Progress = silent,
) -> BitsPerByte:
    """Score a causal language model, from a folder or the Hub, on each document of a corpus.

    The limit is in documents, since a limit in tokens would give each tokenizer a different text.
    """
    if dtype not in SCORING_DTYPES:
        raise InputError(f"--dtype cannot be {dtype!r}. Choose from {', '.join(SCORING_DTYPES)}.")
    if max_documents is not None and max_documents < 1:
        raise InputError(f"--max-documents cannot be {max_documents}. Give a positive number.")
    corpus = as_corpus(corpus)
    given = list(islice(read_documents(corpus), max_documents))
    folder = open_model(model)
    tokenizer = text_tokenizer(folder.tokenizer())
    start = start_token(folder, tokenizer)
    documents = _without_lossy(given, tokenizer, folder.label)
    texts = list(ids_of(tokenizer, documents))
    progress("Loading the model")
    with needs_extra("models"):
        from montok.models.torch_model import load_causal, on_device

    with on_device(device) as chosen:
        loaded = load_causal(folder, dtype, chosen)
        check_ids(loaded, folder.label, max(max([start, *ids]) for ids in texts))
        window, stride = window_and_stride(loaded, folder.label, window, stride)
        windows = [part for ids in texts for part in slide([start, *ids], window, stride)]
        bits = count_bits(loaded, windows, progress)
    if not math.isfinite(bits):
        raise MontokError(
            f"{folder.label} gives a loss of {bits} in {dtype}. "
            "Pass --dtype float32. If the same happens then, the model's weights are damaged."
        )
    digest, contents = TextDigest(), [document.encode() for document in documents]
    digest.add(str(corpus), contents)
    size = sum(map(len, contents))
    return BitsPerByte(
        model=folder.label,
        corpus=str(corpus),
        bpb=bits / size,
        bits=bits,
        bytes=size,
        tokens=sum(map(len, texts)),
        documents=len(documents),
        lossy_documents=len(given) - len(documents),
        signature=f"text:{digest.text().sha256[:12]}|window:{window}|stride:{stride}|dtype:{dtype}",
    )


class Window(NamedTuple):
    ids: Sequence[int]
    """The model reads all of these but the last."""
    scored: int
    """How many of the last ids count, because no earlier window has predicted them."""


def slide(ids: Sequence[int], window: int, stride: int, given: int = 1) -> Iterator[Window]:
    """Windows that predict each id after the `given` ones once, from at most `window` others."""
    done, end = given - 1, max(window, given - 1 + stride)
    while done < len(ids) - 1:
        end = min(end, len(ids) - 1)
        yield Window(ids[max(0, end - window) : end + 1], end - done)
        done, end = end, end + stride


def copying_windows(tokenizer: Tokenizer, sentence: str, start: int, window: int) -> list[Window]:
    """Windows that predict a sentence after that same sentence and a newline."""
    texts = [f"{sentence}\n", f"{sentence}\n{sentence}"]
    once, twice = (each.ids for each in tokenizer.encode_batch(texts, add_special_tokens=False))
    # The newline may merge with what follows it, so count the ids that both texts start with.
    shared = len(list(takewhile(bool, map(eq, once, twice))))
    return list(slide([start, *twice], window, max(window // 4, 1), given=1 + shared))


def count_bits(model: Any, windows: Sequence[Window], progress: Progress = silent) -> float:
    from montok.models.torch_model import summed_loss

    nats, done, total = 0.0, 0, sum(window.scored for window in windows)
    # The longest come first, so that padding is small and a lack of memory shows at once.
    waiting = sorted(windows, key=lambda window: (-len(window.ids), window.scored))
    while waiting:
        progress("Scoring tokens", done, total)
        batch = waiting[: max(1, _BATCH_TOKENS // len(waiting[0].ids))]
        nats += summed_loss(model, batch)
        done += sum(window.scored for window in batch)
        del waiting[: len(batch)]
    return nats / math.log(2)


def start_token(folder: ModelFolder, tokenizer: Tokenizer) -> int:
    """The id of BOS, or else of EOS, to put before each document.

    Without it, a document's first token would cost nothing, which would favour long tokens.
    """
    if (start := special_id(folder, tokenizer, "bos", "eos")) is None:
        raise InputError(
            f"{folder.label} has no BOS or EOS token to start a document with. "
            "Set bos_token_id in its config.json."
        )
    return start


def special_id(folder: ModelFolder, tokenizer: Tokenizer, *roles: str) -> int | None:
    """The id for the first of `roles`, such as `bos`, that the tokenizer or the model defines."""
    named = read_json(folder.path / CONFIG_FILE) or {}
    for role in roles:
        token = named.get(f"{role}_token")
        token = token.get("content") if isinstance(token, dict) else token
        from_tokenizer = tokenizer.token_to_id(token) if isinstance(token, str) else None
        from_model = text_config(folder.config).get(f"{role}_token_id")
        for id in (from_tokenizer, *(from_model if isinstance(from_model, list) else [from_model])):
            if isinstance(id, int) and 0 <= id < tokenizer.get_vocab_size():
                return id
    return None


def check_ids(model: Any, label: str, highest: int) -> None:
    if highest >= (rows := len(model.get_input_embeddings().weight)):
        raise InputError(
            f"{label} has {rows:,} embedding rows, but its tokenizer has the id {highest:,}. "
            "Run `montok resize`, and give the folder that it writes."
        )


def context_of(model: Any) -> float:
    """The model's context length in tokens, or infinity if its configuration states none."""
    config = model.config.get_text_config()
    limits = (getattr(config, key, None) for key in ("max_position_embeddings", "max_seq_len"))
    return next((limit for limit in limits if limit and limit > 0), math.inf)


def window_and_stride(
    model: Any, label: str, window: int | None = None, stride: int | None = None
) -> tuple[int, int]:
    limit = context_of(model)
    window = int(min(SCORING_WINDOW, limit)) if window is None else window
    stride = max(1, window // 4) if stride is None else stride
    if window > limit:
        raise InputError(f"{label} reads at most {limit:,} tokens. Lower --window to that.")
    if not 1 <= stride <= window:
        raise InputError(
            f"A window of {window} cannot move by {stride}. Give a --stride from 1 to the --window."
        )
    return window, stride


def _without_lossy(documents: list[str], tokenizer: Tokenizer, label: str) -> list[str]:
    """Text that a tokenizer loses would cost no bits, so documents that lose any are not scored."""
    # Neither a prefix space nor another way to write the same character is a loss.
    lossy = set(measure(tokenizer, documents, nfc, outer_spaces).lost)
    kept = [document for document in documents if document not in lossy]
    count = len(documents) - len(kept)
    cause = f"The tokenizer of {label} changes or drops text in {count:,} of {len(documents):,}"
    if not kept:
        raise InputError(f"{cause} documents. Give text that it decodes as it was written.")
    if lossy:
        log.warning(f"{cause} documents, so the figure is for the other {len(kept):,}.")
    return kept
