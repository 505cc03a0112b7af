"""What each kind of model is taught, checked through transformers and sentence-transformers."""

import json
import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import transformers
from tokenizers import BertWordPieceTokenizer

import montok
from montok.corpus import Corpus
from montok.formats.tokenizer_json import TokenizerFile
from montok.formats.vocabulary_edits import reordered
from montok.models.checkpoint import open_model
from montok.models.warming.batches import IGNORED, TokenBatch, Windows
from montok.models.warming.causal_teacher import BasePredictions, CausalTeacher
from montok.models.warming.encoder_teacher import EncoderTeacher
from montok.models.warming.hardware import Hardware, choose_batch
from montok.models.warming.options import WarmOptions
from montok.models.warming.setting import record_of
from montok.models.warming.teacher import base_tokenizer as old_tokenizer
from montok.models.warming.text import read_text
from montok.runtime.progress import silent
from support import ENGLISH, SAMPLE, lines_of, write_lines
from support.tiny_models import (
    BASE_SIZE,
    base_tokenizer,
    extension,
    loaded,
    one_thread,  # noqa: F401
    randomised,
    saved,
    tensors_in,
    tiny_model,
)

QUICK = {"tokens": 4096, "device": "cpu", "dtype": "float32", "window": 32}
SHAPE = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
SHAPE |= {"num_hidden_layers": 1, "vocab_size": BASE_SIZE}
T5 = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 1, "num_heads": 2}
T5 |= {"vocab_size": BASE_SIZE, "decoder_start_token_id": 0}
NEW = [token.id for token in extension().record.tokens]


def resized(model, folder, removed=()):
    base = saved(model, folder / "base")
    return montok.resize_checkpoint(base, extension(removed), folder / "resized").folder


def setting_for(folder, base=None):
    model, hardware = open_model(folder), Hardware(torch.device("cpu"), "float32")
    return SimpleNamespace(model=model, record=record_of(model), hardware=hardware, base=base)


@pytest.fixture
def teacher(tmp_path):
    setting = setting_for(resized(tiny_model("tied"), tmp_path))
    with torch.no_grad():
        yield CausalTeacher(setting)


def test_some_windows_repeat_a_span_at_varying_distances(teacher):
    text = read_text(Corpus(ENGLISH), 10**6, silent)
    windows = Windows(text, teacher.tokenizer, teacher.ends, 32, seed=0).take(0, 60)
    batch, new_text = teacher._with_repeats(windows)
    newline, lengths, replaced = base_tokenizer().encode("\n").ids, set(), 0
    for row, window in enumerate(windows):
        inputs, targets, own = batch.inputs[row, 1:].tolist(), batch.targets[row], window.ids[1:]
        in_repeat = batch.loss_mask[row] & ~new_text.loss_mask[row]
        if row % 3:
            assert targets.tolist() == new_text.targets[row].tolist() == own.tolist()
            assert inputs == own[:-1].tolist()
            continue
        lengths.add(length := int(in_repeat.sum()))
        span = inputs[:length]
        assert inputs == [*span, *newline, *span, *own[length:]][:31]
        assert targets[in_repeat].tolist() == span
        # Nothing predicts a random token where it first occurs.
        is_random = (span != own[:length]).tolist()
        assert (targets[:length][is_random] == IGNORED).all()
        replaced += sum(is_random)
    assert replaced
    assert len(lengths) > 5


def test_tokens_with_one_first_piece_share_the_base_s_probability_of_it(teacher):
    frozen, record, text = teacher.frozen, extension().record, lines_of(ENGLISH)[0][:40]
    ids = torch.tensor([[BASE_SIZE - 1, *extension().tokenizer.encode(text).ids]])
    spelled = torch.tensor([[BASE_SIZE - 1, *base_tokenizer().encode(text).ids]])
    assert ids.shape[1] < spelled.shape[1]
    bigrams = torch.rand(ids.shape[1], record.size).softmax(1)
    base = BasePredictions(frozen, record, 64)
    prediction = base.predict(TokenBatch(ids, ids), frozen.old_ids)
    targets = base.redistribute(bigrams, prediction, frozen.old_ids)[-1]

    summed = targets[:BASE_SIZE].clone()
    for token in record.tokens:
        summed[token.pieces[0]] += targets[token.id]
        share = bigrams[-1, token.id] / bigrams[-1, token.pieces[0]]
        assert float(targets[token.id] / targets[token.pieces[0]]) == pytest.approx(
            float(share), rel=1e-4
        )
    torch.testing.assert_close(summed, tiny_model("tied")(spelled).logits[0, -1].softmax(0))


@pytest.mark.parametrize("knows_the_text", [False, True])
def test_the_base_teaches_only_where_it_knows_the_text(knows_the_text, tmp_path, monkeypatch):
    model = tiny_model("untied")
    if knows_the_text:
        ids = torch.tensor(base_tokenizer().encode(" ".join(lines_of(ENGLISH))).ids)
        windows, optimiser = ids.unfold(0, 32, 8), torch.optim.Adam(model.parameters(), 0.02)
        for _ in range(60):
            model(windows, labels=windows).loss.backward()
            optimiser.step()
            optimiser.zero_grad()
    shares, weigh = [], CausalTeacher._weigh
    monkeypatch.setattr(CausalTeacher, "_weigh", lambda *a: shares.append(weigh(*a)) or shares[0])
    montok.warm(resized(model, tmp_path), ENGLISH, tmp_path / "out", **QUICK | {"tokens": 256})
    assert shares[0] >= 0.5 if knows_the_text else shares == [0]


def copying_bits(folder, sentence):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    given, ids = tokenizer([f"{sentence}\n", f"{sentence}\n{sentence}"]).input_ids
    inputs = torch.tensor([[tokenizer.bos_token_id, *ids]])
    labels = inputs.where(torch.arange(1 + len(ids)) > len(given), -100)
    nats = loaded(folder)(inputs, labels=labels).loss.item() * (len(ids) - len(given))
    return nats / math.log(2) / len(sentence.encode())


@pytest.mark.parametrize("removed", [(), (256, 290)])
def test_warm_reports_how_the_base_and_the_result_copy(removed, cli, tmp_path):
    before = resized(tiny_model("tied", max_position_embeddings=512), tmp_path, removed)
    out, options = tmp_path / "out", ("--tokens", 512, "--dtype", "float32", "--json")
    report = json.loads(cli("warm", before, "--corpus", ENGLISH, "--out", out, *options).stdout)
    ((_, sentence),) = read_text(Corpus(ENGLISH), 10**6, silent).passages
    base = None if removed else pytest.approx(copying_bits(tmp_path / "base", sentence), rel=1e-4)
    result = pytest.approx(copying_bits(out, sentence), rel=1e-4)
    assert report["copying"] == {"base": base, "result": result}
    assert f"costs {report['copying']['result']:.3f} bits" in (out / "README.md").read_text()


def distance_to_base(encode, base, folder):
    texts = lines_of(ENGLISH)
    return (encode(folder, texts) - encode(base, texts)).square().mean()


def test_a_sentence_encoder_moves_toward_its_base_and_still_opens(tmp_path):
    from sentence_transformers import SentenceTransformer

    bert = saved(
        randomised(transformers.BertModel(transformers.BertConfig(**SHAPE))), tmp_path / "b"
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert, pad_token="~")
    tokenizer.save_pretrained(bert)
    SentenceTransformer(str(bert), device="cpu").save(str(base := tmp_path / "base"))
    extended = montok.extend(base, ENGLISH, add=30, min_frequency=1)
    before = montok.resize_checkpoint(base, extended, tmp_path / "resized").folder
    adapted = montok.adapt(base, ENGLISH, tmp_path / "out", 30, min_frequency=1, **QUICK)

    def encode(folder, texts):
        return SentenceTransformer(str(folder), device="cpu").encode(texts, convert_to_tensor=True)

    assert distance_to_base(encode, base, adapted.folder) < distance_to_base(encode, base, before)
    assert (adapted.warmed.unit, adapted.copying) == ("cosine distance to the base", None)
    assert (adapted.folder / "1_Pooling/config.json").exists()


@pytest.mark.parametrize("kind", ["T5ForConditionalGeneration", "T5EncoderModel"])
def test_t5_s_encoder_moves_toward_its_base(kind, tmp_path):
    before = resized(randomised(getattr(transformers, kind)(transformers.T5Config(**T5))), tmp_path)
    after = montok.warm(before, ENGLISH, tmp_path / "out", **QUICK).folder

    def encode(folder, texts):
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        model = transformers.T5EncoderModel.from_pretrained(folder)
        states = [model(torch.tensor([ids]))[0][0] for ids in tokenizer(texts).input_ids]
        return torch.stack([each.mean(0) for each in states])

    base = tmp_path / "base"
    assert distance_to_base(encode, base, after) < distance_to_base(encode, base, before)
    old, new = tensors_in(before), tensors_in(after)
    assert [name for name in old if not old[name].equal(new[name])] == ["shared.weight"]
    assert old["shared.weight"][:BASE_SIZE].equal(new["shared.weight"][:BASE_SIZE])
    assert loaded(after, getattr(transformers, kind))


def test_a_tied_decoder_is_kept_from_writing_the_new_tokens(tmp_path, monkeypatch):
    model = randomised(transformers.T5ForConditionalGeneration(transformers.T5Config(**T5)))
    with torch.no_grad():
        model.shared.weight *= 10  # As in the published T5, so that rows can change logits much.
    before = resized(model, tmp_path)
    after = montok.warm(before, ENGLISH, tmp_path / "out", **QUICK).folder
    monkeypatch.setattr(EncoderTeacher, "_replay_loss", lambda *arguments: 0)
    unguarded = montok.warm(before, ENGLISH, tmp_path / "unguarded", **QUICK).folder
    ids = torch.tensor([base_tokenizer().encode(lines_of(SAMPLE / "eval/eng_latn.txt")[0]).ids])

    def new_share(folder):
        logits = loaded(folder, transformers.AutoModelForSeq2SeqLM)(ids, labels=ids).logits
        return logits.softmax(2)[..., NEW].sum(2).mean()

    assert new_share(after) < 0.9 * min(new_share(before), new_share(unguarded))


def test_an_encoder_that_lost_old_tokens_has_no_base_to_learn_from(tmp_path):
    bert = randomised(transformers.BertModel(transformers.BertConfig(**SHAPE)))
    with pytest.raises(montok.InputError, match="removed old tokens"):
        montok.warm(resized(bert, tmp_path, (256,)), ENGLISH, tmp_path / "out", **QUICK)


def uncased_bert(kind, corpus, folder):
    """Like the published BERTs, it leaves the names of its special tokens to its class."""
    stock = BertWordPieceTokenizer(lowercase=True)
    stock.train_from_iterator(lines_of(corpus), vocab_size=150, show_progress=False)
    config = transformers.BertConfig(**SHAPE | {"vocab_size": stock.get_vocab_size()})
    randomised(kind(config)).save_pretrained(folder)
    transformers.BertTokenizer(stock.get_vocab()).save_pretrained(folder)
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": true}')
    return folder


def test_a_masked_model_need_not_name_its_mask_token(tmp_path):
    base = uncased_bert(transformers.BertForMaskedLM, ENGLISH, tmp_path / "base")
    adapted = montok.adapt(base, ENGLISH, tmp_path / "out", 20, tokens=256)
    assert adapted.warmed.unit == "bits per masked token"


def test_an_encoder_whose_normaliser_was_repaired_learns_from_its_real_base(tmp_path):
    corpus = SAMPLE / "train/ben_beng.txt"
    base = uncased_bert(transformers.BertModel, corpus, tmp_path / "base")
    extended = montok.extend(base, corpus, add=40)
    assert extended.summary["normalizer_repaired"]
    before = montok.resize_checkpoint(base, extended, tmp_path / "resized").folder
    with pytest.raises(montok.InputError, match="changed the normaliser"):
        montok.warm(before, corpus, tmp_path / "out", **QUICK)
    # The repaired tokenizer, less its new tokens, would read most of these words as unknown.
    text = lines_of(corpus)[0]
    tokenizer, _ = EncoderTeacher(setting_for(before, open_model(base)))._base
    assert tokenizer.encode(text).ids == transformers.AutoTokenizer.from_pretrained(base).encode(
        text
    )
    assert montok.adapt(base, corpus, tmp_path / "out", 40, tokens=256).warmed.rows == 40


def test_the_base_is_found_behind_ids_that_moved():
    """New tokens come before T5's sentinels, and so move them."""
    extended = extension()
    order = [*range(BASE_SIZE - 3), *range(BASE_SIZE, extended.record.size), 298, 299, 300]
    file, new_ids = reordered(
        TokenizerFile(extended.tokenizer.to_str().encode()),
        [extended.tokenizer.id_to_token(id) for id in order],
    )
    tokens = tuple(replace(token, id=new_ids[token.id]) for token in extended.record.tokens)
    record = replace(extended.record, id_map=new_ids[:BASE_SIZE], tokens=tokens)
    tokenizer, id_map = old_tokenizer(SimpleNamespace(tokenizer=lambda: file), record, None)
    text = " ".join(lines_of(ENGLISH))
    expected = [file.vocab[token] for token in base_tokenizer().encode(text).tokens]
    assert [id_map[id] for id in tokenizer.encode(text).ids] == expected
    assert max(expected) > BASE_SIZE


def test_a_model_that_also_reads_images_is_trained_on_text(tmp_path):
    text = SHAPE | {"model_type": "mistral", "num_key_value_heads": 2, "head_dim": 8}
    vision = {key: value for key, value in SHAPE.items() if key != "vocab_size"}
    vision |= {"model_type": "pixtral", "image_size": 28, "patch_size": 14}
    config = transformers.Mistral3Config(
        text_config=text, vision_config=vision, image_token_index=1
    )
    before = resized(randomised(transformers.Mistral3ForConditionalGeneration(config)), tmp_path)
    warmed = montok.warm(before, ENGLISH, tmp_path / "out", **QUICK | {"tokens": 512})
    held_out = read_text(Corpus(ENGLISH), 10**6, silent).held_out
    measured = montok.bits_per_byte(warmed.folder, write_lines(tmp_path / "held.txt", held_out))
    assert warmed.before > warmed.after == pytest.approx(measured.bpb, rel=1e-3)


def test_a_model_whose_logits_cannot_be_reproduced_is_refused(tmp_path, monkeypatch):
    before, forward = resized(tiny_model("tied"), tmp_path), torch.nn.Embedding.forward
    monkeypatch.setattr(torch.nn.Embedding, "forward", lambda *a: forward(*a).tanh() * 3 + 1)
    with pytest.raises(montok.InputError, match="cannot reproduce"):
        montok.warm(before, ENGLISH, tmp_path / "out", **QUICK)


def test_a_model_that_never_calls_its_head_is_refused(tmp_path):
    """MobileBERT multiplies by its head's weights itself."""
    config = transformers.MobileBertConfig(**SHAPE, embedding_size=8, intra_bottleneck_size=8)
    before = resized(randomised(transformers.MobileBertForMaskedLM(config)), tmp_path)
    with pytest.raises(montok.InputError, match="cannot reproduce"):
        montok.warm(before, ENGLISH, tmp_path / "out", **QUICK)


@pytest.mark.parametrize(
    ("device", "free", "options", "batch"),
    [
        ("cpu", 10**12, {}, 4),
        ("cpu", 5 * 10**8, {}, 2),
        ("cuda", 10**12, {}, 128),
        ("cuda", 4 * 10**9, {}, 20),
        ("cuda", 4 * 10**9, {"batch": 30}, 30),
        ("cuda", 10**12, {"tokens": 128_000}, 10),
    ],
)
def test_the_batch_follows_the_free_memory(device, free, options, batch, monkeypatch):
    monkeypatch.setattr("montok.models.warming.hardware.free_memory", lambda device: free)
    hardware = Hardware(torch.device(device), "float32")
    assert choose_batch(hardware, WarmOptions(**options), bytes_per_window=10**8) == batch
