"""The adapter that `warm` merges in, and the model's own text, checked through transformers."""

import pytest
import torch
import transformers

import montok
from montok.corpus import Corpus
from montok.models.warming import own_text
from montok.models.warming.causal_teacher import CausalTeacher
from montok.models.warming.text import read_text
from montok.runtime.progress import silent
from support import ENGLISH, SAMPLE, lines_of, write_lines
from support.tiny_models import (
    BASE_SIZE,
    base_tokenizer,
    edit_json,
    extension,
    loaded,
    one_thread,  # noqa: F401
    same_bits,
    saved,
    tensors_in,
    tiny_model,
)

QUICK = {"tokens": 2048, "device": "cpu", "dtype": "float32", "window": 32}
KAZAKH = SAMPLE / "train/kaz_cyrl.txt"
TEMPLATE = "{{ bos_token }}Q: {{ messages[0].content }}\nA:"


def resized(model, folder, **options):
    base = saved(model, folder / "base", **options)
    return montok.resize_checkpoint(base, extension(), folder / "resized").folder


def changed(before, after):
    old, new = tensors_in(before), tensors_in(after)
    return {name for name in old if not same_bits(old[name], new[name])}


@pytest.fixture(scope="module")
def knows_english(tmp_path_factory):
    model = tiny_model("tied", max_position_embeddings=128)
    ids = torch.tensor(base_tokenizer().encode(" ".join(lines_of(ENGLISH))).ids)
    windows, optimiser = ids.unfold(0, 32, 8), torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(60):
        model(windows, labels=windows).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    folder = saved(model, tmp_path_factory.mktemp("base"))
    edit_json(folder / "tokenizer_config.json", chat_template=TEMPLATE)
    return folder


@pytest.mark.parametrize(("kind", "layers"), [("tied", 14), ("gpt2", 8), ("padded", 8)])
def test_the_written_model_has_the_score_that_training_found(kind, layers, tmp_path):
    before = resized(tiny_model(kind), tmp_path, max_shard_size=8000)
    line = "".join(token.text for token in extension().record.tokens if token.text[0] == " ")
    corpus = write_lines(tmp_path / "text.txt", [line * 2, line * 3, line])
    warmed = montok.warm(before, corpus, tmp_path / "out", adapter=True, **QUICK)
    held_out = [passage.text for passage in read_text(Corpus(corpus), 10**6, silent).passages]
    measured = montok.bits_per_byte(warmed.folder, write_lines(tmp_path / "held.txt", held_out))
    assert measured.bpb == pytest.approx(warmed.after, rel=1e-4)

    old, new = tensors_in(before), tensors_in(warmed.folder)
    assert len(warmed.layers) == layers
    assert changed(before, warmed.folder) > set(warmed.layers)
    for name in changed(before, warmed.folder) - set(warmed.layers):
        assert same_bits(old[name][:BASE_SIZE], new[name][:BASE_SIZE])
        assert len(old[name]) > BASE_SIZE
    card = (warmed.folder / "README.md").read_text(encoding="utf-8")
    assert f"merged into {layers} weights" in card
    assert f"`{warmed.layers[0].replace('.0.', '.*.')}`" in card
    assert "changed no other" not in card


def test_a_run_with_an_adapter_resumes_exactly(tmp_path):
    def interrupt(stage, done=0, total=None):
        if "Training" in stage and done >= 1200:
            raise KeyboardInterrupt

    before, options = resized(tiny_model("tied"), tmp_path), QUICK | {"adapter": True}
    whole = montok.warm(before, ENGLISH, tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        montok.warm(before, ENGLISH, tmp_path / "out", progress=interrupt, **options)
    resumed = montok.warm(before, ENGLISH, tmp_path / "out", **options)
    assert whole.layers
    assert not changed(whole.folder, resumed.folder)


@pytest.mark.parametrize(
    ("corpus", "adapter", "expected"),
    [(ENGLISH, None, True), (ENGLISH, False, False), (KAZAKH, None, False)],
)
def test_an_adapter_is_the_default_only_in_the_model_s_own_script(
    corpus, adapter, expected, knows_english, tmp_path, monkeypatch
):
    monkeypatch.setattr(CausalTeacher, "_weigh", lambda *arguments: 0.5)  # The base knows both.
    options = QUICK | {"tokens": 512, "adapter": adapter}
    adapted = montok.adapt(knows_english, corpus, tmp_path / "out", 20, **options)
    assert bool(adapted.warmed.layers) == expected


def test_replay_keeps_the_adapter_from_changing_the_model_s_own_language(
    knows_english, tmp_path, monkeypatch
):
    ids = torch.tensor([base_tokenizer().encode(lines_of(ENGLISH)[1]).ids[:32]])

    def drift(name):
        options = QUICK | {"tokens": 8192, "adapter": True}
        folder = montok.adapt(knows_english, KAZAKH, tmp_path / name, 20, **options).folder
        old, new = (loaded(each)(ids).logits[0, :, :BASE_SIZE] for each in (knows_english, folder))
        return torch.nn.functional.kl_div(new.log_softmax(1), old.softmax(1), reduction="batchmean")

    guarded = drift("guarded")
    monkeypatch.setattr("montok.models.warming.causal_teacher._DRIFT_WEIGHT", 0)
    assert guarded < 0.8 * drift("unguarded")


def test_new_tokens_of_another_script_are_kept_out_of_chat_answers(
    knows_english, tmp_path, monkeypatch
):
    def new_share(name):
        options = QUICK | {"tokens": 8192}
        folder = montok.adapt(knows_english, KAZAKH, tmp_path / name, 20, **options).folder
        chat = [{"role": "user", "content": lines_of(ENGLISH)[0][:30]}]
        inputs = transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
        return loaded(folder)(**inputs).logits[0].softmax(1)[:, BASE_SIZE:].sum(1).mean()

    texts, sample = [], own_text.sample_texts
    monkeypatch.setattr(
        "montok.models.warming.causal_teacher.sample_texts",
        lambda *arguments: texts.extend(sample(*arguments)) or texts.copy(),
    )
    guarded = new_share("guarded")
    chats = [text for text in base_tokenizer().decode_batch(texts) if text.startswith("Q:")]
    assert len(chats) == 8
    assert all("\nA:" in chat for chat in chats)
    monkeypatch.setattr(own_text, "_MARGIN", 0)
    assert guarded < 0.85 * new_share("unguarded")
