"""BPE training beside its peers: `bpe.py [start] [one]`, with nothing else running.

`$MONTOK_TEST_DATA` names the corpora; docs/benchmarks.md describes them.
"""

from pathlib import Path
from statistics import median

from timing import run_benchmarks, run_python
from trainers import TRAINERS

HERE = Path(__file__).parent
VOCAB = 114688
REPEATS = 5


def start(data: Path, scratch: Path) -> None:
    """What a user waits for before any work: the import, and the first run's compilation."""
    program = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"
    for module in ("montok", "tokenizers"):
        times = [run_python("-c", program.format(module)).figures[0] for _ in range(REPEATS)]
        print(f"import {module}: {median(times) * 1000:.1f} ms")
    sample = HERE.parent / "examples/sample/train/eng_latn.txt"
    command = ("train", sample, "--lang", "eng_latn", "--vocab", 300, "--out", scratch / "tiny")
    first, second = (
        run_python("-m", "montok_publisher", *command, NUMBA_CACHE_DIR=str(scratch / "kernels"))
        for _ in range(2)
    )
    print(f"First run: {first.seconds:.1f} s. Second: {second.seconds:.1f} s.")


def one(data: Path, scratch: Path) -> None:
    """One size, from file to merges. The trainers take turns, so that noise hits all alike."""
    work = (data / "vie_latn.txt", VOCAB, "gpt2")
    rounds = [
        {name: run_python(HERE / "trainers.py", name, *work) for name in TRAINERS}
        for _ in range(REPEATS)
    ]
    ours = median(runs["montok"].figures[-1] for runs in rounds)
    print("| Trainer | File to merges | Ratio | With first-use loading | Whole process | Memory |")
    for name in TRAINERS:
        runs = [runs[name] for runs in rounds]
        warm = median(run.figures[-1] for run in runs)
        cold = median(sum(run.figures) for run in runs)
        whole, peak = median(run.seconds for run in runs), max(run.peak_mb for run in runs)
        times = f"{warm:.2f} s | {warm / ours:.1f}x | {cold:.2f} s | {whole:.2f} s"
        print(f"| {name} | {times} | {peak:.0f} MB |")


if __name__ == "__main__":
    run_benchmarks(__doc__, start, one)
