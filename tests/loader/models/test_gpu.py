"""A GPU gives what the CPU gives. Run these with `pytest -m gpu`."""

import pytest
import torch

import montok
from montok.corpus import Corpus
from montok.models.resizing.options import INITIALISERS
from montok.models.warming.text import read_text
from montok.runtime.progress import silent
from support import ENGLISH, lines_of, write_lines
from support.tiny_models import (
    BASE_SIZE,
    extension,
    same_bits,
    saved,
    tensors_in,
    tiny_encoder,
    tiny_model,
)

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["cuda", "mps"])
def gpu(request):
    if not getattr(torch, request.param).is_available():
        pytest.skip(f"There is no {request.param} device")
    return request.param


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("init", INITIALISERS)
def test_a_checkpoint_gets_the_same_rows(gpu, init, dtype, tmp_path):
    source = saved(tiny_model("biased", dtype), tmp_path / "base")
    options = {"calibrate": "input", "pad_to_multiple_of": 64}
    if init == "focus":
        options["corpus"] = write_lines(tmp_path / "text.txt", lines_of(ENGLISH) * 10)
    if init == "encoder-weighted":
        options["encoder"] = str(tiny_encoder(tmp_path / "encoder"))
    for device in ("cpu", gpu):
        montok.resize_checkpoint(source, extension(), tmp_path / device, init, device, **options)
    expected, found = tensors_in(tmp_path / "cpu"), tensors_in(tmp_path / gpu)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=4 * torch.finfo(dtype).eps)
    assert same_bits(found["lm_head.weight"][:BASE_SIZE], tensors_in(source)["lm_head.weight"])


@pytest.mark.parametrize("computed_on_cpu", [False, True])
@pytest.mark.parametrize("kind", ["tied", "biased"])
def test_a_model_on_the_gpu_stays_there(gpu, kind, computed_on_cpu):
    extended, device = extension((256, 290)), "cpu" if computed_on_cpu else gpu
    expected = montok.resize_embeddings(tiny_model(kind), extended, device="cpu")
    found = montok.resize_embeddings(tiny_model(kind).to(gpu), extended, device=device)
    assert {parameter.device.type for parameter in found.parameters()} == {gpu}
    torch.testing.assert_close(found.cpu().state_dict(), expected.state_dict())


def test_bits_per_byte_are_the_same(gpu, tmp_path):
    source = saved(tiny_model(), tmp_path / "base")
    expected, found = (
        montok.bits_per_byte(source, ENGLISH, window=16, device=device) for device in ("cpu", gpu)
    )
    assert found.bpb == pytest.approx(expected.bpb, rel=1e-4)


@pytest.mark.parametrize(("kind", "adapter"), [("tied", False), ("biased", False), ("tied", True)])
def test_warmed_rows_score_on_the_cpu_as_they_did_on_the_gpu(gpu, kind, adapter, tmp_path, caplog):
    source = saved(tiny_model(kind), tmp_path / "base")
    resized = montok.resize_checkpoint(source, extension(), tmp_path / "resized").folder
    line = "".join(token.text for token in extension().record.tokens if token.text[0] == " ")
    corpus = write_lines(tmp_path / "text.txt", [line * 2, line * 3, line])
    options = {"tokens": 8192, "device": gpu, "batch": 4, "adapter": adapter}

    def interrupt(stage, done=0, total=None):
        if "Training" in stage and done >= 4096:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        montok.warm(resized, corpus, tmp_path / "out", progress=interrupt, **options)
    warmed = montok.warm(resized, corpus, tmp_path / "out", **options)
    assert "after 4,096 tokens" in caplog.text
    held_out = write_lines(tmp_path / "held.txt", read_text(Corpus(corpus), 10**6, silent).held_out)
    found = montok.bits_per_byte(warmed.folder, held_out, device="cpu")
    assert found.bpb == pytest.approx(warmed.after, rel=0.05)
    assert warmed.after < warmed.before
