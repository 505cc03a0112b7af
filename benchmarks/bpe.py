"""BPE training beside its peers: `bpe.py [start] [one] [grid]`, with nothing else running.

`$MONTOK_TEST_DATA` names the corpora; docs/benchmarks.md describes them.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from timing import run_python
from trainers import TRAINERS

HERE = Path(__file__).parent
GRID = "6144,8192,16384,32768,49152,65536,81920,98304,114688,262144"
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


def grid(data: Path, scratch: Path) -> None:
    """MonTok's ten sizes, written and validated, against ten times one `tokenizers` run."""
    corpus, suite, saved = data / "mix.txt", scratch / "grid", scratch / "peer.json"
    # With --eval all of the corpus trains, so that the two results can be compared.
    scored_on = [
        f"--eval={data}/flores/dev/{lang}.txt" for lang in ("vie_latn", "eng_latn", "tha_thai")
    ]
    command = ("train", corpus, "--lang", "mul_zyyy", "--vocab", GRID, "--out", suite, *scored_on)
    ours = run_python("-m", "montok_publisher", *command)
    peer = run_python(HERE / "trainers.py", "tokenizers", corpus, VOCAB, "marks", saved)

    files = sorted(suite.glob("*_tokenizers/*.json"))
    (same_size,) = (path for path in files if f"_{VOCAB}_" in path.name)
    models = [json.loads(path.read_bytes())["model"] for path in (same_size, saved)]
    if len(files) != 10 or any(models[0][key] != models[1][key] for key in ("vocab", "merges")):
        sys.exit("A size is missing, or the merges differ from those of tokenizers.")
    print(f"montok, ten sizes: {ours.seconds:.1f} s, {ours.peak_mb:.0f} MB")
    print(f"tokenizers, one size, the same merges: {peer.figures[-1]:.1f} s, {peer.peak_mb:.0f} MB")
    print(f"Ten runs of tokenizers take {10 * peer.figures[-1] / ours.seconds:.0f}x as long.")


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (start, one, grid)}
    if "MONTOK_TEST_DATA" not in os.environ or not set(sys.argv[1:]) <= set(benchmarks):
        sys.exit(__doc__)
    run_python(HERE / "trainers.py", "montok", __file__, 300, "marks")  # Compiles the kernels.
    for name in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as folder:
            benchmarks[name](Path(os.environ["MONTOK_TEST_DATA"]), Path(folder))
