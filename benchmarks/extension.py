"""The whole `montok extend` command beside bpe-continue: `extension.py`, with nothing else running.

`$MONTOK_TEST_DATA` names the corpora. SmolLM2's tokenizer is downloaded before the clock starts.
"""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from tokenizers import Tokenizer

from montok.suites.lookup import open_tokenizer
from montok.text.round_trip import measure
from timing import run_python

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
ADD = 30000
REPEATS = 3

PEER = """
import sys
from bpe_continue import continue_training
base, corpus, size, out = sys.argv[1:]
continue_training(base, files=corpus, vocab_size=int(size), show_progress=False).save(out)
"""


def compare(data: Path, scratch: Path) -> None:
    """Whole processes, from the files to a saved tokenizer. They take turns, so noise hits both."""
    base, corpus = open_tokenizer(BASE), data / "vie_latn.txt"
    size = base.file.tokenizer.get_vocab_size() + ADD
    options = ("--corpus", corpus, "--add", ADD, "--out", scratch, "--overwrite")
    ours = ("-m", "montok_publisher", "extend", base.folder, *options)
    peer = ("-c", PEER, f"{base.folder}/tokenizer.json", corpus, size, scratch / "peer.json")
    run_python(*ours, "--size", "1mb")  # Compiles the kernels.
    rounds = [(run_python(*ours), run_python(*peer)) for _ in range(REPEATS)]

    flores = (data / "flores/devtest/vie_latn.txt").read_text(encoding="utf-8").splitlines()
    our_seconds = median(run.seconds for run, _ in rounds)
    print("| Tool | Whole process | Ratio | Memory | FLORES fertility |")
    tools = (("montok", "tokenizer.json"), ("bpe-continue", "peer.json"))
    for (name, file), runs in zip(tools, zip(*rounds, strict=True), strict=True):
        tokenizer = Tokenizer.from_file(str(scratch / file))
        if tokenizer.get_vocab_size() != size:
            sys.exit(f"{name} made {tokenizer.get_vocab_size():,} tokens, not {size:,}.")
        seconds, peak = median(run.seconds for run in runs), max(run.peak_mb for run in runs)
        fertility = measure(tokenizer, flores, str).fertility
        speed = f"{seconds:.1f} s | {seconds / our_seconds:.1f}x"
        print(f"| {name} | {speed} | {peak:.0f} MB | {fertility:.3f} |")


if __name__ == "__main__":
    if "MONTOK_TEST_DATA" not in os.environ or sys.argv[1:]:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(os.environ["MONTOK_TEST_DATA"]), Path(folder))
