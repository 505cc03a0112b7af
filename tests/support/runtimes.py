"""Other programs that run tokenizers. `make runtimes` installs them, and tests skip without."""

import json
import os
import random
import shutil
import subprocess
from functools import cache
from pathlib import Path
from unittest import mock

import pytest
import tiktoken
from tiktoken.load import load_tiktoken_bpe
from tokenizers import Tokenizer

from support import ROOT, SAMPLE, lines_of

RUNTIMES = Path(os.environ.get("MONTOK_TEST_RUNTIMES", ROOT / ".venv/runtimes")).absolute()
LLAMA_BIN, LLAMA_SOURCE = RUNTIMES / "llama/bin", RUNTIMES / "llama.cpp"
NODE_MODULES = RUNTIMES / "node_modules"

_PARTS = (
    *"aaeebsStTdmrlv'''    \n\n\r\t0123456789.,!?-/()<>|_\\\"",
    *"\u00a0\u3000\u2028\u0085\u200c\u200d\u0301\u0323\u0338\u2581é٣½Ⅻжқкеকো়क़ि्ก้中한😀",
    *("  ", "'ll", "'RE", "\r\n", "the", " and", "1000", "\u1112\u1161", "<0x41>"),
)
_ENCODE = """
import { readFileSync } from "node:fs";
import { Tokenizer } from "@huggingface/tokenizers";
const { path, texts } = JSON.parse(readFileSync(0, "utf8"));
const tokenizer = new Tokenizer(JSON.parse(readFileSync(path, "utf8")), {});
console.log(JSON.stringify(texts.map((text) => tokenizer.encode(text).ids)));
"""


def _needing(path):
    return pytest.mark.skipif(not path.exists(), reason=f"`make runtimes` installs {path.name}")


needs_llama_cpp = _needing(LLAMA_BIN / "llama-tokenize")
needs_converter = _needing(LLAMA_SOURCE / "convert_hf_to_gguf.py")
needs_javascript = _needing(NODE_MODULES / "@huggingface/tokenizers")


@pytest.fixture
def llama_cpp_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{LLAMA_BIN}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def no_llama_cpp(llama_cpp_on_path, monkeypatch):
    monkeypatch.setenv("PATH", "")


def code():
    """Some Python, in pieces of several lines."""
    return (ROOT / "loader/montok/runtime/files.py").read_text(encoding="utf-8").split("\n\n")


@cache
def hard_texts():
    """Seeded random strings, code and the sample."""
    rng = random.Random(0)
    texts = ["".join(rng.choices(_PARTS, k=rng.randint(1, 20))) for _ in range(2000)]
    sample = [line for path in sorted(SAMPLE.glob("*/*.txt")) for line in lines_of(path)]
    return texts + code() + sample


def llama_cpp_ids(gguf, text, *options):
    program = LLAMA_BIN / "llama-tokenize"
    command = program, "-m", gguf, "--stdin", "--ids", "--no-escape", "--log-disable", *options
    return json.loads(subprocess.check_output(command, input=text.encode()))


def differing_in_llama_cpp(gguf, tokenizer, texts, end="<|endoftext|>"):
    """One run for all texts, which a special token keeps apart."""
    theirs = [[]]
    for id in llama_cpp_ids(gguf, end.join(texts), "--no-bos"):
        theirs.append([]) if id == tokenizer.token_to_id(end) else theirs[-1].append(id)
    return differing(tokenizer, texts, theirs)


def differing(tokenizer, texts, theirs):
    ours = tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    return [text for text, own, ids in zip(texts, ours, theirs, strict=True) if own.ids != ids]


def differing_in_tiktoken(table, tokenizer, texts):
    """With tiktoken's own reader of tables."""
    settings = json.loads(table.with_name(f"{table.name}.json").read_text())
    keywords = {key: settings[key] for key in ("pat_str", "special_tokens")}
    with mock.patch.dict(os.environ, TIKTOKEN_CACHE_DIR=""):
        ranks = load_tiktoken_bpe(str(table))
    encoding = tiktoken.Encoding("t", mergeable_ranks=ranks, **keywords)
    return differing(tokenizer, texts, [encoding.encode(t, allowed_special="all") for t in texts])


def differing_in_javascript(path, texts):
    theirs = json.loads(run_javascript(_ENCODE, json.dumps({"path": str(path), "texts": texts})))
    return differing(Tokenizer.from_file(str(path)), texts, theirs)


def run_javascript(program, stdin=""):
    """In the current folder, which gets the packages."""
    if not Path("node_modules").exists():
        Path("node_modules").symlink_to(NODE_MODULES)
    command = shutil.which("node"), "--input-type=module", "--eval", program
    return subprocess.check_output(command, input=stdin, encoding="utf-8")
