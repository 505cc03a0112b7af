"""`adapt` from a corpus to a model, with its table and its card."""

import json
import zlib
from dataclasses import astuple
from types import SimpleNamespace

import pytest
import torch
import transformers

import montok
from montok.models.checkpoint import open_model
from montok.models.warming.hardware import Hardware, affordable_tokens
from support import ENGLISH, SAMPLE, lines_of, write_lines
from support.tiny_models import (
    BASE_SIZE,
    edit_json,
    loaded,
    one_thread,  # noqa: F401
    randomised,
    saved,
    tiny_model,
)

BENGALI, KAZAKH = SAMPLE / "train/ben_beng.txt", SAMPLE / "train/kaz_cyrl.txt"


@pytest.fixture
def base(tmp_path):
    folder = saved(tiny_model("tied", max_position_embeddings=512), tmp_path / "base")
    gpt2_split = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    edit_json(folder / "tokenizer.json", pre_tokenizer=gpt2_split | {"use_regex": True})
    return folder


def no_training(stage, done=0, total=None):
    assert "Calibrating" not in stage


def tiny_bert(kind):
    shape = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=BASE_SIZE, num_hidden_layers=1, **shape)
    return randomised(getattr(transformers, kind)(config))


def test_the_table_holds_what_other_tools_measure(base, cli, tmp_path):
    out, english = tmp_path / "out", SAMPLE / "eval/eng_latn.txt"
    arguments = "--corpus", BENGALI, "--add", 60, "--tokens", 1024, "--eval", english
    result = cli("adapt", base, *arguments, "--out", out, "--json")
    assert result.exit_code == 0, result.output
    report = json.loads(result.stdout)
    assert report["marks_joined"]
    assert loaded(out).config.vocab_size == BASE_SIZE + 60

    held_out, card = (
        [min(lines_of(BENGALI), key=lambda t: zlib.crc32(t.encode()))],
        out / "README.md",
    )
    for row, lines in zip(report["comparisons"], (held_out, lines_of(english)), strict=True):
        passage = " ".join(lines)
        assert row["bytes"] == len(passage.encode())
        for figures, folder in ((row["base"], base), (row["result"], out)):
            bits = montok.bits_per_byte(folder, write_lines(tmp_path / "held.txt", [passage])).bpb
            ids = transformers.AutoTokenizer.from_pretrained(folder)(passage).input_ids
            assert figures["bits_per_byte"] == pytest.approx(bits)
            assert figures["tokens_per_word"] == len(ids) / len(passage.split())
            assert figures["characters_per_second"] > 0
            assert f"| {bits:.3f} |" in card.read_text()
            assert f"| {figures['copying']:.3f} |" in card.read_text()
    own = report["comparisons"][0]
    assert report["copying"] == {name: own[name]["copying"] for name in ("base", "result")}
    assert str(tmp_path) not in "".join(p.read_text(errors="ignore") for p in out.iterdir())
    assert ">Base<" in (out / "montok-learning-curve.svg").read_text()
    assert {path.name for path in tmp_path.iterdir()} == {"base", "out", "held.txt"}
    assert not [path for path in out.iterdir() if path.name.startswith(".")]

    further = montok.warm(out, BENGALI, tmp_path / "further", tokens=1)
    assert "Tokens per word" not in (further.folder / "README.md").read_text()


def test_the_same_command_goes_on_after_an_interruption(base, cli, tmp_path):
    def interrupt(stage, done=0, total=None):
        if "Training" in stage and done >= 512:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        montok.adapt(base, KAZAKH, tmp_path / "out", 40, tokens=1024, progress=interrupt)
    result = cli(
        "adapt", base, "--corpus", KAZAKH, "--add", 40, "--tokens", 1024, "--out", tmp_path / "out"
    )
    assert "after 512 tokens" in result.stderr
    assert "Characters per second" in result.stdout
    assert "combining marks" not in result.stdout


def test_a_small_budget_adds_fewer_tokens_and_a_resumed_run_keeps_them(
    base, tmp_path, monkeypatch, caplog
):
    def interrupt(stage, done=0, total=None):
        if "Training" in stage and (tmp_path / "out.checkpoint").exists():
            raise KeyboardInterrupt

    monkeypatch.setattr("montok.models.warming.hardware._ADDS", (80, 40, 20))
    with pytest.raises(KeyboardInterrupt):
        montok.adapt(base, KAZAKH, tmp_path / "out", tokens=1024, progress=interrupt)
    assert "Adding 40 tokens" in caplog.text
    assert montok.adapt(base, KAZAKH, tmp_path / "out", tokens=1600).warmed.rows == 40
    assert montok.adapt(base, KAZAKH, tmp_path / "larger", tokens=1600).warmed.rows == 80


def test_a_time_budget_buys_tokens_by_the_speed_of_the_device(base, monkeypatch):
    monkeypatch.setattr("timeit.repeat", lambda *arguments, **options: [2 * 512**3 / 1e9])
    parameters = loaded(base).num_parameters(exclude_embeddings=True)
    tokens = affordable_tokens(open_model(base), Hardware(torch.device("cpu"), "float32"), 60)
    assert tokens == pytest.approx(60 * 1e9 / (12 * parameters))


def test_a_model_that_must_keep_its_split_is_adapted_with_a_note(cli, base, tmp_path):
    edit_json(base / "config.json", model_type="qwen2", architectures=["Qwen2ForCausalLM"])
    config = transformers.AutoConfig.from_pretrained(base)
    randomised(transformers.AutoModelForCausalLM.from_config(config)).save_pretrained(base)
    options = "--corpus", BENGALI, "--add", 20, "--tokens", 1, "--out", tmp_path / "out", "--json"
    result = cli("adapt", base, *options)
    assert result.exit_code == 0, result.output
    assert not json.loads(result.stdout)["marks_joined"]
    assert "allows this model no other split" in result.stderr
    assert "--join-marks" not in result.stderr


@pytest.mark.parametrize(
    ("options", "error"),
    [({"init": "best"}, montok.InputError), ({"eval": "missing.txt"}, montok.MontokError)],
)
def test_a_mistake_is_refused_before_any_work(base, options, error, tmp_path):
    with pytest.raises(error):
        montok.adapt(base, ENGLISH, tmp_path / "out", progress=pytest.fail, **options)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("BertLMHeadModel", "can see the tokens ahead"),
        ("BertForMaskedLM", "mask_token"),
    ],
)
def test_a_model_that_cannot_be_trained_is_refused_before_training(kind, message, tmp_path):
    base = saved(tiny_bert(kind), tmp_path / "base")
    with pytest.raises(montok.InputError, match=message):
        montok.adapt(base, KAZAKH, tmp_path / "out", dtype="float32", progress=no_training)


def test_an_encoder_is_compared_on_tokens_alone(base, tmp_path):
    tiny_bert("BertForMaskedLM").save_pretrained(base)
    edit_json(base / "tokenizer_config.json", mask_token="~")
    adapted = montok.adapt(base, KAZAKH, tmp_path / "out", 40, tokens=512)
    (own,) = adapted.comparisons
    assert own.result.tokens_per_word < own.base.tokens_per_word
    assert own.result.bits_per_byte is None
    assert "Bits per byte cannot compare" in (adapted.folder / "README.md").read_text()
    encoder = loaded(adapted.folder, transformers.AutoModelForMaskedLM)
    assert encoder.config.vocab_size == BASE_SIZE + 40


def test_minutes_bound_the_whole_command(base, tmp_path, monkeypatch):
    """On a fake clock, each pass through the model takes a second, and nothing else takes time."""
    clock, forward = SimpleNamespace(now=0), transformers.LlamaModel.forward

    def slow_forward(*arguments, **options):
        clock.now += 1
        return forward(*arguments, **options)

    monkeypatch.setattr(transformers.LlamaModel, "forward", slow_forward)
    fake = SimpleNamespace(monotonic=lambda: clock.now)
    monkeypatch.setattr("montok.models.warming.setting.time", fake)
    other = write_lines(tmp_path / "other.txt", [f"Бұл {n} сөйлем." for n in range(2000)])
    adapted = montok.adapt(base, KAZAKH, tmp_path / "out", 40, minutes=3, eval=other)
    assert 0.9 * 180 <= clock.now <= 1.05 * 180
    assert adapted.warmed.curve[-1].tokens > 0
    assert 1000 <= adapted.comparisons[1].bytes < 10_000

    with pytest.raises(montok.InputError, match="No time was left for training"):
        montok.adapt(base, KAZAKH, tmp_path / "none", 40, minutes=1)
    assert {path.name for path in tmp_path.iterdir()} == {"base", "out", "other.txt"}


def test_copying_is_scored_alike_by_adapt_and_warm(base, tmp_path):
    options = {"tokens": 256, "dtype": "float32"}
    adapted = montok.adapt(base, KAZAKH, tmp_path / "out", 40, **options)
    before = montok.resize_checkpoint(base, montok.extend(base, KAZAKH, add=40), tmp_path / "r")
    warmed = montok.warm(before.folder, KAZAKH, tmp_path / "warmed", **options)
    assert astuple(adapted.copying) == pytest.approx(astuple(warmed.copying), rel=1e-4)
