"""`montok adapt` against its targets, on FLORES devtest: `MONTOK_TEST_DATA=FOLDER warming.py`.

Each run takes `--minutes`, and about three more for scoring. Models are scored through transformers
and sentence-transformers alone. docs/benchmarks.md states the method.
"""

import argparse
import json
import math
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch
import transformers
from sentence_transformers import SentenceTransformer

from timing import run_montok

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
PASSAGE_SENTENCES, PROMPTS, ANSWER_TOKENS = 5, 20, 32
ENGLISH_TARGET, RETRIEVAL_TARGET = 0.02, -3


class Case(NamedTuple):
    corpus: str
    add: int
    passages: float = math.inf
    """The highest change of bits per byte that meets the target. `copying` is likewise."""
    copying: float = math.inf
    model: str = SMOL


CASES = {
    "hin_deva": Case("hin_deva.txt", 8000, -0.10, 0.10),
    "ben_beng": Case("ben_beng.txt", 8000, -0.10, 0.10),
    "kaz_cyrl": Case("kaz_cyrl.txt", 8000, -0.10, 0.10),
    "spa_latn": Case("web/spa_latn.txt", 4000, 0.03, 0.25),
    "deu_latn": Case("web/deu_latn.txt", 4000, 0.03, 0.25),
    "amh_ethi": Case("amh_ethi.txt", 4000, model=MINILM),
}


def devtest(data: Path, lang: str, count: int, run: int = 1) -> list[str]:
    """Evenly spaced texts of `run` consecutive sentences each."""
    lines = (data / f"flores/devtest/{lang}.txt").read_text(encoding="utf-8").splitlines()
    count = min(count, len(lines) // run)
    return [" ".join(lines[number * len(lines) // count :][:run]) for number in range(count)]


class CausalModel:
    def __init__(self, name: str | Path) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    def bits_per_byte(self, texts: list[str], copying: bool = False) -> float:
        """With `copying`, each text is scored after itself and a newline."""
        nats = 0.0
        for text in texts:
            given = f"{text}\n" * copying
            known, ids = self.tokenizer([given, given + text], add_special_tokens=False).input_ids
            inputs = torch.tensor([[self.tokenizer.bos_token_id, *ids]])
            labels = inputs.clone()
            labels[:, : 1 + len(known)] = -100
            nats += float(self.model(inputs, labels=labels).loss) * (len(ids) - len(known))
        return nats / math.log(2) / len("".join(texts).encode())

    def answer(self, prompt: str) -> str:
        chat = [{"role": "user", "content": prompt}]
        inputs = self.tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
        ids = self.model.generate(**inputs, max_new_tokens=ANSWER_TOKENS, do_sample=False)
        return self.tokenizer.decode(ids[0])


def report(lang: str, measure: str, base: str, result: str, target: str, met: bool | None) -> None:
    outcome = {True: "met", False: "missed", None: ""}[met]
    print(f"| {lang} | {measure} | {base} | {result} | {target} | {outcome} |", flush=True)


def compare_causal(data: Path, lang: str, case: Case, out: Path, count: int) -> None:
    base, result = CausalModel(case.model), CausalModel(out)
    measures = (
        ("Passages", devtest(data, lang, count, PASSAGE_SENTENCES), case.passages),
        ("Copying", devtest(data, lang, 2 * count), case.copying),
        ("English passages", devtest(data, "eng_latn", count, PASSAGE_SENTENCES), ENGLISH_TARGET),
    )
    for name, texts, target in measures:
        old, new = (model.bits_per_byte(texts, name == "Copying") for model in (base, result))
        figure, change = f"{new:.3f} ({new / old - 1:+.1%})", new / old - 1
        limit, met = (f"{target:+.0%}", change <= target) if target < math.inf else ("", None)
        report(lang, name, f"{old:.3f}", figure, limit, met)
    if base.tokenizer.chat_template and not lang.endswith("latn"):
        prompts = [
            f"Explain this: {text}" for text in devtest(data, "eng_latn", min(count, PROMPTS))
        ]
        same, all = sum(base.answer(p) == result.answer(p) for p in prompts), str(len(prompts))
        report(lang, "Unchanged English answers", all, str(same), all, same == len(prompts))


def compare_encoders(data: Path, lang: str, case: Case, out: Path) -> None:
    """The share of sentences whose nearest English sentence is their translation."""
    found = []
    for name in (case.model, out):
        model = SentenceTransformer(str(name), device="cpu")
        own, english = (model.encode(devtest(data, code, 1012)) for code in (lang, "eng_latn"))
        nearest = model.similarity(own, english).argmax(1)
        found.append(100 * float((nearest == torch.arange(len(own))).float().mean()))
    old, new = found
    target, met = f"{RETRIEVAL_TARGET:+} points", new - old >= RETRIEVAL_TARGET
    report(lang, "Translations found", f"{old:.1f}%", f"{new:.1f}%", target, met)


def main(options: argparse.Namespace, data: Path, scratch: Path) -> None:
    budget = ("--tokens", options.tokens) if options.tokens else ("--minutes", options.minutes)
    print("| Language | Measure | Base | Result | Target | |\n|---|---|--:|--:|--:|---|")
    for lang in options.langs or CASES:
        case, out = CASES.get(lang, Case(f"web/{lang}.txt", 4000)), (options.out or scratch) / lang
        case = case._replace(model=options.model or case.model)
        if not out.exists():
            corpus = "--corpus", data / case.corpus, "--add", case.add
            run = run_montok("adapt", case.model, *corpus, *budget, "--out", out, "--json")
            tokens = json.loads(run.output)["warmed"]["curve"][-1]["tokens"]
            cost = f"{tokens:,}, {run.cpu_seconds / 60:.1f}, {run.peak_mb:,.0f}"
            report(lang, "Tokens, CPU minutes, peak MB", "", cost, "", None)
        if (out / "modules.json").exists():
            compare_encoders(data, lang, case, out)
        else:
            compare_causal(data, lang, case, out, options.passages)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("langs", nargs="*", help=f"{', '.join(CASES)}, or any language of web/.")
    parser.add_argument("--model", help="Another base.")
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--tokens", type=int, help="A budget in tokens, in place of --minutes.")
    parser.add_argument("--passages", type=int, default=40, help="How many passages to score.")
    parser.add_argument("--out", type=Path, help="Keep the models here, and score any that it has.")
    arguments = parser.parse_args()
    if "MONTOK_TEST_DATA" not in os.environ:
        parser.error("MONTOK_TEST_DATA is not set")
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        main(arguments, Path(os.environ["MONTOK_TEST_DATA"]), Path(folder))
