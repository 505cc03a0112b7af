"""`montok resize` beside transformers: `resizing.py [GIGABYTES]`, with nothing else running.

It generates a sharded bfloat16 Llama of that size (default 8) in a temporary folder, which needs
three times that much room. `$TMPDIR` chooses the disk.
"""

import json
import os
import random
import re
import shutil
import string
import sys
import tempfile
from itertools import chain, islice, product
from pathlib import Path

from timing import run_python

VOCAB, NEW_TOKENS, SHARDS = 128_256, 30_000, 4
MATRICES = ("model.embed_tokens.weight", "lm_head.weight")

# With its default initialiser the peer can take many minutes, so it gives up after this long.
PATIENCE_SECONDS = 240

PEER = f"""
import os, sys, threading

timer = threading.Timer({PATIENCE_SECONDS}, os._exit, [0])
timer.daemon = True
timer.start()

from transformers import AutoModelForCausalLM, AutoTokenizer

base, tokenizer, out, mean_resizing = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(tokenizer)
model = AutoModelForCausalLM.from_pretrained(base, dtype="auto")
model.resize_token_embeddings(len(tokenizer), mean_resizing=mean_resizing == "True")
model.save_pretrained(out, max_shard_size="2GB")
tokenizer.save_pretrained(out)
print("Wrote")
"""


def width_for(gigabytes: float) -> int:
    """At 8 GB it is that of Llama 3.2 3B."""
    return max(1, round(24 * (gigabytes / 8) ** 0.5)) * 128


def generate_model(folder: Path, gigabytes: float) -> None:
    import torch
    from safetensors.torch import save_file
    from transformers import LlamaConfig, LlamaForCausalLM

    width = width_for(gigabytes)
    layers = max(1, round((gigabytes * 1e9 / 2 - 2 * VOCAB * width) / (12 * width**2)))
    config = LlamaConfig(
        vocab_size=VOCAB,
        hidden_size=width,
        intermediate_size=8 * width // 3,
        num_hidden_layers=layers,
        num_attention_heads=width // 128,
        dtype="bfloat16",
    )
    config.save_pretrained(folder)
    with torch.device("meta"):
        shapes = LlamaForCausalLM(config).state_dict()
    noise = torch.randn(VOCAB * width, dtype=torch.bfloat16).mul_(0.02)  # Drawing is the slow part.
    total, done, files = sum(tensor.numel() for tensor in shapes.values()), 0, {}
    for name, tensor in shapes.items():
        files[name] = f"model-{done * SHARDS // total + 1:05}-of-{SHARDS:05}.safetensors"
        done += tensor.numel()
    for file in set(files.values()):
        held = {name: tensor for name, tensor in shapes.items() if files[name] == file}
        content = {name: noise[: t.numel()].view(t.shape).clone() for name, t in held.items()}
        save_file(content, folder / file, {"format": "pt"})
    index = {"metadata": {"total_size": 2 * total}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def generate_tokenizers(scratch: Path) -> None:
    """A base of Latin letters, extended with made-up Cyrillic words."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    import montok

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    letters = chain(*(product(string.ascii_letters, repeat=length) for length in (2, 3)))
    words = list(map("".join, islice(letters, VOCAB - len(alphabet))))
    vocab = {token: id for id, token in enumerate(alphabet + words)}
    tokenizer = Tokenizer(models.BPE(vocab, [(word[:-1], word[-1]) for word in words]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(scratch / "base" / "tokenizer.json"))

    rng = random.Random(0)
    words = ["".join(rng.choices("абвгдежзиклмнопрстуф", k=5)) for _ in range(NEW_TOKENS)]
    lines = (" ".join(rng.choices(words, k=20)) + "\n" for _ in range(NEW_TOKENS // 4))
    (scratch / "text.txt").write_text("".join(lines), encoding="utf-8")
    montok.extend(scratch / "base", scratch / "text.txt", add=NEW_TOKENS, out=scratch / "tokenizer")


def check(scratch: Path) -> None:
    """Fail unless the output has all of the old rows, and a row for each new token."""
    import torch
    from safetensors import safe_open

    def read(folder: Path, name: str) -> torch.Tensor:
        index = json.loads((folder / "model.safetensors.index.json").read_text())
        with safe_open(folder / index["weight_map"][name], "pt") as shard:
            return shard.get_tensor(name)

    for name in MATRICES:
        old, new = (read(scratch / folder, name) for folder in ("base", "out"))
        filled = int(new[VOCAB:].any(dim=1).sum())
        if filled != NEW_TOKENS or not torch.equal(new[:VOCAB], old):
            sys.exit(f"{name} has lost old rows, or lacks new ones.")


def apart(step: str, scratch: Path, *arguments: float) -> None:
    """In a process of its own, since a child's peak memory starts from its parent's."""
    call = f"resizing.{step}(pathlib.Path(sys.argv[2]), *{arguments})"
    program = f"import pathlib, sys; sys.path.insert(0, sys.argv[1]); import resizing; {call}"
    run_python("-c", program, Path(__file__).parent, scratch)


def compare(scratch: Path, gigabytes: float) -> None:
    base, tokenizer, out = scratch / "base", scratch / "tokenizer", scratch / "out"
    apart("generate_model", base, gigabytes)
    apart("generate_tokenizers", scratch)
    ours = ("-m", "montok_publisher", "resize", base, "--tokenizer", tokenizer, "--out", out)
    commands = {
        "montok resize": (*ours, "--device", "cpu"),
        "montok resize --link": (*ours, "--device", "cpu", "--link"),
        "transformers": ("-c", PEER, base, tokenizer, out, True),
        "transformers, mean_resizing=False": ("-c", PEER, base, tokenizer, out, False),
    }
    runs = {}
    for name, command in commands.items():
        os.sync()  # So that no run waits for the writes of the one before.
        runs[name] = run_python(*command)
        if name.startswith("montok"):
            apart("check", scratch)
        shutil.rmtree(out, ignore_errors=True)

    size = sum(path.stat().st_size for path in base.glob("*.safetensors"))
    print(f"{size / 1e9:.1f} GB, {VOCAB:,} + {NEW_TOKENS:,} tokens, width {width_for(gigabytes)}")
    print("| Command | Time | Ratio | Peak memory |")
    for name, run in runs.items():
        ratio = run.seconds / runs["montok resize"].seconds
        figures = f"{run.seconds:.1f} s", f"{ratio:.1f}x", f"{run.peak_mb:,.0f} MB"
        over = "" if "Wrote" in run.output else "over "
        print(f"| {name} |", *(f"{over}{figure} |" for figure in figures))
    matrices = len(MATRICES) * VOCAB * width_for(gigabytes) * 2 / 1e6
    imports = run_python("-c", "import montok_publisher.cli, safetensors, torch").peak_mb
    print(f"The embedding and the head take {matrices:,.0f} MB, and the imports {imports:,.0f} MB.")


if __name__ == "__main__":
    if not re.fullmatch(r"(\d+(\.\d+)?)?", " ".join(sys.argv[1:])):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder), float(sys.argv[1]) if sys.argv[1:] else 8)
