"""`warm` on tiny models, checked through transformers, peft and `bits_per_byte`."""

import json
import math
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import xml.etree.ElementTree as ElementTree
import zlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
import transformers
from safetensors.torch import load_file

import montok
from montok.corpus import Corpus
from montok.models.warming.batches import Windows
from montok.models.warming.learner import Learner
from montok.models.warming.text import read_text
from montok.runtime.progress import silent
from support import ENGLISH, write_lines
from support.tiny_models import (
    BASE_SIZE,
    END,
    edit_json,
    edit_tensors,
    extension,
    loaded,
    one_thread,  # noqa: F401
    randomised,
    read_json,
    same_bits,
    saved,
    tensors_in,
    tiny_model,
)

QUICK = {"tokens": 1024, "device": "cpu", "dtype": "float32", "window": 32}
WORDS = [token.text for token in extension().record.tokens if re.fullmatch(" [a-z]+", token.text)]
HELD_OUT, *TRAINED_ON = sorted(
    ("".join(WORDS[i:] + WORDS[:i]) * 3 for i in range(len(WORDS))),
    key=lambda line: zlib.crc32(line.strip().encode()),
)
"""Each word has one follower. A small corpus is scored on the document with the lowest hash."""


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_lines(tmp_path_factory.mktemp("corpus") / "text.txt", [*TRAINED_ON, HELD_OUT])


def resized(folder, model=None, removed=()):
    base = saved(model or tiny_model("tied"), folder / "base")
    return montok.resize_checkpoint(base, extension(removed), folder / "resized").folder


def other_family(name, **settings):
    shape = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "head_dim": 8}
    shape |= {"num_attention_heads": 2, "num_key_value_heads": 2, "vocab_size": BASE_SIZE}
    ids = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), BASE_SIZE - 1)
    config = transformers.AutoConfig.for_model(name, **shape, **ids, **settings)
    return randomised(transformers.AutoModelForCausalLM.from_config(config))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return resized(tmp_path_factory.mktemp("source"))


def assert_only_new_rows_differ(before, after, ids, expected):
    old, new = tensors_in(before), tensors_in(after)
    assert old.keys() == new.keys()
    changed = [name for name in old if not same_bits(old[name], new[name])]
    assert len(changed) == expected
    for name in changed:
        assert (old[name] != new[name]).any(1).nonzero()[:, 0].tolist() == ids


@pytest.mark.parametrize(
    ("make", "removed", "matrices"),
    [
        (lambda: tiny_model("tied"), (), 1),
        (lambda: tiny_model("roomy"), (), 2),
        (lambda: tiny_model("biased"), (256, 290), 2),
        (lambda: tiny_model("gpt2", torch.bfloat16), (), 1),
        (lambda: other_family("gemma2", final_logit_softcapping=3.0), (), 1),
        (lambda: other_family("cohere", logit_scale=4.0), (), 1),
    ],
    ids=["tied", "padded", "biased-replaced", "bfloat16", "scaled-capped", "scaled-logits"],
)
def test_only_new_rows_change_and_the_scores_are_true(make, removed, matrices, corpus, tmp_path):
    before = resized(tmp_path, make(), removed)
    warmed = montok.warm(before, corpus, tmp_path / "out", **QUICK)
    ids = [token.id for token in extension(removed).record.tokens]
    assert_only_new_rows_differ(before, warmed.folder, ids, matrices)
    held_out = write_lines(tmp_path / "held.txt", [HELD_OUT.strip()])
    for folder, score in ((before, warmed.before), (warmed.folder, warmed.after)):
        assert score == pytest.approx(montok.bits_per_byte(folder, held_out).bpb, rel=0.01)
    assert warmed.after < warmed.before
    assert warmed.curve[-1].tokens == 1024
    assert not list(tmp_path.glob("*.checkpoint"))


def test_training_learns_what_follows_what_and_calibration_cannot(source, corpus, tmp_path):
    warmed = montok.warm(source, corpus, tmp_path / "out", **QUICK | {"tokens": 128 * 60})
    assert warmed.after < 0.8 * warmed.curve[1].score


def test_an_encoder_learns_to_fill_in_masks(corpus, tmp_path):
    shape = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=BASE_SIZE, num_hidden_layers=1, **shape)
    before = resized(tmp_path, randomised(transformers.BertForMaskedLM(config)))
    with pytest.raises(montok.InputError, match="mask_token"):
        montok.warm(before, corpus, tmp_path / "out", **QUICK)
    edit_json(before / "tokenizer_config.json", mask_token="~")
    warmed = montok.warm(before, corpus, tmp_path / "out", **QUICK)
    assert warmed.unit == "bits per masked token"
    ids = [token.id for token in extension().record.tokens]
    assert_only_new_rows_differ(before, warmed.folder, ids, 1)

    tokens = torch.tensor(extension().tokenizer.encode(END + HELD_OUT + END).ids)
    hidden = torch.eye(len(tokens), dtype=torch.bool)[1:-1]
    inputs = tokens.where(~hidden, extension().tokenizer.token_to_id("~"))
    old, new = (
        loaded(folder, transformers.AutoModelForMaskedLM)(inputs, labels=tokens.where(hidden, -100))
        for folder in (before, warmed.folder)
    )
    assert new.loss < old.loss


class InterruptAfter:
    def __init__(self, tokens):
        self.tokens = tokens

    def __call__(self, stage, done=0, total=None):
        if "Training" in stage and done >= self.tokens:
            raise KeyboardInterrupt


def test_a_run_repeats_exactly_even_if_it_is_interrupted(corpus, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(
        "montok.models.warming.text.PART_BYTES", 200
    )  # So that it goes on in a later part.
    before, out = resized(tmp_path, tiny_model("untied")), tmp_path / "out"
    whole = montok.warm(before, corpus, tmp_path / "whole", **QUICK)
    with pytest.raises(KeyboardInterrupt):
        montok.warm(before, corpus, out, progress=InterruptAfter(600), **QUICK)
    assert not out.exists()
    checkpoint = load_file(tmp_path / "out.checkpoint")
    assert max(len(tensor) for tensor in checkpoint.values() if tensor.ndim) < BASE_SIZE
    with pytest.raises(montok.InputError, match="another model, corpus or settings"):
        montok.warm(before, corpus, out, seed=1, **QUICK)

    resumed = montok.warm(before, corpus, out, **QUICK)
    assert "after 512 tokens" in caplog.text
    assert [point.score for point in resumed.curve] == [point.score for point in whole.curve]
    other = montok.warm(before, corpus, tmp_path / "other", seed=1, **QUICK)
    files = [(run.folder / "model.safetensors").read_bytes() for run in (whole, resumed, other)]
    assert files[0] == files[1] != files[2]


def test_rows_that_do_not_improve_are_written_as_they_were(source, tmp_path, caplog):
    numbers = (" ".join(f"{number:09}") for number in range(10_000))
    held_out = min(numbers, key=lambda line: zlib.crc32(line.encode()))
    corpus = write_lines(tmp_path / "text.txt", [*TRAINED_ON, held_out])
    warmed = montok.warm(source, corpus, tmp_path / "out", **QUICK | {"dtype": "bfloat16"})
    assert warmed.after == warmed.before < warmed.curve[-1].score
    assert_only_new_rows_differ(source, warmed.folder, [], 0)
    assert "written unchanged" in caplog.text
    assert "left as they were" in (warmed.folder / "README.md").read_text()


@pytest.fixture
def clock(monkeypatch):
    """A clock on which a training step takes ten seconds, and nothing else takes any time."""
    clock, step = SimpleNamespace(now=0.0), Learner.step

    def slow_step(*arguments):
        clock.now += 10
        return step(*arguments)

    monkeypatch.setattr(Learner, "step", slow_step)
    fake = SimpleNamespace(monotonic=lambda: clock.now)
    monkeypatch.setattr("montok.models.warming.setting.time", fake)
    return clock


def test_the_command_keeps_to_minutes_and_writes_a_card(source, cli, clock, tmp_path):
    out = tmp_path / "out"
    result = cli("warm", source, "--corpus", ENGLISH, "--out", out, "--minutes", 1, "--json")
    report = json.loads(result.stdout)
    assert clock.now == report["curve"][-1]["seconds"] == 60
    assert report["curve"][-1]["tokens"] == 6 * 4 * 64
    card = (out / "README.md").read_text()
    assert f"{report['after']:.3f} bits per byte" in card
    assert "training is required" not in card
    picture = ElementTree.parse(out / re.search(r"!\[.*\]\((.*)\)", card)[1])
    assert len(picture.findall(".//{*}circle")) == len(report["curve"]) - 1
    assert transformers.AutoTokenizer.from_pretrained(out).encode(HELD_OUT) == (
        extension().tokenizer.encode(HELD_OUT).ids
    )


@pytest.mark.parametrize("kind", ["tied", "padded"])
def test_peft_trains_the_new_rows_from_the_file_of_ids(kind, corpus, tmp_path):
    from peft import LoraConfig, get_peft_model

    before = resized(tmp_path, tiny_model(kind))
    folder = montok.warm(before, corpus, tmp_path / "out", **QUICK | {"tokens": 1}).folder
    indices = read_json(folder / "trainable_token_indices.json")
    config = LoraConfig(target_modules="all-linear", trainable_token_indices=indices)
    model = get_peft_model(loaded(folder), config)
    new = [token.id for token in extension().record.tokens]
    text = torch.tensor([[0, *new, 1]])
    model(text, labels=text).loss.backward()
    torch.optim.SGD(model.parameters(), 1).step()
    old, merged = loaded(folder), model.merge_and_unload()
    for layer in ("get_input_embeddings", "get_output_embeddings"):
        moved = getattr(old, layer)().weight != getattr(merged, layer)().weight
        assert moved.any(1).nonzero()[:, 0].tolist() == new


def test_an_adapter_cannot_name_a_base_whose_old_rows_would_fit(tmp_path, caplog):
    from peft import LoraConfig, get_peft_model

    model = montok.resize_embeddings(
        loaded(saved(tiny_model("roomy"), tmp_path)), extension((256,))
    )
    assert "would load on the old ones" in caplog.text
    get_peft_model(model, LoraConfig(target_modules="all-linear")).save_pretrained(tmp_path / "a")
    assert not read_json(tmp_path / "a/adapter_config.json")["base_model_name_or_path"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--minutes", 1, "--tokens", 5], "not both"),
        (["--minutes", "nan"], "positive number"),
        (["--tokens", 0], "--tokens cannot be 0"),
        (["--window", 1], "--window cannot be 1"),
        (["--device", "tpu"], "not a device"),
        (["--batch", 10**9], r"needs about [\d,.]+ GB"),
    ],
)
def test_bad_settings_are_refused(source, cli, arguments, message, tmp_path):
    result = cli("warm", source, "--corpus", ENGLISH, "--out", tmp_path / "out", *arguments)
    assert result.exit_code == 2
    assert re.search(message, result.stderr)
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_warmed_is_refused(source, tmp_path, monkeypatch):
    def refused(message, model=source, corpus=ENGLISH, error=montok.InputError):
        with pytest.raises(error, match=message):
            montok.warm(model, corpus, tmp_path / "out", **QUICK)
        assert not (tmp_path / "out").exists()

    refused("montok resize", model=source.parent / "base")
    for lines in (["one"], ["the same"] * 5):
        refused("too few different", corpus=write_lines(tmp_path / "few.txt", lines))
    numbers = write_lines(tmp_path / "numbers.txt", map(str, range(50)))
    refused("None of the new tokens occurs", corpus=numbers)
    damaged = shutil.copytree(source, tmp_path / "damaged")
    edit_tensors(damaged, **{"model.norm.weight": torch.full((16,), math.nan)})
    refused("not a number", model=damaged, error=montok.MontokError)
    (tmp_path / "out.checkpoint").write_text("my notes")
    refused("is not a checkpoint")
    assert (tmp_path / "out.checkpoint").read_text() == "my notes"
    monkeypatch.setattr("montok.models.warming.hardware.free_memory", lambda device: 1000)
    refused("0.0 GB free")


def test_the_parts_hold_all_documents_once_but_those_held_out(tmp_path, monkeypatch):
    monkeypatch.setattr("montok.models.warming.text.PART_BYTES", 1200)
    lines = [f"line {number}" for number in range(450)]
    text = read_text(Corpus(write_lines(tmp_path / "t.txt", lines)), 10**6, silent)
    assert (text.parts, len(text.held_out)) == (4, 4)
    passages = [passage for number in range(text.parts) for passage in text.part(number)]
    assert sorted(map(len, passages))[1] >= 1000
    trained_on = re.findall(r"line \d+", " ".join(passages))
    assert sorted([*trained_on, *text.held_out]) == sorted(lines)


def test_each_pass_over_the_corpus_has_an_order_of_its_own(corpus):
    text = read_text(Corpus(corpus), 10**6, silent)
    windows = Windows(text, extension().tokenizer, (0, 0), 8, seed=0)
    count = len(windows.first_part) // 8
    passes = [[tuple(w.ids) for w in windows.take(number * count, count)] for number in range(4)]
    assert len(set(map(tuple, passes))) == 4
    assert all(sorted(each) == sorted(passes[0]) for each in passes)


def test_the_checkpoint_of_a_model_with_other_layers_is_refused(source, corpus, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        montok.warm(source, corpus, tmp_path / "out", progress=InterruptAfter(600), **QUICK)
    other = shutil.copytree(source, tmp_path / "other")
    edit_tensors(other, **{"model.layers.1.mlp.up_proj.weight": torch.ones(24, 16)})
    with pytest.raises(montok.InputError, match="another model"):
        montok.warm(other, corpus, tmp_path / "out", **QUICK)


@pytest.mark.parametrize("exists", [False, True])
def test_a_second_run_into_the_same_folder_is_refused(exists, source, corpus, tmp_path):
    out, refusals = tmp_path / "out", []
    if exists:
        out.mkdir()

    def start_another(stage, done=0, total=None):
        if "Training" in stage and not refusals:
            with pytest.raises(montok.InputError) as refusal:
                montok.warm(source, corpus, out, progress=pytest.fail, **QUICK)
            refusals.append(str(refusal.value))

    montok.warm(source, corpus, out, progress=start_another, **QUICK)
    assert str(out) in refusals[0]
    assert loaded(out)


def test_a_folder_in_a_read_only_parent_holds_its_own_checkpoint(
    source, corpus, tmp_path, monkeypatch, caplog
):
    (out := tmp_path / "out").mkdir()
    # Permissions do not stop root, so the parent only claims to be read-only.
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path)
    with pytest.raises(KeyboardInterrupt):
        montok.warm(source, corpus, out, progress=InterruptAfter(600), **QUICK)
    assert list(tmp_path.iterdir()) == [out]
    montok.warm(source, corpus, out, **QUICK)
    assert "after 512 tokens" in caplog.text
    assert not list(out.glob(".*"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="There are no named pipes")
def test_warm_reads_a_pipe_and_adapt_refuses_one(source, corpus, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(montok.InputError, match="pipe is a pipe"):
        montok.adapt(source, pipe, tmp_path / "adapted", **QUICK)
    threading.Thread(target=pipe.write_bytes, args=[corpus.read_bytes()], daemon=True).start()
    piped = montok.warm(source, pipe, tmp_path / "piped", **QUICK)
    assert piped.after == montok.warm(source, corpus, tmp_path / "out", **QUICK).after


def test_two_processes_learn_what_one_does_from_both_batches(source, corpus, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    arguments = ["warm", source, "--corpus", corpus, "--out", tmp_path / "two", "--batch", 2]
    arguments += [part for name, value in QUICK.items() for part in (f"--{name}", value)]
    # What `accelerate launch` tells each process.
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "montok_publisher", *map(str, arguments)]

    def run(rank):
        environment = os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank}
        streams = {"stderr": subprocess.STDOUT, "text": True}
        return subprocess.check_output(command, env=environment, timeout=600, **streams)

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(run, "01")
    assert "on 1,024 tokens" in first
    assert not re.search("Training|Writing|Wrote", second)
    one = montok.warm(source, corpus, tmp_path / "one", batch=4, **QUICK)
    expected, found = tensors_in(one.folder), tensors_in(tmp_path / "two")
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
