"""Tokenizers in llama.cpp and tiktoken: `runtimes.py [split] [ids] [encoding] [model]`.

`$MONTOK_TEST_DATA` names the corpora; docs/benchmarks.md describes them. `make runtimes` installs
llama.cpp. `$MONTOK_MODEL` may name a model that `adapt --for llama.cpp` has written already.
"""

import os
import subprocess
import sys
import time
import unicodedata
from pathlib import Path

import montok
from montok.corpus import Corpus, Reading, read_documents
from montok.learning.counts.pretokens import count_corpus
from montok_publisher import Job, Pipeline, train
from timing import flores, run_benchmarks, run_montok

RUNTIMES = Path(
    os.environ.get("MONTOK_TEST_RUNTIMES", Path(__file__).parents[1] / ".venv/runtimes")
)
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
FOR, VOCAB, REPEATS = "llama.cpp", 16384, 5
PROMPT = "भारत एक बहुत बड़ा देश है और यहाँ के लोग"


def cpu_seconds(work, *arguments) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def split(data: Path, scratch: Path) -> None:
    """Cutting and counting text that is in memory, on one thread. The splits take turns."""
    print("| Corpus | marks | qwen35 | Ratio |")
    for lang in ("eng_latn", "hin_deva", "vie_latn", "zho_hans"):
        batches = list(Reading(Corpus(data / f"{lang}.txt"), 30 * 10**6))
        pipelines = [Pipeline(name, "none") for name in ("marks", "qwen35")]
        rounds = [
            [cpu_seconds(count_corpus, batches, pipeline, 1) for pipeline in pipelines]
            for _ in range(REPEATS)
        ]
        marks, qwen35 = map(min, zip(*rounds, strict=True))
        print(f"| {lang} | {marks:.3f} s | {qwen35:.3f} s | {qwen35 / marks:.2f} |")


def ids(data: Path, scratch: Path) -> None:
    """`export` fails unless each runtime has the same ids on all of FLORES devtest."""
    hindi, everything = data / "hin_deva.txt", data / "flores/devtest"
    lines = list(read_documents(flores(data, "hin_deva")[1]))

    def report(label: str, default: object, source: object, formats: tuple[str, ...]) -> None:
        before, after = (sum(map(len, each.encode_batch(lines))) for each in (default, source))
        exports = [
            montok.export(source, scratch / f"{label}.{to}", to, corpus=everything)
            for to in formats
        ]
        same = ", ".join(f"{each.compared:,} in {each.runtime}" for each in exports)
        print(
            f"| {label} | {before:,} | {after:,} | {after / before - 1:+.1%} | {same} |", flush=True
        )

    print("| Tokenizer | Hindi tokens | With --for | Change | Texts with the same ids |")
    for type in ("bpe", "superbpe", "spbpe"):
        pair = []
        for runtime in (None, FOR):
            job, suite = (
                Job(hindi, "hin_deva", [VOCAB], type=type, runtime=runtime),
                scratch / f"{runtime}",
            )
            pair.append(montok.load(train(job, suite).tokenizers[0].name, repo=suite))
        report(type, *pair, ("gguf",) if type == "spbpe" else ("gguf", "tiktoken"))
    extensions = (
        montok.extend(SMOLLM, hindi, add=8000, join_marks=True, runtime=runtime).tokenizer
        for runtime in (None, FOR)
    )
    report("SmolLM2 + 8,000", *extensions, ("gguf", "tiktoken"))


def encoding(data: Path, scratch: Path) -> None:
    """`load_tiktoken` beside `load`, with the default pipeline, on one thread."""
    hindi = data / "hin_deva.txt"
    lines = list(read_documents(hindi, 5 * 10**6))
    for type in ("bpe", "superbpe"):
        name = train(Job(hindi, "hin_deva", [VOCAB], type=type), scratch).tokenizers[0].name
        slow, fast = (load(name, repo=scratch) for load in (montok.load, montok.load_tiktoken))
        theirs, ours = (cpu_seconds(list, map(each.encode, lines)) for each in (slow, fast))
        print(f"{type}: tokenizers {theirs:.2f} s, tiktoken {ours:.2f} s, {theirs / ours:.1f}x")


def model(data: Path, scratch: Path) -> None:
    """The adapted SmolLM2 converts, and llama.cpp continues Hindi with it."""
    folder, gguf = os.environ.get("MONTOK_MODEL"), scratch / "model.gguf"
    if not folder:
        folder = scratch / "model"
        options = "--corpus", data / "hin_deva.txt", "--add", 8000, "--tokens", 20_000, "--for", FOR
        run_montok("adapt", SMOLLM, *options, "--out", folder)
    held_out = flores(data, "hin_deva")[1]
    exported = montok.export(folder, gguf, corpus=held_out, llama_cpp=RUNTIMES / "llama.cpp")
    print(f"{gguf.stat().st_size / 1e6:.0f} MB; the same ids for {exported.compared:,} texts")
    sampling = "--n-predict", "48", "--seed", "0", "--temp", "0.7", "--ctx-size", "256"
    command = "llama-completion", "--model", gguf, "--prompt", PROMPT, "-no-cnv", *sampling
    output = subprocess.check_output(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    written = output.decode(errors="replace").strip().removeprefix(PROMPT)
    letters = [unicodedata.name(character) for character in written if character.isalpha()]
    share = sum(name.startswith("DEVANAGARI") for name in letters) / max(1, len(letters))
    print(f"{PROMPT} |{written}\n{share:.0%} of its {len(letters)} letters are Devanagari.")
    if share < 0.9 or not exported.compared:
        sys.exit("llama.cpp did not write Hindi.")


if __name__ == "__main__":
    os.environ["PATH"] = f"{RUNTIMES / 'llama/bin'}{os.pathsep}{os.environ['PATH']}"
    run_benchmarks(__doc__, split, ids, encoding, model)
