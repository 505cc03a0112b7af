"""What cannot be resized gets a message, and leaves everything as it was."""

import copy
import errno
import json
import os
from dataclasses import replace

import pytest
import torch
import transformers
from tokenizers import pre_tokenizers

import montok
from montok.models import writing
from montok.models.resizing.initialisers import OldRows
from support import ENGLISH, lines_of, snapshot, stock_bpe
from support.tiny_models import (
    BASE_SIZE,
    EMBEDDING,
    base_tokenizer,
    edit_json,
    edit_tensors,
    extension,
    loaded,
    one_thread,  # noqa: F401
    read_json,
    same_bits,
    saved,
    tiny_model,
)

INDEX = "model.safetensors.index.json"


@pytest.fixture
def base(tmp_path):
    return saved(tiny_model(), tmp_path / "base")


@pytest.fixture
def refused(cli, tmp_path):
    tokenizer = extension((256, 290)).save(tmp_path / "tok")

    def run(model, *options, out=tmp_path / "new" / "out", status=2):
        before = snapshot(tmp_path)
        result = cli("resize", model, "--tokenizer", tokenizer, "--out", out, *options)
        assert (result.exit_code, result.stdout) == (status, "")
        assert snapshot(tmp_path) == before
        return result.stderr

    return run


def other_tokenizer():
    return stock_bpe(lines_of(ENGLISH), BASE_SIZE)


def cut(path):
    path.write_bytes(path.read_bytes()[:-5])


def with_tensor(name, *shape, dtype=torch.float32):
    return lambda base: edit_tensors(base, **{name: torch.zeros(shape, dtype=dtype)})


def with_config(**changes):
    return lambda base: edit_json(base / "config.json", **changes)


DAMAGE = {
    "has another vocabulary": lambda base: other_tokenizer().save(str(base / "tokenizer.json")),
    "tokenizer.json has no vocabulary": lambda base: (base / "tokenizer.json").write_text("[]"),
    "has no config.json": lambda base: (base / "config.json").unlink(),
    "is an adapter": lambda base: (base / "config.json").rename(base / "adapter_config.json"),
    "delete that file": lambda base: (base / "adapter_config.json").write_bytes(b"{}"),
    "names other weights": with_config(transformers_weights="other.safetensors"),
    "config.json is not a JSON object": lambda base: cut(base / "config.json"),
    "has no model.safetensors": lambda base: (base / "model.safetensors").unlink(),
    "only pickled weights": lambda b: (b / "model.safetensors").rename(b / "pytorch_model.bin"),
    "model.safetensors is not a whole": lambda base: cut(base / "model.safetensors"),
    "quantised (config.json has": with_config(quantization_config={"quant_method": "gptq"}),
    "quantised (model.layers.0.q.qweight": with_tensor("model.layers.0.q.qweight", 2, 2),
    "quantised (lm_head.weight is U8": with_tensor("lm_head.weight", 301, 16, dtype=torch.uint8),
    "400 rows, but 301 in ": with_config(vocab_size=400),
    "no embedding of a known name": lambda base: edit_tensors(base, **{EMBEDDING: None}),
    "does not know: model.frequencies": with_tensor("model.frequencies", BASE_SIZE),
    "know: model.layers.0.route": with_tensor("model.layers.0.route", 301, dtype=torch.int64),
    "but 296 in lm_head.weight": with_tensor("lm_head.weight", 296, 16),
    "config.json is 301.0. Write it": with_config(vocab_size=301.0),
    "config.json is '300'. Write it": with_config(eos_token_id=["300"]),
    "can't encode character": with_config(model_type="\ud800"),
    "config.json is 290, a token that `replace` removed": with_config(sep_token_id=290),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_checkpoint_that_cannot_be_resized_is_named(message, base, refused):
    DAMAGE[message](base)
    error = refused(base)
    assert message in error
    assert str(base) in error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--device tpu", "is not a device"),
        ("--device cuda:99", "finds no cuda:99"),
        ("--pad-to-multiple-of 0", "such as 128"),
        ("--seed -1", "is not a seed"),
        ("--init focus", "Give it with --corpus"),
        ("--corpus text.txt", "Only focus reads a corpus"),
        ("--output-init focus --corpus ./missing.txt", "missing.txt"),
        ("--init encoder-weighted --encoder ./missing", "./missing does not exist"),
    ],
)
def test_bad_options_are_explained(options, message, base, refused):
    assert message in refused(base, *options.split())


@pytest.mark.parametrize("options", ["--calibrate input", "--output-init longest"])
def test_a_tied_head_refuses_calibration_and_rows_of_its_own(options, tmp_path, refused):
    source = saved(tiny_model("tied"), tmp_path / "base")
    assert "ties its head" in refused(source, *options.split())
    with pytest.raises(montok.InputError, match="ties its head"):
        montok.resize_embeddings(loaded(source), extension(), calibrate="output")


def test_no_file_of_the_user_is_replaced(base, refused, tmp_path):
    assert "own folder" in refused(base, out=base)
    assert "own folder" in refused(base, out=base / "resized")
    assert "not an empty folder" in refused(base, out=tmp_path / "tok")
    assert "not an empty folder" in refused(base, out=tmp_path / "tok" / "summary.json")
    assert "is not a folder" in refused(base / "model.safetensors")
    assert "does not exist" in refused(tmp_path / "missing")


@pytest.mark.parametrize("name", ["../outside.safetensors", "{outside}", "a/b.safetensors", 7])
def test_an_index_cannot_lead_out_of_its_folder(name, base, refused, tmp_path):
    outside = (base / "model.safetensors").rename(tmp_path / "outside.safetensors")
    name = name.format(outside=outside) if isinstance(name, str) else name
    (base / INDEX).write_text(json.dumps({"weight_map": {EMBEDDING: name}}))
    assert "not a safetensors file in its own folder" in refused(base)


def test_an_index_must_match_its_shards(refused, tmp_path):
    source = saved(tiny_model(), tmp_path / "base", max_shard_size=20000)
    files = read_json(source / INDEX)["weight_map"]
    edit_json(source / INDEX, weight_map=files | {"gone.weight": files[EMBEDDING]})
    assert "does not match" in refused(source)
    (source / files[EMBEDDING]).unlink()
    assert f"Cannot read {source / files[EMBEDDING]}" in refused(source)


def test_a_full_disk_leaves_nothing(base, refused, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(writing, "_copy", full)
    assert "No space left" in refused(base, status=1)


def test_a_lack_of_memory_is_explained(base, refused, monkeypatch):
    monkeypatch.setattr(OldRows, "blended", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    assert "Out of memory on cpu" in refused(base, "--device", "cpu", status=1)


def test_an_encoder_that_needs_more_than_text_is_refused(base, refused, tmp_path):
    config = transformers.T5Config(vocab_size=BASE_SIZE, d_model=8, d_ff=8, num_layers=1)
    encoder = saved(transformers.T5Model(config), tmp_path / "t5")
    assert "cannot encode text" in refused(base, "--init", "encoder-weighted", "--encoder", encoder)


def test_a_tokenizer_that_was_changed_after_extending_is_refused(base, refused, tmp_path):
    base_tokenizer().save(str(tmp_path / "tok" / "tokenizer.json"))
    assert "is not the tokenizer that its record describes" in refused(base)
    (tmp_path / "tok" / "montok_extension.json").unlink()
    assert "that `montok extend` wrote" in refused(base)


def test_without_a_tokenizer_only_the_size_can_be_checked(base, refused, tmp_path, caplog):
    (base / "tokenizer.json").unlink()
    montok.resize_checkpoint(base, extension(), tmp_path / "out")
    assert "only its size" in caplog.text
    tiny_model(vocab_size=BASE_SIZE - 1, bos_token_id=0, eos_token_id=0).save_pretrained(base)
    assert "has only 300 rows" in refused(base)


def test_a_model_whose_tokenizer_has_other_files_is_checked_too(base, tmp_path):
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (base / name).unlink()
    edit_json(base / "config.json", model_type="gpt2")
    base_tokenizer().model.save(str(base))
    own = montok.extend(base, ENGLISH, add=5)
    assert montok.resize_checkpoint(base, own, tmp_path / "out").new_tokens == 5
    other_tokenizer().model.save(str(base))
    with pytest.raises(montok.InputError, match="has another vocabulary"):
        montok.resize_checkpoint(base, own, tmp_path / "other")


def test_a_model_in_memory_is_checked_and_survives_a_refusal(base):
    model = loaded(base)
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    no_script = replace(extension(), record=replace(extension().record, script_ids=()))
    for message, arguments in {
        "another vocabulary": {"base": other_tokenizer()},
        "not an initialiser": {"init": "median"},
        "not a device": {"device": "tpu"},
        "nothing to average": {"extension": no_script, "init": "mean-script"},
        "is not an extension": {"extension": base_tokenizer()},
        "call montok.resize_checkpoint": {"model": str(base)},
    }.items():
        with pytest.raises(montok.InputError, match=message):
            montok.resize_embeddings(**{"model": model, "extension": extension()} | arguments)
    assert all(same_bits(tensor, before[name]) for name, tensor in model.state_dict().items())
    assert model.config.vocab_size == BASE_SIZE

    montok.resize_embeddings(model, extension((256,)))
    with pytest.raises(montok.InputError, match="another vocabulary"):
        montok.resize_embeddings(model, extension((256,)))  # It would move the rows again.
    other_tokenizer().save(str(base / "tokenizer.json"))
    with pytest.raises(montok.InputError, match="another vocabulary"):
        montok.resize_embeddings(loaded(base), extension())


def test_a_model_type_that_would_lose_the_new_split_is_refused(base, tmp_path):
    bengali = ENGLISH.with_name("ben_beng.txt")
    cutting = copy.deepcopy(base_tokenizer())
    cutting.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    cutting.save(str(base / "tokenizer.json"))
    joined = montok.extend(cutting, bengali, add=40, join_marks=True)
    out = montok.resize_checkpoint(base, joined, tmp_path / "llama").folder
    text = lines_of(bengali)[0]
    assert transformers.AutoTokenizer.from_pretrained(out).encode(text) == (
        joined.tokenizer.encode(text).ids
    )
    edit_json(base / "config.json", model_type="qwen2")
    with pytest.raises(montok.InputError, match="as Qwen2Tokenizer, and ignores its split"):
        montok.resize_checkpoint(base, joined, tmp_path / "qwen")

    (namesake := tmp_path / "tokenizers" / base.name).mkdir(parents=True)
    cutting.save(str(namesake / "tokenizer.json"))
    joined = montok.extend(namesake, bengali, add=40, join_marks=True)
    with pytest.raises(montok.InputError, match="as Qwen2Tokenizer, and ignores its split"):
        montok.resize_checkpoint(base, joined, tmp_path / "qwen")


@pytest.mark.parametrize(
    ("device", "message"), [("bogus", "is not a device"), ("cuda:99", "finds no cuda:99")]
)
def test_a_dry_run_checks_the_device(base, refused, device, message):
    assert message in refused(base, "--device", device, "--dry-run")
