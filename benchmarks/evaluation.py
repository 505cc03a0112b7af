"""All metrics beside a bare encoding loop: `evaluation.py [speed] [commands] [memory]`.

Run it on an idle machine.
`$MONTOK_TEST_DATA` names the corpora; docs/benchmarks.md describes them. The loop is that of
`tokenizers` 1.0, which is installed into a scratch folder, or for a `.model` of `sentencepiece`.
"""

import json
import sys
from functools import partial
from pathlib import Path

from timing import Run, in_turns, run_benchmarks, run_montok, run_python

REPEATS = 3
TYPES = {
    "bpe": ("--vocab", 32768, "--size", "30mb"),
    "superbpe": ("--vocab", 32768, "--size", "30mb", "--transition", 0.8),
    "unigram": ("--vocab", 32768, "--size", "30mb"),
    "spbpe": ("--vocab", 8192, "--size", "5mb"),
    "spunigram": ("--vocab", 8192, "--size", "5mb"),
}
PEER = """
import sys
from itertools import islice
file, corpus = sys.argv[1:]
if file.endswith(".model"):
    from sentencepiece import SentencePieceProcessor
    encode = SentencePieceProcessor(model_file=file).Encode
else:
    from tokenizers import Tokenizer
    encode = Tokenizer.from_file(file).compile().encode_batch
lines = (line.removesuffix("\\n") for line in open(corpus, encoding="utf-8") if line.strip())
print(sum(sum(map(len, encode(batch))) for batch in iter(lambda: list(islice(lines, 1000)), [])))
"""


def trained(corpus: Path, suite: Path, type: str) -> Path:
    run_montok("train", corpus, "--lang", "vie_latn", "--type", type, *TYPES[type], "--out", suite)
    patterns = "*/*.model", "*/*/tokenizer.json", "*_tokenizers/*.json"
    return next(path for pattern in patterns for path in suite.glob(pattern))


def evaluate(file: Path, corpus: Path) -> Run:
    return run_montok("eval", file, "--corpus", corpus, "--json")


def speed(data: Path, scratch: Path) -> None:
    """Whole processes, which must count the same tokens."""
    corpus, library = data / "vie_latn.txt", str(scratch / "library")
    run_python("-m", "pip", "install", "-q", "--no-deps", "--target", library, "tokenizers==1.0.*")
    print("| Type | Only encoding | `montok eval` | Speed-up | Peak memory |")
    for type in TYPES:
        file = theirs = trained(corpus, scratch / type, type)
        if type == "unigram":
            run_montok(
                "export", file, "--to", "tokenizers-1", "--out", theirs := scratch / "1.json"
            )
        encode = partial(run_python, "-c", PEER, theirs, corpus, PYTHONPATH=library)
        peer, ours = in_turns(REPEATS, encode, partial(evaluate, file, corpus))
        if [result["tokens"] for result in json.loads(ours.output)] != peer.figures:
            sys.exit(f"For {type}, the peer counts {peer.figures[0]:,.0f} tokens, and we do not.")
        times = f"{peer.seconds:.1f} s | {ours.seconds:.1f} s | {peer.seconds / ours.seconds:.2f}x"
        print(f"| {type} | {times} | {ours.peak_mb:.0f} MB |", flush=True)


def commands(data: Path, scratch: Path) -> None:
    """`doctor`, `vocab` and `trim` beside `eval`, as whole processes on 50 MB."""
    corpus = data / "vie_latn.txt"
    arguments = trained(corpus, scratch / "suite", "bpe"), "--corpus", corpus, "--size", "50mb"
    more = {"eval": (), "doctor": (), "vocab": (), "trim": ("--out", scratch / "o", "--overwrite")}
    runs = in_turns(REPEATS, *(partial(run_montok, name, *arguments, *more[name]) for name in more))
    for name, run in zip(more, runs, strict=True):
        print(f"{name}: {run.seconds:.1f} s, {run.seconds / runs[0].seconds:.2f}x the time of eval")


def memory(data: Path, scratch: Path) -> None:
    """Each copy's words are new, so that the table of words is given every reason to grow."""
    corpus, twice = data / "vie_latn.txt", scratch / "twice.txt"
    with twice.open("wb") as out:
        for mark in (b" ", b"x "):
            with corpus.open("rb") as file:
                out.writelines(line.replace(b" ", mark) for line in file)
    run = evaluate(trained(corpus, scratch / "suite", "bpe"), twice)
    size = twice.stat().st_size / 1e6
    print(f"On {size:.0f} MB, with twice the distinct words: {run.peak_mb:.0f} MB")


if __name__ == "__main__":
    run_benchmarks(__doc__, speed, commands, memory)
