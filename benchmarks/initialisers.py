"""Every initialiser, at the start and after a short training run: `initialisers.py [STEPS]`.

`$MONTOK_TEST_DATA` names the corpora; docs/benchmarks.md states the method. It downloads
two small models and the default encoder, and takes about 12 minutes on one core.
"""

import os
import random
import sys
import time
from pathlib import Path

import torch
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

import montok
from montok.embeddings.bpb import count_bits, slide
from montok.embeddings.checkpoint import open_model, text_tokenizer
from montok.embeddings.initialisers import INITIALISERS
from montok.extension.api import Extended

TIED, UNTIED = "HuggingFaceTB/SmolLM2-135M-Instruct", "EleutherAI/pythia-70m"
NEW_TOKENS = 2000
HELD_OUT_SENTENCES = 20
FOCUS_SIZE = "3mb"
STEPS, BATCH, LENGTH = 12, 4, 64
LEARNING_RATE = 2e-3


def bits_per_byte(model, tokenizer: Tokenizer, sentences: list[str]) -> float:
    """What `montok bpb` computes, for a model in memory."""
    texts = [
        [model.config.bos_token_id, *encoding.ids] for encoding in tokenizer.encode_batch(sentences)
    ]
    windows = [window for ids in texts for window in slide(ids, 2048, 512)]
    with torch.no_grad():
        return count_bits(model.eval(), windows) / len("".join(sentences).encode())


def train_new_rows(model, extension: Extended, documents: list[str], steps: int) -> None:
    """The usual first stage of continued training: all else is frozen."""
    encodings = extension.tokenizer.encode_batch(documents)
    ids = [id for encoding in encodings for id in (model.config.bos_token_id, *encoding.ids)]
    texts = [ids[start : start + LENGTH] for start in range(0, len(ids) - LENGTH, LENGTH)]
    batches = torch.tensor(random.Random(0).sample(texts, steps * BATCH)).view(steps, BATCH, LENGTH)
    rows = model.requires_grad_(False).get_input_embeddings().weight.requires_grad_()
    optimiser = torch.optim.Adam([rows], LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: 1 - step / steps)
    for batch in batches:
        model(input_ids=batch, labels=batch).loss.backward()
        rows.grad[: extension.record.base.size] = 0
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()


def compare(name: str, variants: dict[str, dict], data: Path, steps: int) -> None:
    corpus = data / "hin_deva.txt"
    documents = sample_of(corpus, 50 * steps)
    held_out = sample_of(data / "flores/devtest/hin_deva.txt", HELD_OUT_SENTENCES)
    extension = montok.extend(name, corpus, add=NEW_TOKENS, join_marks=True)

    def load():
        return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    base = bits_per_byte(load(), text_tokenizer(open_model(name).tokenizer()), held_out)
    print(f"{name}, {len(''.join(held_out).encode()):,} held-out bytes. Not extended: {base:.3f}")
    print("| Initialiser | At the start |" + f" After {steps} steps |" * bool(steps))
    for label, options in variants.items():
        text = {"corpus": corpus, "size": FOCUS_SIZE} if options.get("init") == "focus" else {}
        model = montok.resize_embeddings(load(), extension, device="cpu", **options, **text)
        scores = [bits_per_byte(model, extension.tokenizer, held_out)]
        if steps:
            train_new_rows(model, extension, documents, steps)
            scores.append(bits_per_byte(model, extension.tokenizer, held_out))
        print(f"| {label} |", *(f"{score:.3f} |" for score in scores), flush=True)


def sample_of(path: Path, count: int) -> list[str]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return random.Random(0).sample(lines, min(count, len(lines)))


if __name__ == "__main__":
    if "MONTOK_TEST_DATA" not in os.environ or not all(map(str.isdigit, sys.argv[1:])):
        sys.exit(__doc__)
    torch.set_num_threads(1)
    data = Path(os.environ["MONTOK_TEST_DATA"])
    each = {f"`{name}`": {"init": name} for name in INITIALISERS}
    compare(TIED, each, data, int(sys.argv[1]) if sys.argv[1:] else STEPS)
    untied_only = {
        "`mean`, `--output-init mean`": {"output_init": "mean"},
        "`mean`, `--output-init mean-all`": {"output_init": "mean-all"},
        "`mean`, `--calibrate both`": {"calibrate": "both"},
    }
    compare(UNTIED, each | untied_only, data, steps=0)
    print(f"{time.process_time() / 60:.1f} CPU-minutes")
