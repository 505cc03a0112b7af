"""All metrics beside a bare `encode_batch` loop: `evaluation.py [TOKENIZER]...`.

`$MONTOK_TEST_DATA` names the corpora; docs/benchmarks.md describes them. Without arguments it
trains a BPE and a SentencePiece BPE `.model`, whose distinct chunks are counted once each, and a
SuperBPE and a Unigram `.model`, whose documents are encoded whole. For a `.model`, the bare loop is
that of `sentencepiece`.
"""

import os
import sys
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

from timing import run_python

LINES_PER_CALL = 1000
PART = 30 * 10**6


def bare(tokenizer: str, corpus: str) -> int:
    from montok.formats.tokenizer_json import TokenizerFile
    from montok.suites.lookup import open_tokenizer

    file, tokens = open_tokenizer(tokenizer).file, 0
    if isinstance(file, TokenizerFile):
        encode_batch = partial(file.tokenizer.encode_batch, add_special_tokens=False)
    else:
        encode_batch = file.processor.Encode
    with Path(corpus).open(encoding="utf-8") as text:
        lines = (line.removesuffix("\n") for line in text if line.strip())
        while batch := list(islice(lines, LINES_PER_CALL)):
            tokens += sum(map(len, encode_batch(batch)))
    return tokens


def ours(tokenizer: str, corpus: str) -> int:
    import montok

    return montok.evaluate(tokenizer, corpus).tokens


def compare(tokenizer: object, corpus: Path) -> None:
    """Each side is a process of its own, timed from its start to its end."""
    theirs, mine = (run_python(__file__, side, tokenizer, corpus) for side in SIDES)
    (tokens, their_cpu), (my_tokens, my_cpu) = theirs.figures, mine.figures
    if tokens != my_tokens:
        sys.exit(f"The counts differ: {tokens:.0f} and {my_tokens:.0f}.")
    print(
        f"| {Path(str(tokenizer)).name.replace('tokenizer.json', 'superbpe')} | {size_of(corpus)} "
        f"| {theirs.seconds:.1f} s | {mine.seconds:.1f} s | {theirs.seconds / mine.seconds:.1f}x "
        f"| {their_cpu:.0f} s and {my_cpu:.0f} s | {mine.peak_mb:.0f} MB |",
        flush=True,
    )


def size_of(corpus: Path) -> str:
    return f"{corpus.stat().st_size / 1e6:.0f} MB"


def main(data: Path, scratch: Path, tokenizers: list[str]) -> None:
    corpus, part, twice = data / "vie_latn.txt", scratch / "part.txt", scratch / "twice.txt"
    with corpus.open("rb") as file:
        part.write_bytes(file.read(PART) + file.readline())
    rows = [(tokenizer, corpus) for tokenizer in tokenizers]
    if not rows:
        train = ("-m", "montok_publisher", "train", part, "--lang", "vie_latn", "--out", scratch)
        run_python(*train, "--vocab", 32768)
        run_python(*train, "--vocab", 32768, "--type", "superbpe", "--transition", 0.8)
        for type in ("spbpe", "spunigram"):
            run_python(*train, "--vocab", 8192, "--type", type, "--size", "5mb")
        rows = [
            (next(scratch.glob("bpe*/*.json")), corpus),
            (next(scratch.glob("superbpe*/*/tokenizer.json")), part),
            *((model, corpus) for model in sorted(scratch.glob("sp*/*.model"))),
        ]
    print("| Tokenizer | Text | `encode_batch` | `evaluate` | Speed-up | CPU times | Memory |")
    for row in rows:
        compare(*row)
    # Each copy's words are new, so that the table of chunks is given every reason to grow.
    with twice.open("wb") as out:
        for mark in (b" ", b"x "):
            with corpus.open("rb") as file:
                out.writelines(line.replace(b" ", mark) for line in file)
    run = run_python(__file__, "--ours", rows[0][0], twice)
    print(f"On {size_of(twice)}, with twice the distinct words: {run.peak_mb:.0f} MB")


SIDES = {"--bare": bare, "--ours": ours}

if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in SIDES:
        print(SIDES[sys.argv[1]](*sys.argv[2:]), time.process_time())
    elif "MONTOK_TEST_DATA" in os.environ:
        with tempfile.TemporaryDirectory() as folder:
            main(Path(os.environ["MONTOK_TEST_DATA"]), Path(folder), sys.argv[1:])
    else:
        sys.exit(__doc__)
