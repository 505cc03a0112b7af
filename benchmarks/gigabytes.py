"""Train on 3 GB whose words do not merely repeat: `gigabytes.py [bpe] [superbpe]`.

The corpus is `mix.txt` of `$MONTOK_TEST_DATA` ten times over, each time with other consonants.
`superbpe` needs about 16 GB of memory for the whole text.
"""

import json
import sys
from pathlib import Path

import numpy as np

from bpe import beside
from timing import run_benchmarks, run_montok, run_python

PERMUTATIONS = 10
LATIN = np.frombuffer(b"bcdfghjklmnpqrstvwxz", np.uint8)
THAI = np.arange(0x81, 0xAF, dtype=np.uint8)  # The last bytes, which follow E0 B8.
CAPITAL = 0x20


def permuted(corpus: Path, scratch: Path) -> Path:
    """Made in a process of its own, since a child's peak memory starts from that of its parent."""
    run_python(__file__, "--permute", corpus, out := scratch / "permuted.txt")
    return out


def write_permutations(corpus: Path, out: Path) -> None:
    original, random = corpus.read_bytes(), np.random.default_rng(0)
    text = np.frombuffer(original, np.uint8)
    places = 2 + np.flatnonzero((text[:-2] == 0xE0) & (text[1:-1] == 0xB8))
    (latin, thai), last_bytes = np.tile(np.arange(256, dtype=np.uint8), (2, 1)), text[places]
    with out.open("wb") as file:
        for _ in range(PERMUTATIONS):
            text = np.frombuffer(bytearray(original.translate(latin.tobytes())), np.uint8)
            text[places] = thai[last_bytes]
            text.tofile(file)
            thai[THAI], latin[LATIN] = random.permutation(THAI), random.permutation(LATIN)
            latin[LATIN - CAPITAL] = latin[LATIN] - CAPITAL


def bpe(data: Path, scratch: Path) -> None:
    beside(permuted(data / "mix.txt", scratch), scratch / "suite", "gigabpe", repeats=1)


def superbpe(data: Path, scratch: Path) -> None:
    """The second stage on a sample and on the whole text, scored on the same held-out text."""
    corpus, tokens = permuted(data / "mix.txt", scratch), []
    # Under the default split, the distinct Thai alone would need more than 4 GB in the first stage.
    options = "--type", "superbpe", "--vocab", 262144, "--pretokenizer", "gpt2"
    for memory in ("4gb", "64gb"):
        suite = "--lang", "mul_zyyy", "--out", scratch / memory
        run = run_montok("train", corpus, *options, *suite, "--memory", memory)
        manifest = json.loads((scratch / memory / "manifests/mul_zyyy.json").read_bytes())
        (entry,) = manifest["tokenizers"]
        tokens.append(entry["scores"][0]["tokens"])
        share = entry.get("sampled") or 1
        figures = f"{run.seconds:.0f} s, {run.peak_mb:.0f} MB, {tokens[-1]:,} tokens"
        print(f"--memory {memory}: {share:.1%} of the text, {figures}", flush=True)
    if share < 1:
        sys.exit("This machine has too little memory for the whole text.")
    print(f"The sample changes the tokens by {tokens[0] / tokens[1] - 1:+.2%}.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--permute"]:
        write_permutations(*map(Path, sys.argv[2:]))
    else:
        run_benchmarks(__doc__, bpe, superbpe)
