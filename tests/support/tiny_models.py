"""Tiny models and extensions for the tests of resizing, made without montok's own `extend`."""

import json
import random
from dataclasses import replace
from functools import cache

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders

from montok.extension.api import Extended
from montok.formats.extension_record import BaseIdentity, Extension, NewToken
from montok.formats.tokenizer_json import TokenizerFile
from support import ENGLISH, lines_of, stock_bpe

END = "<|endoftext|>"
BASE_SIZE = 301
"""END is last, as in GPT-2, so that `replace` moves it."""
NEW_TOKENS = 30
EMBEDDING = "model.embed_tokens.weight"
SCRIPT_IDS = (256, 257, 260, 290)

_SMALL = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
_SMALL |= {"num_attention_heads": 2, "max_position_embeddings": 64}
ARCHITECTURES = {
    "tied": ("llama", {**_SMALL, "tie_word_embeddings": True}),
    "untied": ("llama", {**_SMALL, "tie_word_embeddings": False}),
    "padded": ("gpt_neox", {**_SMALL, "vocab_size": 320}),
    "roomy": ("gpt_neox", {**_SMALL, "vocab_size": 384}),
    "biased": ("phi", _SMALL),
    "gpt2": ("gpt2", {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 64}),
}


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@cache
def _trained(size):
    """Smaller BPEs are prefixes of larger ones, so the larger is an extension of the smaller."""
    return stock_bpe(lines_of(ENGLISH), size, special=(), min_frequency=1).to_str()


def _finished(document):
    tokenizer = Tokenizer.from_str(json.dumps(document))
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([END])
    return tokenizer


def tokenizer_files(tokenizer):
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": END, "eos_token": END}
    return {
        "tokenizer.json": tokenizer.to_str().encode(),
        "tokenizer_config.json": json.dumps(config).encode(),
    }


@cache
def base_tokenizer():
    return _finished(json.loads(_trained(BASE_SIZE - 1)))


@cache
def extension(removed=()):
    """The base with the next merges that BPE would learn, and without the `removed` ids."""
    base, document = base_tokenizer(), json.loads(_trained(BASE_SIZE - 1 + NEW_TOKENS))
    model, old = document["model"], base.get_vocab()
    added = [token for token in sorted(model["vocab"], key=model["vocab"].get) if token not in old]
    kept = [token for token in sorted(old, key=old.get) if old[token] not in removed]
    vocab = model["vocab"] = {token: id for id, token in enumerate(kept + added)}
    model["merges"] = [pair for pair in model["merges"] if {*pair, "".join(pair)} <= vocab.keys()]
    tokens = []
    for token in added:
        pieces = base.model.tokenize(token)
        ids, lengths = zip(*((piece.id, float(len(piece.value))) for piece in pieces), strict=True)
        tokens.append(NewToken(vocab[token], token, token.replace("Ġ", " "), ids, lengths))
    record = Extension(
        method="replace" if removed else "add",
        base=BaseIdentity("tiny", BASE_SIZE, TokenizerFile(base.to_str().encode()).fingerprint),
        size=len(vocab),
        id_map=tuple(vocab.get(base.id_to_token(id)) for id in range(BASE_SIZE)),
        tokens=tuple(tokens),
        script="latn",
        script_ids=SCRIPT_IDS,
    )
    tokenizer = _finished(document)
    return Extended(tokenizer, record, {}, tokenizer_files(tokenizer))


@cache
def rebuilt(method, removed=tuple(range(150, 290)), stay=4):
    """A `trim` or a `swap` without the `removed` ids. A swap shuffles all ids from `stay` on."""
    extended = extension(removed)
    document, record = json.loads(extended.tokenizer.to_str()), extended.record
    tokens = record.tokens * (method == "swap")
    order = list(range(BASE_SIZE - len(removed) + len(tokens)))
    if tokens:
        order[stay:] = random.Random(0).sample(order[stay:], len(order) - stay)
    model = document["model"]
    vocab = {token: order[id] for token, id in model["vocab"].items() if id < len(order)}
    merges = [pair for pair in model["merges"] if {*pair, "".join(pair)} <= vocab.keys()]
    model |= {"vocab": vocab, "merges": merges}
    record = replace(
        record,
        method=method,
        size=len(order),
        id_map=tuple(None if id is None else order[id] for id in record.id_map),
        tokens=tuple(sorted((replace(t, id=order[t.id]) for t in tokens), key=lambda t: t.id)),
    )
    tokenizer = _finished(document | {"added_tokens": []})
    return Extended(tokenizer, record, {}, tokenizer_files(tokenizer))


def tiny_model(kind="untied", dtype=torch.float32, **settings):
    model_type, defaults = ARCHITECTURES[kind]
    ids = dict.fromkeys(("bos_token_id", "eos_token_id"), BASE_SIZE - 1)
    settings = {"vocab_size": BASE_SIZE, **ids, **defaults, **settings}
    config = transformers.AutoConfig.for_model(model_type, **settings)
    return randomised(transformers.AutoModelForCausalLM.from_config(config)).to(dtype)


def randomised(model):
    """Biases start at zero, where a wrong row would not show."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(std=0.3, generator=generator)
    return model.eval()


def saved(model, folder, **options):
    model.save_pretrained(folder, **options)
    for name, content in tokenizer_files(base_tokenizer()).items():
        (folder / name).write_bytes(content)
    return folder


def loaded(folder, auto=transformers.AutoModelForCausalLM):
    model, report = auto.from_pretrained(folder, dtype="auto", output_loading_info=True)
    assert not any(report.values()), report
    return model


def tensors_in(folder):
    shards = sorted(folder.glob("*.safetensors"))
    return {name: tensor for path in shards for name, tensor in load_file(path).items()}


def edit_tensors(folder, **changes):
    """None removes a tensor."""
    tensors = {name: tensor.clone() for name, tensor in tensors_in(folder).items()} | changes
    kept = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    save_file(kept, folder / "model.safetensors", {"format": "pt"})


def read_json(path):
    return json.loads(path.read_text())


def edit_json(path, **changes):
    path.write_text(json.dumps(read_json(path) | changes))


def same_bits(one, other):
    flat = (tensor.contiguous().flatten().view(torch.uint8) for tensor in (one, other))
    return (one.dtype, one.shape) == (other.dtype, other.shape) and torch.equal(*flat)


def tiny_encoder(folder):
    config = transformers.BertConfig(vocab_size=BASE_SIZE, **_SMALL)
    return saved(randomised(transformers.BertModel(config)), folder)
