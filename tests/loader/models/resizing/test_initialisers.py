"""Each initialiser against its definition, computed a token at a time in float64."""

import random
import sys
import weakref
from dataclasses import replace

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

import montok
from montok.corpus import Corpus
from montok.formats.extension_record import NewToken
from montok.models import torch_model
from montok.models.resizing.similarity import auxiliary_vectors, piece_texts, sparsemax
from montok.runtime.progress import silent
from support import ENGLISH, lines_of, write_lines
from support.tiny_models import (
    BASE_SIZE,
    NEW_TOKENS,
    SCRIPT_IDS,
    base_tokenizer,
    extension,
    loaded,
    one_thread,  # noqa: F401
    same_bits,
    saved,
    tiny_encoder,
    tiny_model,
)

NEW = slice(BASE_SIZE, BASE_SIZE + NEW_TOKENS)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """So that tiny matrices take several, as real ones do."""
    monkeypatch.setattr("montok.models.resizing.initialisers._BATCH_TOKENS", 7)
    monkeypatch.setattr("montok.models.resizing.similarity._BATCH_TOKENS", 7)
    monkeypatch.setattr("montok.models.resizing.similarity._BUCKETS", 1000)
    monkeypatch.setattr("montok.models.resizing.initialisers._BATCH_VALUES", 1000)


def matrices(model):
    head = model.get_output_embeddings()
    tensors = model.get_input_embeddings().weight, head.weight, head.bias
    return [tensor.detach().clone() for tensor in tensors if tensor is not None]


def before_and_after(model, *arguments, extended=None, **options):
    before = matrices(model)
    montok.resize_embeddings(model, extended or extension(), *arguments, **options)
    return list(zip(before, (tensor[NEW] for tensor in matrices(model)), strict=True))


def weighted_mean(old, ids, weights):
    return sum(old[id].double() * w for id, w in zip(ids, weights, strict=True)) / sum(weights)


DEFINITIONS = {
    "mean": lambda old, t: weighted_mean(old, t.pieces, [1] * len(t.pieces)),
    "char-weighted": lambda old, t: weighted_mean(
        old, t.pieces, [len(base_tokenizer().decode([piece])) for piece in t.pieces]
    ),
    "longest": lambda old, t: old[max(t.pieces, key=lambda p: len(base_tokenizer().decode([p])))],
    "mean-all": lambda old, t: old[:BASE_SIZE].double().mean(0),
    "mean-script": lambda old, t: old[list(SCRIPT_IDS)].double().mean(0),
}


def check(old, new, definition):
    expected = torch.stack([definition(old, token) for token in extension().record.tokens])
    torch.testing.assert_close(new, expected.to(old.dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", DEFINITIONS)
def test_rows_and_biases_follow_the_definition(name, dtype):
    for old, new in before_and_after(tiny_model("biased", dtype, vocab_size=320), name):
        check(old, new, DEFINITIONS[name])


def test_the_head_and_its_bias_can_have_an_initialiser_of_their_own(cli, tmp_path):
    model, out = tiny_model("biased"), tmp_path / "out"
    folders = saved(model, tmp_path / "base"), "--tokenizer", extension().save(tmp_path / "tok")
    cli("resize", *folders, "--out", out, "--init", "longest", "--output-init", "mean-script")
    names = "longest", "mean-script", "mean-script"
    for old, new, name in zip(matrices(model), matrices(loaded(out)), names, strict=True):
        check(old, new[NEW], DEFINITIONS[name])


def test_sums_are_not_taken_in_bfloat16():
    model, record = tiny_model(dtype=torch.bfloat16), extension().record
    with torch.no_grad():  # In bfloat16, 1024 + 1 is 1024.
        model.lm_head.weight[:4] = torch.tensor([[1024.0], [1.0], [-1024.0], [1.0]])
    first = replace(record.tokens[0], pieces=(0, 1, 2, 3), characters=(1,) * 4)
    extended = replace(extension(), record=replace(record, tokens=(first, *record.tokens[1:])))
    _, (_, head) = before_and_after(model, extended=extended)
    assert head[0].tolist() == [0.5] * 16


def test_hf_default_has_the_distribution_of_transformers_and_a_seed():
    def model():
        made = tiny_model("padded")
        with torch.no_grad():  # Unequal spreads, and padding rows that move the mean.
            made.get_input_embeddings().weight.mul_(torch.arange(1, 17))[BASE_SIZE:] += 1
        return made

    torch.manual_seed(0)
    theirs = model().resize_token_embeddings(1000).weight[320:].detach()
    (_, ours), _ = before_and_after(model(), "hf-default")
    deviations = (ours - theirs.mean(0)) / theirs.std(0)
    assert abs(deviations.mean()) < 0.2
    assert 0.85 < deviations.std() < 1.15
    assert same_bits(ours, before_and_after(model(), "hf-default")[0][1])
    assert not same_bits(ours, before_and_after(model(), "hf-default", seed=1)[0][1])


def test_hf_default_is_the_mean_where_the_covariance_is_singular():
    model = tiny_model()
    with torch.no_grad():
        model.lm_head.weight[:, 3] = 0
    _, (old, new) = before_and_after(model, "hf-default")
    check(old, new, DEFINITIONS["mean-all"])


@pytest.mark.parametrize(
    ("calibrate", "scaled"), [("input", [0]), ("output", [1]), ("both", [0, 1])]
)
def test_calibration_gives_the_median_length_and_keeps_the_direction(calibrate, scaled):
    pairs = before_and_after(tiny_model("biased", vocab_size=320), calibrate=calibrate)

    def calibrated(old, token):
        row = DEFINITIONS["mean"](old, token)
        return row / row.norm() * sorted(r.norm() for r in old[:BASE_SIZE])[BASE_SIZE // 2]

    for number, (old, new) in enumerate(pairs):
        check(old, new, calibrated if number in scaled else DEFINITIONS["mean"])


def test_rows_that_lack_the_offset_of_their_head_come_from_pieces_that_have_it(caplog):
    frequent = [ord(letter) - ord("!") for letter in "aeiou"]

    def of_other_pieces(old, token):
        ids = [piece for piece in token.pieces if piece not in frequent] or range(BASE_SIZE)
        return old[list(ids)].double().mean(0)

    def model():
        made = tiny_model()
        with torch.no_grad():
            made.lm_head.weight.add_(3)[frequent] -= 3
        return made

    before_and_after(tiny_model())
    before_and_after(model(), output_init="mean-all")
    assert "offset" not in caplog.text
    embedding, head = before_and_after(model())
    check(*embedding, DEFINITIONS["mean"])
    check(*head, of_other_pieces)
    assert "pieces that have the offset" in caplog.text
    check(*before_and_after(model(), output_init="mean")[1], DEFINITIONS["mean"])
    assert "Leave --output-init out" in caplog.text


def test_encoder_weights_are_a_softmax_of_similarities(tmp_path):
    folder = tiny_encoder(tmp_path / "encoder")
    encoder = transformers.AutoModel.from_pretrained(folder)

    def vector(text):
        states = encoder(torch.tensor([base_tokenizer().encode(text).ids])).last_hidden_state
        return states[0].mean(0).detach()

    def definition(old, token):
        pieces = [vector(base_tokenizer().decode([piece])) for piece in token.pieces]
        similarity = torch.cosine_similarity(torch.stack(pieces), vector(token.text)[None])
        return weighted_mean(old, token.pieces, (similarity / 0.1).exp().tolist())

    for old, new in before_and_after(tiny_model(), "encoder-weighted", encoder=str(folder)):
        check(old, new, definition)


@pytest.mark.parametrize(
    ("text", "characters", "expected"),
    [
        (" था", (1.6667, 0.3333, 1.0), [" थ", "थ", "ा"]),
        ("\ufffd\ufffdक", (0.6667, 0.6667, 0.3333), ["\ufffd", "क", "क"]),
        ("ा\ufffd", (1.0, 0.6667), ["ा", "\ufffd"]),
    ],
)
def test_the_encoder_reads_whole_characters(text, characters, expected):
    assert piece_texts(NewToken(0, "", text, (0,) * len(characters), characters)) == expected


def projected(scores):
    """Sparsemax by bisection: lower all scores alike, until those above zero sum to one."""
    low, high = min(scores) - 1, max(scores)
    for _ in range(50):
        middle = (low + high) / 2
        too_low = sum(max(score - middle, 0) for score in scores) > 1
        low, high = (middle, high) if too_low else (low, middle)
    return [max(score - low, 0) for score in scores]


@settings(max_examples=50)
@given(st.lists(st.floats(-1, 1), min_size=1, max_size=30))
def test_sparsemax_is_the_projection_on_the_simplex(scores):
    ours = sparsemax(torch.tensor([scores]))[0].tolist()
    assert ours == pytest.approx(projected(scores), abs=1e-5)


def test_focus_blends_old_rows_by_context_and_rare_tokens_by_pieces(tmp_path, caplog):
    lines = lines_of(ENGLISH)
    corpus = write_lines(tmp_path / "text.txt", random.Random(0).choices(lines, k=100))
    extended = extension((5, 6))  # So that an anchor's old id is not its new one.
    model, record = tiny_model(), extended.record
    old = matrices(model)[0]
    montok.resize_embeddings(model, extended, "focus", corpus=corpus, seed=3)

    vectors = auxiliary_vectors(extended.tokenizer, Corpus(corpus), 10**6, 3, silent)
    anchors = [id for id in range(BASE_SIZE) if record.id_map[id] in vectors]
    targets = torch.stack([vectors[record.id_map[id]] for id in anchors])
    rare = [token for token in record.tokens if token.id not in vectors]
    assert 0 < len(rare) < NEW_TOKENS
    assert f"{len(rare)} of {NEW_TOKENS} new tokens" in caplog.text
    for token in record.tokens:
        expected = DEFINITIONS["mean"](old, token)
        if token not in rare:
            similarity = torch.cosine_similarity(targets, vectors[token.id][None])
            expected = weighted_mean(old, anchors, projected(similarity.tolist()))
        torch.testing.assert_close(matrices(model)[0][token.id], expected.float())


def test_focus_says_what_it_lacks(tmp_path, monkeypatch):
    corpus = write_lines(tmp_path / "short.txt", ["too little"])
    with pytest.raises(montok.InputError, match=r"short\.txt.*Give more text"):
        montok.resize_embeddings(tiny_model(), extension(), "focus", corpus=corpus)
    monkeypatch.setitem(sys.modules, "gensim.models", None)
    with pytest.raises(montok.MissingExtraError, match=r"montok\[focus\]"):
        montok.resize_embeddings(tiny_model(), extension(), "focus", corpus=corpus)


def test_one_old_matrix_is_released_before_the_next_is_read(tmp_path, monkeypatch):
    """Holding the embedding while the head is resized would raise the peak of memory by half."""
    read_tensor, read, still_held = torch_model.read_tensor, [], []

    def watched(stored):
        still_held.append(sum(reference() is not None for reference in read))
        tensor = read_tensor(stored)
        read.append(weakref.ref(tensor))
        return tensor

    monkeypatch.setattr(torch_model, "read_tensor", watched)
    montok.resize_checkpoint(saved(tiny_model(), tmp_path / "base"), extension(), tmp_path / "out")
    assert still_held == [0, 0]
