"""BPE training beside its peers: `bpe.py [start] [one] [large] [thai]`, with nothing else running.

`$MONTOK_TEST_DATA` names the corpora; docs/benchmarks.md describes them.
"""

from functools import partial
from pathlib import Path
from statistics import median

from timing import Run, in_turns, run_benchmarks, run_montok, run_python
from trainers import TRAINERS

HERE = Path(__file__).parent
VOCAB = 114688
REPEATS = 3
AS_THE_PEERS = "--pretokenizer", "gpt2", "--normalize", "none"
AS_THE_PEERS += "--merges", "bytes", "--counting", "occurrences"


def start(data: Path, scratch: Path) -> None:
    """What a user waits for before any work: the import, and the first run's compilation."""
    program = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"
    for module in ("montok", "tokenizers"):
        times = [run_python("-c", program.format(module)).figures[0] for _ in range(REPEATS)]
        print(f"import {module}: {median(times) * 1000:.1f} ms")
    sample = HERE.parent / "examples/sample/train/eng_latn.txt"
    command = ("train", sample, "--lang", "eng_latn", "--vocab", 300, "--out", scratch / "tiny")
    first, second = (run_montok(*command, NUMBA_CACHE_DIR=str(scratch / "code")) for _ in range(2))
    print(f"First run: {first.seconds:.1f} s. Second: {second.seconds:.1f} s.")


def train(corpus: Path, suite: Path, *options: str) -> Run:
    options += "--lang", "mul_zyyy", "--overwrite"
    return run_montok("train", corpus, "--vocab", VOCAB, "--out", suite, *options)


def beside(corpus: Path, suite: Path, *names: str, repeats: int = REPEATS) -> None:
    """The whole command, with its checks and card, against processes that only train."""
    peers = (partial(run_python, HERE / "trainers.py", n, corpus, VOCAB, "gpt2") for n in names)
    runs = in_turns(repeats, partial(train, corpus, suite, *AS_THE_PEERS), *peers)
    print(f"| {corpus.name} | Time | Ratio | Peak memory |")
    for name, run in zip(("montok train", *names), runs, strict=True):
        ratio = run.seconds / runs[0].seconds
        print(f"| {name} | {run.seconds:.1f} s | {ratio:.2f}x | {run.peak_mb:.0f} MB |")


def one(data: Path, scratch: Path) -> None:
    beside(data / "vie_latn.txt", scratch, *TRAINERS)


def large(data: Path, scratch: Path) -> None:
    beside(data / "mix.txt", scratch, "gigabpe")


def thai(data: Path, scratch: Path) -> None:
    """Under the default split, nearly all of a text without spaces is distinct pre-tokens."""
    corpus = data / "tha_thai.txt"
    run = train(corpus, scratch)
    each = run.peak_mb * 1e6 / corpus.stat().st_size
    print(f"Thai: {run.seconds:.1f} s, {run.peak_mb:.0f} MB, {each:.1f} bytes for each of text")


if __name__ == "__main__":
    run_benchmarks(__doc__, start, one, large, thai)
