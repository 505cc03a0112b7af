"""Oracles and small helpers. Nothing here calls the code under test, except to hand it input."""

import csv
import io
import json
import os
import random
import shlex
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pyarrow.parquet
import pytest
import yaml
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "examples" / "sample"
ENGLISH = SAMPLE / "train" / "eng_latn.txt"
BENGALI = SAMPLE / "train" / "ben_beng.txt"

MARKS = r" ?[\p{L}\p{M}\u200C\u200D]+| ?\p{N}{1,3}| ?[^\s\p{L}\p{M}\p{N}]+|\s+(?!\S)|\s+"
QWEN35 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPECIAL = ("<|endoftext|>", "<|padding|>")

with TemporaryDirectory() as _folder:
    with suppress(OSError):
        Path(_folder, "link").symlink_to(".")
    HAS_SYMLINKS = Path(_folder, "link").is_symlink()

needs_symlinks = pytest.mark.skipif(
    not HAS_SYMLINKS, reason="Wine has no symbolic links, and on Windows they need a privilege"
)
needs_pipes = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Windows has no FIFOs")
needs_signals = pytest.mark.skipif(os.name == "nt", reason="Windows has no POSIX signals")
needs_any_file_name = pytest.mark.skipif(
    os.name == "nt", reason='Windows forbids <>:"|?* and control characters in file names'
)
needs_posix_shell = pytest.mark.skipif(os.name == "nt", reason="Windows has no POSIX shell")


def stock_pipeline(pretokenizer="marks", normalize="nfc"):
    tokenizer = Tokenizer(models.BPE())
    if normalize == "nfc":
        tokenizer.normalizer = normalizers.NFC()
    steps = [pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=pretokenizer == "gpt2")]
    if pretokenizer != "gpt2":
        pattern = {"marks": MARKS, "qwen35": QWEN35}.get(pretokenizer, pretokenizer)
        steps.insert(0, pre_tokenizers.Split(Regex(pattern), "isolated"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    return tokenizer


def stock_bpe(documents, vocab, *, min_frequency=2, special=SPECIAL, **pipeline):
    """What `tokenizers` learns."""
    tokenizer = stock_pipeline(**pipeline)
    trainer = trainers.BpeTrainer(
        vocab_size=vocab,
        min_frequency=min_frequency,
        special_tokens=list(special),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(documents, trainer)
    return tokenizer


def model_of(tokenizer):
    """The vocabulary and merges of a `Tokenizer` or of a `tokenizer.json` document."""
    text = json.dumps(tokenizer) if isinstance(tokenizer, dict) else tokenizer.to_str()
    model = json.loads(text)["model"]
    return model["vocab"], model["merges"]


def naive_merges(sequences, weights, new_ids, min_frequency, allowed=bool, note=bool):
    """BPE by its definition: count everything again for every merge."""
    merges = []
    for new in new_ids:
        counts = Counter()
        for sequence, weight in zip(sequences, weights, strict=True):
            for pair in pairwise(sequence):
                counts[pair] += weight
        best = next(filter(allowed, sorted(counts, key=lambda pair: (-counts[pair], pair))), None)
        if best is None or counts[best] < max(min_frequency, 1):
            break
        note(best)
        merges.append([*best, new])
        sequences = [_replaced(sequence, best, new) for sequence in sequences]
    return merges


def _replaced(sequence, pair, new):
    result = []
    for item in sequence:
        if result and (result[-1], item) == pair:
            result[-1] = new
        else:
            result.append(item)
    return result


def batches_of(documents, size=50):
    for start in range(0, len(documents), size):
        part = [document.encode() for document in documents[start : start + size]]
        yield SimpleNamespace(documents=part, place=lambda i, start=start: f"line {start + i + 1}")


def generated_lines(count, seed=0):
    """Lines of made-up words with a long tail, as real text has."""
    rng = random.Random(seed)
    words = ["".join(rng.choices("abcdeéжқ", k=rng.randint(1, 9))) for _ in range(3000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return [" ".join(rng.choices(words, weights, k=12)) for _ in range(count)]


def lines_of(path):
    return [line for line in path.read_text(encoding="utf-8").split("\n") if line.strip()]


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="\n")
    return path


def words_of(command):
    """As a shell splits it. On Windows a backslash escapes nothing."""
    return shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)


def json_lines(texts, field="text"):
    return "".join(json.dumps({"id": 1, field: text}) + "\n" for text in texts).encode()


def table(texts, delimiter=",", header=("id", "text")):
    buffer = io.StringIO()
    rows = [[7, text][-len(header) :] for text in texts]
    csv.writer(buffer, delimiter=delimiter).writerows([header, *rows])
    return buffer.getvalue().encode()


def parquet(texts, field="text"):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"id": range(len(texts)), field: texts}), buffer)
    return buffer.getvalue()


def snapshot(folder):
    """Every file and folder below `folder`, hidden ones too."""
    paths = sorted(folder.rglob("*"))
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() if p.is_file() else None for p in paths
    }


def write_recipe(folder, text="", **keys):
    """A recipe for the sample text. `keys` replace its top-level values."""
    recipe = {
        "languages": ["afr_latn", "eng_latn"],
        "corpus": f"{SAMPLE}/train/{{lang}}.txt",
        "eval": f"{SAMPLE}/eval/{{lang}}.txt",
        "tokenizers": {"bpe": {"vocab": [300, 350]}},
    }
    path = folder / "recipe.yaml"
    path.write_text(text or yaml.safe_dump(recipe | keys, sort_keys=False), encoding="utf-8")
    return path


def tokens_in(tokenizer, documents):
    return sum(map(len, tokenizer.encode_batch(documents)))
