"""Pre-train tiny models at equal compute, to test `montok.choose` and whole-character merges.

    MONTOK_TEST_DATA=data python benchmarks/pretraining.py build/pretraining

For each language, this trains tokenizers of several types and sizes, pre-trains a model with each
through examples/pretrain.py, and prints a table and two verdicts. The folder gets a plot for each
language, and every finished run, so the same command continues after an interruption.

Tiny models show the method. They prove nothing about large ones.
"""

import argparse
import json
import os
import random
import runpy
import tempfile
from dataclasses import asdict, dataclass, replace
from itertools import islice, product
from pathlib import Path
from statistics import mean

import montok
from montok_cards.markdown import Numeric, table
from montok_cards.svg import Series, line_chart
from montok_publisher import Job, train

EXAMPLE = runpy.run_path(str(Path(__file__).parent.parent / "examples/pretrain.py"))
MODEL = EXAMPLE["Settings"](1e12, width=64, layers=2, context=64, batch=8, learning_rate=6e-3)
STOCK = "stock bpe"
VARIANTS = {
    "bpe": {},
    "unigram": {"type": "unigram"},
    "superbpe": {"type": "superbpe", "transition": [0.9]},
    STOCK: {"merges": "bytes", "counting": "occurrences"},
}
MEASURES = {"held_out": "Held-out text", "equal_context": "Equal context", "flores": "FLORES"}
TRAINING_CHARACTERS = 4_000_000
SCORED_CHARACTERS = 60_000
EQUAL_CONTEXT_CHARACTERS = 80
SENTENCES_IN_A_PASSAGE = 5
TOLERANCE = 0.01


@dataclass(frozen=True)
class Score:
    """The models of one tokenizer, one for each seed."""

    variant: str
    name: str
    vocab: int
    runs: list[dict]

    def values(self, key):
        return [run[key] for run in self.runs]

    def mean(self, key):
        return mean(self.values(key))


def write_texts(data, lang, folder):
    """Write held-out lines and training lines, both drawn at random, and passages of FLORES."""
    lines = list(dict.fromkeys(EXAMPLE["read_lines"](data / f"{lang}.txt")))
    random.Random(0).shuffle(lines)
    shuffled, sentences = iter(lines), EXAMPLE["read_lines"](data / f"flores/devtest/{lang}.txt")
    passages = iter(lambda: " ".join(islice(sentences, SENTENCES_IN_A_PASSAGE)), "")
    folder.mkdir(parents=True, exist_ok=True)
    for name, source, characters in (
        ("held_out", shuffled, SCORED_CHARACTERS),
        ("train", shuffled, TRAINING_CHARACTERS),
        ("flores", passages, SCORED_CHARACTERS),
    ):
        with (folder / f"{name}.txt").open("w", encoding="utf-8", newline="\n") as file:
            while characters > 0 and (line := next(source, None)):
                characters -= file.write(f"{line}\n")


def measure(model, folder):
    def score(text, window):
        return montok.bits_per_byte(model, folder / text, window=window, stride=window // 2)

    held_out = score("held_out.txt", MODEL.context)
    # Longer tokens put more text into a window, so score again with the same text in each.
    window = round(EQUAL_CONTEXT_CHARACTERS * held_out.tokens / SCORED_CHARACTERS)
    return {
        "held_out": held_out.bpb,
        "equal_context": score("held_out.txt", min(window, MODEL.context)).bpb,
        "flores": score("flores.txt", MODEL.context).bpb,
    }


def run_seeds(name, suite, folder, options):
    """Train one model for each seed that the folder lacks, and return the figures of all seeds."""
    runs = folder / f"{suite.name}-{options.flops:g}"
    saved = [runs / f"{name}-{seed}/figures.json" for seed in range(options.seeds)]
    if missing := [(seed, path) for seed, path in enumerate(saved) if not path.exists()]:
        with tempfile.TemporaryDirectory() as scratch:
            tokenizer = EXAMPLE["fetch_tokenizer"](name, suite, Path(scratch, "tokenizer"))
            texts, shards = (folder / "train.txt", folder / "held_out.txt"), Path(scratch, "shards")
            windows = EXAMPLE["write_shards"](tokenizer, *texts, shards, MODEL.context)
            for seed, path in missing:
                settings = replace(MODEL, flops=options.flops, seed=seed)
                training = EXAMPLE["train"](tokenizer, windows, path.parent, settings)
                path.write_text(json.dumps(asdict(training) | measure(path.parent, folder)))
    return [json.loads(path.read_text()) for path in saved]


def sweep(lang, folder, options):
    for variant, keywords in VARIANTS.items():
        suite = folder / ("stock" if variant == STOCK else "suite")
        job = Job(folder / "train.txt", lang, options.vocab, **keywords)
        for entry in train(job, suite).tokenizers:
            runs = run_seeds(str(entry.name), suite, folder, options)
            yield Score(variant, str(entry.name), entry.name.vocab, runs)


def print_table(scores):
    titles = "Entries", "Tokens trained on", "Epochs", "Held-out bits per byte", "FLORES"
    rows = (
        (
            *(s.variant, f"{s.vocab:,}", f"{s.mean('tokens'):,.0f}", f"{s.mean('epochs'):.2f}"),
            *(s.with_range("bpb"), s.with_range("flores")),
        )
        for s in scores
    )
    print(table(["Tokenizer", *map(Numeric, titles)], rows))


def judge_choice(lang, folder, scores):
    """Print how far `montok.choose` is from the suite's best tokenizer, and return its pick."""
    candidates = [score for score in scores if score.variant != STOCK]
    # The tokens differ with the size at equal compute, so the middle of the sweep stands for all.
    middle = sorted(candidates, key=lambda score: score.vocab)[len(candidates) // 2].runs[0]
    chosen = montok.choose(
        folder / "suite",
        lang=lang,
        corpus=folder / "train.txt",
        parameters=middle["parameters"],
        tokens=middle["tokens"],
        width=EXAMPLE["Settings"].width,
    )
    pick = next(score for score in candidates if score.name == str(chosen.choice))
    for key, text in (("bpb", "held-out text"), ("flores", "FLORES")):
        best = min(candidates, key=lambda score: score.mean(key))
        gap = pick.mean(key) / best.mean(key) - 1
        at_edge = best.vocab in (min(s.vocab for s in scores), max(s.vocab for s in scores))
        print(
            f"- On {text}, choose's {pick.name} is {gap:.2%} above the best, {best.name}: "
            f"{'within' if gap <= TOLERANCE else 'NOT within'} {TOLERANCE:.0%}."
            + (" The best size is at the edge of the sweep." if at_edge else "")
        )
    return pick


def judge_merges(scores):
    """A difference counts only if the seeds of the two tokenizers do not overlap."""
    by_key = {(score.variant, score.vocab): score for score in scores}
    for vocab, key in product(sorted({score.vocab for score in scores}), ("bpb", "flores")):
        ours, stock = by_key["bpe", vocab], by_key[STOCK, vocab]
        verdict = "within the spread between seeds"
        if max(ours.values(key)) < min(stock.values(key)):
            verdict = "better with every seed"
        elif min(ours.values(key)) > max(stock.values(key)):
            verdict = "WORSE with every seed"
        print(
            f"- At {vocab:,} entries, on {'FLORES' if key == 'flores' else 'held-out text'}, the "
            f"default BPE against the stock one: {ours.mean(key) / stock.mean(key) - 1:+.2%}, "
            f"{verdict}."
        )


def plot(lang, scores, pick, flops):
    series = []
    for variant in VARIANTS:
        own = sorted((s for s in scores if s.variant == variant), key=lambda score: score.vocab)
        means = [(score.vocab, score.mean()) for score in own]
        seeds = [(score.vocab, value) for score in own for value in score.values()]
        series.append(Series(variant, means, dashed=variant == STOCK, dots=seeds))
    series.append(Series("choose's pick", [(pick.vocab, pick.mean())], colour="black"))
    return line_chart(
        f"Held-out bits per byte, {lang}",
        series,
        "Vocabulary size",
        subtitle=f"Lower is better. Each dot is one seed, trained with {flops:.2g} operations.",
        log_x=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path, help="The folder for tokenizers, runs and plots.")
    parser.add_argument("--langs", nargs="+", default=["tha_thai", "vie_latn", "eng_latn"])
    parser.add_argument("--vocab", nargs="+", type=int, default=[512, 1024, 2048, 4096, 8192])
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--flops", type=float, default=1.5e12, help="The budget of each run.")
    parser.add_argument("--megabytes", type=float, default=6, help="The size of the training text.")
    options = parser.parse_args()
    if "MONTOK_TEST_DATA" not in os.environ:
        parser.error("Set MONTOK_TEST_DATA to the folder of the corpora.")
    if options.seeds < 2:
        parser.error("The verdicts need the spread between at least two seeds.")
    for lang in options.langs:
        folder = options.out / f"{lang}-{options.megabytes:g}mb-{options.flops:g}"
        write_texts(Path(os.environ["MONTOK_TEST_DATA"]), lang, folder, options.megabytes)
        scores = list(sweep(lang, folder, options))
        print(f"\n### {lang}\n")
        print_table(scores)
        print()
        pick = judge_choice(lang, folder, scores)
        judge_merges(scores)
        svg = plot(lang, scores, pick, options.flops)
        (options.out / f"pretraining-{lang}.svg").write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    main()
