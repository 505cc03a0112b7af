"""Pre-train tiny models at equal compute, to test `montok.choose` and whole-character merges.

    MONTOK_TEST_DATA=data python benchmarks/pretraining.py build/pretraining

For each language, this trains tokenizers of several types and sizes, pre-trains a model with each
through examples/pretrain.py, and prints a table and two comparisons. The folder gets a plot, and
every finished run, so the same command continues after an interruption.

Tiny models show the method. They prove nothing about large ones.
"""

import argparse
import json
import os
import random
import runpy
import tempfile
from dataclasses import asdict, dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, stdev

import montok
from montok_cards.markdown import Numeric, grouped, table
from montok_cards.svg import COLOURS, Series, line_chart
from montok_publisher import Job, train

EXAMPLE = runpy.run_path(str(Path(__file__).parent.parent / "examples/pretrain.py"))
MODEL = EXAMPLE["Settings"](1e12, width=64, layers=2, context=64, batch=8, learning_rate=6e-3)
LANGS = ["tha_thai", "eng_latn", "vie_latn", "ben_beng"]
STOCK = "stock bpe"
VARIANTS = {
    "bpe": {},
    "unigram": {"type": "unigram"},
    "superbpe": {"type": "superbpe", "transition": [0.9]},
    STOCK: {"merges": "bytes", "counting": "occurrences"},
}
MEASURES = {"held_out": "Held-out text", "flores": "FLORES"}
TRAINING_CHARACTERS = 4_000_000
SCORED_CHARACTERS = 60_000
SENTENCES_IN_A_PASSAGE = 5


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
    window = {"window": MODEL.context, "stride": MODEL.context // 2}
    return {
        key: montok.bits_per_byte(model, folder / f"{key}.txt", **window).bpb for key in MEASURES
    }


def run_seeds(name, suite, folder, flops, seeds):
    """Train one model for each seed that the folder lacks, and return the figures of all seeds."""
    runs = folder / f"{suite.name}-{flops:g}"
    saved = [runs / f"{name}-{seed}/figures.json" for seed in range(seeds)]
    if missing := [(seed, path) for seed, path in enumerate(saved) if not path.exists()]:
        with tempfile.TemporaryDirectory() as scratch:
            tokenizer = EXAMPLE["fetch_tokenizer"](name, suite, Path(scratch, "tokenizer"))
            texts, shards = (folder / "train.txt", folder / "held_out.txt"), Path(scratch, "shards")
            windows = EXAMPLE["write_shards"](tokenizer, *texts, shards, MODEL.context)
            for seed, path in missing:
                settings = replace(MODEL, flops=flops, seed=seed)
                training = EXAMPLE["train"](tokenizer, windows, path.parent, settings)
                path.write_text(json.dumps(asdict(training) | measure(path.parent, folder)))
    return [json.loads(path.read_text()) for path in saved]


def sweep(lang, folder, options):
    for variant, keywords in VARIANTS.items():
        suite = folder / ("stock" if variant == STOCK else "suite")
        job = Job(folder / "train.txt", lang, options.vocab, **keywords)
        for entry in train(job, suite).tokenizers:
            runs = run_seeds(str(entry.name), suite, folder, options.flops, options.seeds)
            yield Score(variant, str(entry.name), entry.name.vocab, runs)


def print_table(scores):
    """Each cell has the held-out score: the mean of the seeds, and half of their range."""

    def cell(score):
        values = score.values("held_out")
        return f"{mean(values):.3f} ± {(max(values) - min(values)) / 2:.3f}"

    by_variant = grouped(scores, lambda score: score.variant)
    titles = (Numeric(f"{score.vocab:,}") for score in by_variant["bpe"])
    rows = ((variant, *map(cell, own)) for variant, own in by_variant.items())
    print(table(["Tokenizer", *titles], rows), end="\n\n")


def judge_choice(lang, folder, scores):
    """Print how far `montok.choose` is from the suite's best tokenizer, and return its pick."""
    candidates = [score for score in scores if score.variant != STOCK]
    # The tokens differ with the size at equal compute, so their mean stands for all.
    chosen = montok.choose(
        folder / "suite",
        lang=lang,
        corpus=folder / "train.txt",
        parameters=scores[0].mean("parameters"),
        tokens=round(mean(score.mean("tokens") for score in candidates)),
        width=MODEL.width,
    )
    pick = next(score for score in candidates if score.name == str(chosen.choice))
    for key, title in MEASURES.items():
        best = min(candidates, key=lambda score: score.mean(key))
        gap = pick.mean(key) / best.mean(key) - 1
        print(f"- {title}: choose's {pick.name} is {gap:.2%} above the best, {best.name}.")
    return pick


def judge_merges(scores):
    """Compare the default BPE with the stock one at each size and seed."""
    by_variant = grouped(scores, lambda score: score.variant)
    for key, title in MEASURES.items():
        changes = [
            default / stock - 1
            for ours, theirs in zip(by_variant["bpe"], by_variant[STOCK], strict=True)
            for default, stock in zip(ours.values(key), theirs.values(key), strict=True)
        ]
        error = stdev(changes) / len(changes) ** 0.5 if changes[1:] else float("nan")
        print(f"- {title}: default BPE against stock, {mean(changes):+.2%} ± {error:.2%}.")


def plot(scores, picks):
    """One line for each language and type, as the distance from that language's best model."""
    series, marks = [], []
    for (lang, own), colour in zip(scores.items(), cycle(COLOURS)):
        best = min(score.mean("held_out") for score in own if score.variant != STOCK)

        def point(score, bpb, best=best):
            return score.vocab, 100 * (bpb / best - 1)

        for variant in ("bpe", "unigram"):
            line = [score for score in own if score.variant == variant]
            means = [point(score, score.mean("held_out")) for score in line]
            seeds = [point(score, bpb) for score in line for bpb in score.values("held_out")]
            series.append(Series(f"{lang} {variant}", means, colour, variant != "bpe", seeds))
        marks.append(Series("", [point(picks[lang], picks[lang].mean("held_out"))], "#000"))
    return line_chart(
        "Held-out bits per byte, in percent above the language's best",
        series + marks,
        "Vocabulary size",
        subtitle="Lower is better. A coloured dot is one seed, and a black dot is choose's pick.",
        log_x=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path, help="The folder for tokenizers, runs and the plot.")
    parser.add_argument("--langs", nargs="+", default=LANGS)
    parser.add_argument("--vocab", nargs="+", type=int, default=[512, 1024, 2048, 4096, 8192])
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--flops", type=float, default=MODEL.flops, help="The budget of each run.")
    options = parser.parse_args()
    if "MONTOK_TEST_DATA" not in os.environ:
        parser.error("Set MONTOK_TEST_DATA to the folder of the corpora.")
    scores, picks = {}, {}
    for lang in options.langs:
        folder = options.out / lang
        write_texts(Path(os.environ["MONTOK_TEST_DATA"]), lang, folder)
        scores[lang] = list(sweep(lang, folder, options))
        print(f"\n### {lang}\n")
        print_table(scores[lang])
        picks[lang] = judge_choice(lang, folder, scores[lang])
        judge_merges(scores[lang])
    (options.out / "pretraining.svg").write_text(plot(scores, picks), encoding="utf-8")


if __name__ == "__main__":
    main()
