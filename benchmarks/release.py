"""MonTok's 98 languages at small scale, as the release workflow makes them: `release.py`.

The recipe is built in shards, published to the tests' loopback Hub, tagged, and loaded by name.
`$MONTOK_TEST_DATA` names the corpora; docs/benchmarks.md describes them.
"""

import json
import os
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import yaml

from montok_manifests.languages import languages
from timing import Run, run_benchmarks, run_montok, run_python

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))

REPO, SHARDS = "org/montok", 25
SMALL = {
    "bpe": {"vocab": [1024, 2048], "target_tokens": [60000]},
    "unigram": {"vocab": [1024, 2048]},
    "superbpe": {"vocab": [2048], "transitions": [0.8, 0.9]},
}
LOAD = """
import sys, unicodedata, montok
from pathlib import Path
repo, devtest = sys.argv[1:]
for name in montok.available(repo=repo, revision="v1"):
    tokenizer = montok.load(str(name), repo=repo, revision="v1")
    text = unicodedata.normalize("NFC", Path(devtest, f"{name.lang}.txt").read_text("utf-8")[:500])
    back = tokenizer.decode(tokenizer.encode(text).ids)
    if back != text or tokenizer.get_vocab_size() != name.vocab:
        sys.exit(f"{name} is not whole.")
    print(name.lang, name.type)
"""


def small_recipe(data: Path, scratch: Path) -> Path:
    """MonTok's own, with 80 kB of NTREX or else FLORES dev, and sizes to suit."""
    for lang in languages():
        files = (data / folder / f"{lang}.txt" for folder in ("ntrex", "flores/dev"))
        text = b"".join(file.read_bytes() for file in files if file.exists())
        (scratch / f"{lang}.txt").write_bytes(text)
    recipe = yaml.safe_load((ROOT / "examples/montok.yaml").read_bytes())
    recipe |= {"corpus": "{lang}.txt", "size": "80kb", "eval": f"{data}/flores/devtest"}
    recipe["card"] = {"credit": "NTREX-128 and FLORES-200"}
    for type, keys in SMALL.items():
        recipe["tokenizers"][type] |= keys
    (scratch / "recipe.yaml").write_text(json.dumps(recipe))
    return scratch / "recipe.yaml"


def ship(recipe: Path, shard: str) -> tuple[Run, Run]:
    suite = recipe.with_name(shard.replace("/", "-of-"))
    built = run_montok("build", recipe, "--shard", shard, "--out", suite)
    return built, run_montok("publish", suite, "--repo", REPO)


def release(data: Path, scratch: Path) -> None:
    from support.hub_server import WRITER, serving

    recipe, start = small_recipe(data, scratch), time.perf_counter()
    with serving() as hub, ThreadPoolExecutor(2) as runners:
        environment = hub.environment(scratch / "hf", WRITER)
        os.environ.clear()  # Children inherit it, and must see no other Hub or token.
        os.environ.update(environment)
        shards = json.loads(run_montok("shards", recipe, "--count", SHARDS, "--repo", REPO).output)
        builds, uploads = zip(*runners.map(partial(ship, recipe), shards), strict=True)
        tagged = run_montok("tag", recipe, "--repo", REPO, "--tag", "v1")
        loaded = run_python("-c", LOAD, REPO, data / "flores/devtest")
        commits = len(hub.repo(REPO).commits)
    langs, types = zip(*map(str.split, loaded.output.splitlines()), strict=True)
    if missing := set(languages()) - set(langs):
        sys.exit(f"Nothing loads for {sorted(missing)}.")
    print(f"{len(set(langs))} languages, {dict(Counter(types))}, {commits} commits")
    steps = {"Build": builds, "Publish": uploads, "Tag": [tagged], "Load": [loaded]}
    for step, runs in steps.items():
        seconds, peak = max(run.seconds for run in runs), max(run.peak_mb for run in runs)
        print(f"{step}: {len(runs)} runs of up to {seconds:.1f} s and {peak:.0f} MB")
    print(f"All: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    run_benchmarks(__doc__, release)
