"""One whole language: `full.py [grid] [recipe] [burmese] [sentencepiece]`.

Nothing else may run. `$MONTOK_TEST_DATA` names the corpora; docs/benchmarks.md describes them.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from gigabytes import permuted
from montok_manifests.languages import byte_premiums
from timing import Run, flores, run_benchmarks, run_montok, run_python

HERE = Path(__file__).parent
TOKENIZERS = {
    "bpe": {"vocab": [6144, 8192, 16384, 32768, 49152, 65536, 81920, 98304, 114688, 262144]},
    "unigram": {"vocab": [8192, 16384, 32768, 49152, 65536, 81920, 98304, 114688]},
    "superbpe": {
        "vocab": [65536, 81920, 98304, 114688, 131072, 262144],
        "transitions": [0.4, 0.5, 0.6, 0.7, 0.8, 0.9],
    },
}
SENTENCEPIECE = {"spbpe": {"vocab": [65536]}, "spunigram": {"vocab": [65536]}}
PEER_VOCAB = 114688


def scored_on(data: Path) -> list[str]:
    """With evaluation text all of the corpus trains, so a peer's result can be compared."""
    return [f"{data}/flores/dev/{lang}.txt" for lang in ("vie_latn", "eng_latn", "tha_thai")]


def build(data: Path, corpus: Path, suite: Path, *types: str) -> Run:
    path = suite.with_suffix(".yaml")
    keys = {"languages": ["mul_zyyy"], "corpus": str(corpus), "eval": scored_on(data)}
    keys |= {"merges": "bytes", "counting": "occurrences"}  # As MonTok's recipe and the peer do.
    tokenizers = {type: (TOKENIZERS | SENTENCEPIECE)[type] for type in types}
    path.write_text(json.dumps(keys | {"tokenizers": tokenizers}))
    return build_recipe(corpus, suite, path)


def build_recipe(corpus: Path, suite: Path, *arguments: object) -> Run:
    run = run_montok("build", *arguments, "--out", suite)
    rows = (suite / "index.jsonl").read_text(encoding="utf-8").splitlines()
    made = dict(Counter(json.loads(row)["type"] for row in rows))
    files = sum(path.stat().st_size for path in suite.rglob("*.json"))
    print(
        f"{corpus.stat().st_size / 1e6:.0f} MB of text, {made}: {run.seconds:.1f} s, "
        f"{run.cpu_seconds:.0f} CPU-seconds, {run.peak_mb:.0f} MB; {files / 1e6:.0f} MB of files"
    )
    return run


def grid(data: Path, scratch: Path) -> None:
    """All 54 tokenizers, and the ten BPE sizes alone, against one BPE size from `tokenizers`."""
    corpus, saved = data / "mix.txt", scratch / "peer.json"
    whole = build(data, corpus, scratch / "all", *TOKENIZERS)
    bpe = build(data, corpus, scratch / "bpe", "bpe")
    peer = run_python(HERE / "trainers.py", "tokenizers", corpus, PEER_VOCAB, "marks", saved)

    (ours,) = scratch.glob(f"all/bpe_unscaled_tokenizers/*_{PEER_VOCAB}_*.json")
    models = [json.loads(path.read_bytes())["model"] for path in (ours, saved)]
    if any(models[0][key] != models[1][key] for key in ("vocab", "merges")):
        sys.exit("The merges differ from those of tokenizers.")
    one = peer.figures[-1]
    print(f"tokenizers, one size, the same merges: {one:.1f} s, {peer.peak_mb:.0f} MB")
    print(f"The whole grid takes {whole.seconds / one:.2f} such runs.")
    print(f"Ten such runs take {10 * one / bpe.seconds:.0f}x as long as the ten BPE sizes.")


def whole_recipe(data: Path, corpus: Path, suite: Path, scored: str, *overrides: str) -> None:
    evals = json.dumps(list(map(str, flores(data, scored))))
    recipe = HERE.parent / "examples/montok.yaml"
    build_recipe(corpus, suite, recipe, f"corpus={corpus}", f"eval={evals}", *overrides)


def recipe(data: Path, scratch: Path) -> None:
    """All that MonTok's recipe makes for one language, and the validation that publishing adds."""
    # With a premium of 1, the two scalings would share one pass.
    overrides = "languages=eng_latn", "byte_premium=0.99"
    whole_recipe(data, data / "mix.txt", scratch, "eng_latn", *overrides)
    run = run_montok("validate", scratch)
    print(f"Validating it again: {run.seconds:.1f} s, {run.peak_mb:.0f} MB")


def burmese(data: Path, scratch: Path) -> None:
    """The recipe's largest language. Thai under other consonants stands for its unspaced text."""
    corpus = permuted(data / "tha_thai.txt", scratch)
    overrides = "languages=tha_thai", f"byte_premium={byte_premiums()['mya_mymr']}"
    whole_recipe(data, corpus, scratch / "suite", "tha_thai", *overrides)


def sentencepiece(data: Path, scratch: Path) -> None:
    """The two types that MonTok's grid lacks, one size each."""
    for type in SENTENCEPIECE:
        build(data, data / "mix.txt", scratch / type, type)


if __name__ == "__main__":
    run_benchmarks(__doc__, grid, recipe, burmese, sentencepiece)
