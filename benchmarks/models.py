"""Published models after extend, trim and swap: `MONTOK_TEST_DATA=FOLDER models.py [NAME...]`.

NAME is extended, trimmed, swapped or whisper. Nothing is timed. The script fails unless each model
works in its stock pipeline, and treats the text whose tokens it kept as the base does.
"""

import shutil
import sys
from functools import lru_cache
from pathlib import Path

import torch
import transformers
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoTokenizer, pipeline

import montok
from timing import run_benchmarks, run_montok

XLMR, MBERT = "FacebookAI/xlm-roberta-base", "google-bert/bert-base-multilingual-cased"
MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
T5, PYTHIA = "google-t5/t5-small", "EleutherAI/pythia-70m"
SMOL, WHISPER = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-tiny"
MODELS = (XLMR, MBERT, T5, MINILM, SMOL, PYTHIA)
COMPARED_LINES = 3


def require(holds: object, what: str) -> None:
    if not holds:
        sys.exit(f"Does not hold: {what}")


def lines_of(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").splitlines()


@lru_cache(maxsize=2)
def tokenizer_of(model: str | Path) -> transformers.PreTrainedTokenizerBase:
    return AutoTokenizer.from_pretrained(model)


def pieces(model: str | Path, lines: list[str]) -> list[list[str]]:
    tokenizer = tokenizer_of(model)
    return [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(lines).input_ids]


def hidden_states(model: str | Path, lines: list[str]) -> torch.Tensor:
    tokenizer = tokenizer_of(model)
    loaded, states = AutoModel.from_pretrained(model, dtype=torch.float32), []
    for line in lines[:COMPARED_LINES]:
        inputs = tokenizer(line, return_tensors="pt")
        if loaded.config.is_encoder_decoder:
            inputs["decoder_input_ids"] = inputs.input_ids
        states.append(loaded(**inputs).last_hidden_state[0])
    return torch.cat(states)


def answer(name: str, model: str | Path, text: str) -> object:
    """What the stock pipeline of the model `name` makes of `text`."""
    if name == MINILM:
        return SentenceTransformer(str(model), device="cpu").encode(text).tolist()
    if name == T5:  # transformers 5 has no pipeline for it.
        tokenizer = tokenizer_of(model)
        inputs = tokenizer(f"translate English to German: {text}", return_tensors="pt")
        loaded = transformers.AutoModelForSeq2SeqLM.from_pretrained(model)
        return tokenizer.decode(loaded.generate(**inputs, max_new_tokens=8)[0])
    if name in (XLMR, MBERT):
        fill = pipeline("fill-mask", str(model), device="cpu")
        return fill(f"{text} {fill.tokenizer.mask_token}.")[0]["token_str"]
    write = pipeline("text-generation", str(model), device="cpu", dtype=torch.float32)
    return write(text, max_new_tokens=2, do_sample=False)[0]["generated_text"]


def unknown_share(model: str | Path, lines: list[str]) -> float:
    tokenizer = tokenizer_of(model)
    ids = [id for line in tokenizer(lines, add_special_tokens=False).input_ids for id in line]
    return ids.count(tokenizer.unk_token_id) / len(ids)


def extended(data: Path, scratch: Path) -> None:
    english, amharic = (
        lines_of(data / "flores" / "devtest" / f"{code}.txt") for code in ("eng_latn", "amh_ethi")
    )
    print("| Model, with 4,000 tokens of Amharic | Unknown before | After | English changed |")
    for name in MODELS:
        extension = montok.extend(name, data / "amh_ethi.txt", add=4000)
        out = montok.resize_checkpoint(name, extension, scratch / name).folder
        pairs = zip(english, pieces(name, english), pieces(out, english), strict=True)
        same = [line for line, old, new in pairs if old == new]
        changed = 1 - len(same) / len(english)
        before, after = (unknown_share(model, amharic) for model in (name, out))
        print(f"| {name} | {before:.2%} | {after:.2%} | {changed:.2%} |", flush=True)
        require(changed <= 0.01, "at most 1% of English lines change")
        require(after < 0.005, "under 0.5% of Amharic tokens are unknown")
        require(hidden_states(name, same).equal(hidden_states(out, same)), "equal hidden states")
        prompt = "The capital of France is"
        require(answer(name, name, prompt) == answer(name, out, prompt), "the same answer")
        new = {token.token for token in extension.record.tokens}
        require(new.intersection(*pieces(out, amharic[:1])), "Amharic has new tokens")
        require(answer(name, out, amharic[0]) is not None, "an answer to new tokens")
        shutil.rmtree(out)


def trimmed(data: Path, scratch: Path) -> None:
    print("| Model | Trimmed to | Tokens before | After | Size before | After | Share |")
    for name in MODELS:
        code = "hin_deva" if name in (XLMR, MBERT, MINILM) else "eng_latn"
        corpus = (data if name == XLMR else data / "flores" / "dev") / f"{code}.txt"
        lines, trim = lines_of(corpus)[:: 20 if name == XLMR else 1], montok.trim(name, corpus)
        resized = montok.resize_checkpoint(name, trim, scratch / name)
        out, share = resized.folder, resized.size / resized.old_size
        tokens = f"{trim.record.base.size:,} | {trim.record.size:,}"
        sizes = f"{resized.old_size / 1e6:,.0f} MB | {resized.size / 1e6:,.0f} MB"
        print(
            f"| {name} | {corpus.relative_to(data)} | {tokens} | {sizes} | {share:.1%} |",
            flush=True,
        )
        require(name != XLMR or share < 0.4, "XLM-R is under 40% of its size")
        require(pieces(name, lines) == pieces(out, lines), "the same pieces")
        short = [line for line in lines if len(line) < 200]
        require(hidden_states(name, short).equal(hidden_states(out, short)), "equal hidden states")
        require(answer(name, out, short[0]) is not None, "an answer")
        shutil.rmtree(out)


def swapped(data: Path, scratch: Path) -> None:
    corpus, suite = data / "kaz_cyrl.txt", scratch / "suite"
    options = "--lang", "kaz_cyrl", "--vocab", 16384, "--out", suite
    run_montok("train", corpus, *options)
    donor, text = next(suite.glob("bpe_*/*.json")), lines_of(corpus)[0][:100]
    print("| Model, with a Kazakh BPE of 16,384 | Shared tokens | New tokens |")
    for name in (SMOL, PYTHIA):
        swap = montok.extend(name, method="swap", donor=donor)
        out = montok.resize_checkpoint(name, swap, scratch / name).folder
        old, new = (tokenizer_of(model).get_vocab() for model in (name, out))
        shared = sorted(old.keys() & new.keys())
        print(f"| {name} | {len(shared):,} | {len(new) - len(shared):,} |", flush=True)
        before, after = (
            AutoModel.from_pretrained(model).get_input_embeddings().weight[[ids[t] for t in shared]]
            for model, ids in ((name, old), (out, new))
        )
        require(before.equal(after), "shared tokens keep their rows")
        require(str(answer(name, out, text)).startswith(text), "an answer")
        shutil.rmtree(out)


def whisper(data: Path, scratch: Path) -> None:
    try:
        extension = montok.extend(WHISPER, data / "amh_ethi.txt", add=100)
        montok.resize_checkpoint(WHISPER, extension, scratch / "out")
    except montok.InputError as error:
        print(error)
        require("timestamp" in str(error), "Whisper is refused with the reason")
    else:
        require(False, "Whisper is refused")


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with torch.no_grad():
        run_benchmarks(__doc__, extended, trimmed, swapped, whisper)
