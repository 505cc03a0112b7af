"""Pre-train a small Llama with a montok tokenizer, and score it in bits per byte.

    python examples/pretrain.py bpe_afr_latn_4096 --repo suite \
        --corpus train.txt --held-out passages.txt --out build/pretrained

datatrove writes the token shards, and transformers' Trainer trains the model, on a GPU if there is
one. Install them with: pip install "montok[models]" datatrove
"""

import argparse
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import torch
from datatrove.data import Document
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.tokens import DocumentTokenizer
from datatrove.utils.dataset import DatatroveFolderDataset
from tokenizers.processors import TemplateProcessing
from transformers import (
    AutoTokenizer,
    LlamaConfig,
    LlamaForCausalLM,
    Trainer,
    TrainingArguments,
    set_seed,
)

import montok

HEAD_WIDTH = 32
CPU_HAS_BFLOAT16 = torch.cpu.get_capabilities().get("avx512_bf16", False)


@dataclass(frozen=True)
class Settings:
    flops: float = 5e12
    """The training budget. Runs with the same budget compare fairly across tokenizers."""
    width: int = 128
    layers: int = 2
    context: int = 128
    batch: int = 8
    learning_rate: float = 3e-3
    seed: int = 0


@dataclass(frozen=True)
class Training:
    parameters: int
    """Those outside the embeddings."""
    tokens: int
    """How many tokens the model was trained on."""
    epochs: float


class TextTokenizer(DocumentTokenizer):
    """Encodes a document that spells out <|endoftext|> as ordinary text."""

    def run(self, *arguments, **options):
        # This is set in each worker, because a copied tokenizer forgets it.
        self.tokenizer.encode_special_tokens = True
        return super().run(*arguments, **options)


def read_lines(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        yield from filter(None, map(str.strip, file))


def fetch_tokenizer(name, repo, folder):
    """Step 1: from a name to a tokenizer that transformers opens."""
    tokenizer = AutoTokenizer.from_pretrained(montok.fetch(name, folder, repo=repo))
    if not adds_bos(tokenizer):
        tokenizer.bos_token = tokenizer.eos_token  # In the shards, a document starts after EOS.
    return tokenizer


def adds_bos(tokenizer):
    return bool(tokenizer("").input_ids)


def write_shards(tokenizer, corpus, held_out, folder, context):
    """Step 2: encode each line of the corpus that is not held out. Return the training windows."""
    excluded = set(read_lines(held_out))

    def documents(*_):  # For other formats, put one of datatrove's readers in its place.
        for number, text in enumerate(read_lines(corpus)):
            if text not in excluded:
                yield Document(text, id=str(number))

    step = TextTokenizer(str(folder), f"{tokenizer.name_or_path}/tokenizer.json", seed=0)
    # datatrove's own eos_token option would drop the BOS that the tokenizer adds.
    step.post_processor = TemplateProcessing(
        single=["BOS", "$A", "EOS"] if adds_bos(tokenizer) else ["$A", "EOS"],
        special_tokens=[("BOS", tokenizer.bos_token_id), ("EOS", tokenizer.eos_token_id)],
    )
    LocalPipelineExecutor([documents, step], logging_dir=f"{folder}-logs").run()
    if sum(shard.stat().st_size for shard in folder.glob("*.ds")) < context * step.token_size:
        raise montok.InputError(
            f"{corpus} has fewer than {context} tokens outside the held-out text. Give more text."
        )
    return DatatroveFolderDataset(str(folder), context - 1, "*.ds", token_size=step.token_size)


def train(tokenizer, windows, folder, settings):
    """Step 3: train a new model until the budget is spent, and save it with its tokenizer."""
    on_gpu = torch.cuda.is_available()
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=settings.width,
        intermediate_size=3 * settings.width,
        num_hidden_layers=settings.layers,
        num_attention_heads=max(1, settings.width // HEAD_WIDTH),
        max_position_embeddings=settings.context,
        tie_word_embeddings=True,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        attn_implementation="sdpa" if on_gpu else "eager",  # On a CPU, sdpa is slow in bfloat16.
    )
    set_seed(settings.seed)
    model = LlamaForCausalLM(config)
    arguments = TrainingArguments(
        folder,
        per_device_train_batch_size=settings.batch,
        learning_rate=settings.learning_rate,
        lr_scheduler_type="cosine",
        warmup_steps=0.1,
        logging_steps=0.1,
        weight_decay=0.1,
        use_cpu=not on_gpu,
        bf16=torch.cuda.is_bf16_supported() if on_gpu else CPU_HAS_BFLOAT16,
        save_strategy="no",
        report_to="none",
        seed=settings.seed,
    )
    # A token costs about six operations for each parameter, the tied head included.
    step_tokens = arguments.train_batch_size * settings.context
    arguments.max_steps = max(1, round(settings.flops / (6 * model.num_parameters() * step_tokens)))
    trainer = Trainer(model, arguments, data_collator=with_labels, train_dataset=windows)
    with redirect_stdout(sys.stderr):  # The losses are progress, and not the result.
        trainer.train()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    parameters = model.num_parameters(exclude_embeddings=True)
    return Training(parameters, arguments.max_steps * step_tokens, trainer.state.epoch)


def with_labels(windows):
    ids = torch.stack([window["input_ids"] for window in windows])
    return {"input_ids": ids, "labels": ids}


def pretrain(name, repo, corpus, held_out, out, settings):
    """Write the shards to `out/shards` and the model to `out/model`, and score the model."""
    out = Path(out)
    if out.exists():  # datatrove would take the shards of an earlier run for this run's.
        raise montok.InputError(f"{out} exists already. Choose another --out.")
    for path in (corpus, held_out):
        if not Path(path).is_file() or not any(read_lines(path)):
            raise montok.InputError(f"{path} is missing or empty. Give a text file in UTF-8.")
    tokenizer = fetch_tokenizer(name, repo, out / "model")
    windows = write_shards(tokenizer, corpus, held_out, out / "shards", settings.context)
    training = train(tokenizer, windows, out / "model", settings)
    # Step 4: bits per byte, which unlike the loss do not depend on how long the tokens are.
    return training, montok.bits_per_byte(out / "model", held_out).bpb


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("name", help="A montok name, such as the one that `montok choose` gives.")
    parser.add_argument("--repo", help="The suite: a folder, or a dataset on the Hub.")
    parser.add_argument("--corpus", required=True, help="Training text, one document on each line.")
    parser.add_argument("--held-out", required=True, help="Passages to score, one on each line.")
    parser.add_argument("--out", required=True, help="A new folder for the shards and the model.")
    for field, meaning in {
        "flops": "The training budget, in floating-point operations",
        "width": "The model's hidden size",
        "layers": "The number of layers",
        "context": "Tokens in each training window",
        "batch": "Windows in each step, on each device",
        "learning_rate": "The peak learning rate",
        "seed": "The seed for the weights and the order of the text",
    }.items():
        default = getattr(Settings, field)
        help = f"{meaning} (default: {default:g})."
        parser.add_argument(
            f"--{field.replace('_', '-')}", type=type(default), default=default, help=help
        )
    options = vars(parser.parse_args(argv))
    inputs = [options.pop(key) for key in ("name", "repo", "corpus", "held_out", "out")]
    try:
        result, bpb = pretrain(*inputs, Settings(**options))
    except (montok.MontokError, UnicodeDecodeError) as error:
        parser.exit(2, f"Error: {error}\n")
    print(f"Trained {result.parameters:,} parameters, apart from the embeddings.")
    print(f"Tokens: {result.tokens:,}, which is {result.epochs:.2f} of the corpus")
    print(f"Held-out text: {bpb:.4f} bits per byte")
    print(f"Wrote {Path(inputs[-1], 'model')}")


if __name__ == "__main__":
    main()
