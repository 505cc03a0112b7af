"""A resized checkpoint, as transformers and safetensors read it."""

import errno
import os
import subprocess
import sys

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open

import montok
from support import ENGLISH, lines_of, snapshot
from support.tiny_models import (
    ARCHITECTURES,
    BASE_SIZE,
    EMBEDDING,
    END,
    NEW_TOKENS,
    base_tokenizer,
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

SIZE = BASE_SIZE + NEW_TOKENS
REMOVED = (256, 257, 260, 290)


def check_rows(old, new, record):
    """Old rows are where the id map says, and new ones are the mean of their pieces."""
    pairs = [(before, after) for before, after in enumerate(record.id_map) if after is not None]
    before, after = map(list, zip(*pairs, strict=True))
    assert same_bits(new[after], old[before])
    means = torch.stack([old[list(token.pieces)].double().mean(0) for token in record.tokens])
    torch.testing.assert_close(new[[token.id for token in record.tokens]], means.to(old.dtype))


@pytest.mark.parametrize("removed", [(), REMOVED], ids=["add", "replace"])
@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_old_rows_and_logits_survive_on_disk_and_in_memory(kind, removed, tmp_path):
    model, extended = tiny_model(kind), extension(removed)
    source, record = saved(model, tmp_path / "base"), extended.record
    montok.resize_checkpoint(source, extended.save(tmp_path / "tok"), tmp_path / "out")
    resized = loaded(tmp_path / "out")

    old, new = tensors_in(source), tensors_in(tmp_path / "out")
    assert old.keys() == new.keys()
    for name, tensor in old.items():
        if len(tensor) == model.config.vocab_size:
            assert len(new[name]) == max(len(tensor), record.size) == resized.config.vocab_size
            check_rows(tensor, new[name], record)
        else:
            assert same_bits(new[name], tensor)

    kept = [id for id in range(BASE_SIZE) if id not in removed]
    moved = [record.id_map[id] for id in kept]
    logits = resized(torch.tensor([moved[-40:]])).logits[..., moved]
    torch.testing.assert_close(logits, model(torch.tensor([kept[-40:]])).logits[..., kept])

    twin = montok.resize_embeddings(loaded(source), extended)
    assert all(same_bits(t, resized.state_dict()[name]) for name, t in twin.state_dict().items())
    end = extended.tokenizer.token_to_id(END)
    assert end == BASE_SIZE - 1 - len(removed)
    for each in (resized, twin):
        assert each.config.bos_token_id == each.generation_config.eos_token_id == end
        tied = each.get_input_embeddings().weight is each.get_output_embeddings().weight
        assert tied == (kind in ("tied", "gpt2"))
        ids = torch.tensor([[end, record.size - 1, 5]])
        each(ids, labels=ids).loss.backward()
        assert each.get_input_embeddings().weight.grad[record.size - 1].any()
    twin.save_pretrained(tmp_path / "twin")
    assert loaded(tmp_path / "twin").config.vocab_size == resized.config.vocab_size


@settings(max_examples=12)
@given(
    removed=st.sets(st.integers(0, BASE_SIZE - 2), max_size=60),
    dtype=st.sampled_from([torch.bfloat16, torch.float16, torch.float32]),
    padding=st.integers(0, 50),
    multiple=st.sampled_from([1, 7, 64]),
    shard_size=st.sampled_from([3000, 20000, 10**6]),
)
def test_any_layout_keeps_its_rows(tmp_path_factory, removed, dtype, padding, multiple, shard_size):
    folder, extended = tmp_path_factory.mktemp("layout"), extension(tuple(sorted(removed)))
    model = tiny_model("biased", dtype, vocab_size=BASE_SIZE + padding)
    source = saved(model, folder / "base", max_shard_size=shard_size)
    montok.resize_checkpoint(source, extended, folder / "out", pad_to_multiple_of=multiple)
    old, new = tensors_in(source), tensors_in(folder / "out")
    least = max(BASE_SIZE + padding, extended.record.size)
    for name in (EMBEDDING, "lm_head.weight", "lm_head.bias"):
        assert len(new[name]) % multiple == 0
        assert least <= len(new[name]) < least + multiple
        check_rows(old.pop(name), new[name], extended.record)
    assert all(same_bits(new[name], tensor) for name, tensor in old.items())


def test_new_tokens_take_padding_rows_and_the_rest_stay_or_get_the_mean(tmp_path):
    source = saved(tiny_model("roomy"), tmp_path / "base")
    result = montok.resize_checkpoint(source, extension(), tmp_path / "out", pad_to_multiple_of=100)
    assert (result.old_rows, result.rows) == (384, 400)
    old, new = (loaded(f).get_output_embeddings().weight for f in (source, tmp_path / "out"))
    assert (new[BASE_SIZE:SIZE] != old[BASE_SIZE:SIZE]).all()
    assert same_bits(new[SIZE:384], old[SIZE:])
    torch.testing.assert_close(new[384:], old[:BASE_SIZE].mean(0).expand(16, -1))


@pytest.mark.parametrize("link", [False, True])
def test_only_the_shards_with_rows_are_rewritten(link, tmp_path):
    source = saved(tiny_model(dtype=torch.bfloat16), tmp_path / "base", max_shard_size=3000)
    before, out = snapshot(source), tmp_path / "out"
    montok.resize_checkpoint(source, extension(), out, link=link)

    index = read_json(out / "model.safetensors.index.json")
    holding = {index["weight_map"][name] for name in (EMBEDDING, "lm_head.weight")}
    assert len(set(index["weight_map"].values()) - holding) > 1
    for name in set(index["weight_map"].values()):
        assert ((out / name).read_bytes() == before[name]) == (name not in holding)
        assert (out / name).samefile(source / name) == (link and name not in holding)
        with safe_open(out / name, "pt") as shard:
            assert shard.metadata() == {"format": "pt"}
    parameters = loaded(out).num_parameters()
    assert index["metadata"] == {"total_parameters": parameters, "total_size": 2 * parameters}
    assert snapshot(source) == before


def test_a_file_system_that_can_neither_link_nor_clone_gets_copies(tmp_path, monkeypatch, caplog):
    source = saved(tiny_model(), tmp_path / "base", max_shard_size=20000)
    montok.resize_checkpoint(source, extension(), tmp_path / "usual")

    def refuse(*_):
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    monkeypatch.setattr(os, "link", refuse)
    monkeypatch.setattr(os, "copy_file_range", refuse, raising=False)
    montok.resize_checkpoint(source, extension(), tmp_path / "out", link=True)
    assert snapshot(tmp_path / "out") == snapshot(tmp_path / "usual")
    assert "so it is copied" in caplog.text


def test_a_stored_copy_of_a_tied_head_stays_equal(tmp_path):
    source = saved(tiny_model("tied"), tmp_path / "base")
    edit_tensors(source, **{"lm_head.weight": tensors_in(source)[EMBEDDING].clone()})
    assert montok.resize_checkpoint(source, extension(), tmp_path / "out", "hf-default").tied
    new = tensors_in(tmp_path / "out")
    assert same_bits(new["lm_head.weight"], new[EMBEDDING])
    assert len(new[EMBEDDING]) == SIZE


def test_a_separate_head_is_stated_to_be_untied(tmp_path):
    source = saved(model := tiny_model("untied"), tmp_path / "base")
    edit_json(source / "config.json", tie_word_embeddings=True)
    model.config.tie_word_embeddings = True
    out = montok.resize_checkpoint(source, extension(), tmp_path / "out").folder
    assert read_json(out / "config.json")["tie_word_embeddings"] is False
    assert montok.resize_embeddings(model, extension()).config.tie_word_embeddings is False


def test_an_id_that_named_nothing_does_not_come_to_name_a_new_token(tmp_path):
    source = saved(tiny_model(), tmp_path / "base")
    edit_json(source / "config.json", eos_token_id=305, bos_token_id=999)
    edit_json(source / "generation_config.json", eos_token_id=[300, 305], suppress_tokens=[5, 305])
    resized = loaded(montok.resize_checkpoint(source, extension(), tmp_path / "out").folder)
    assert (resized.config.eos_token_id, resized.config.bos_token_id) == (None, 999)
    generation = resized.generation_config
    assert (generation.eos_token_id, generation.suppress_tokens) == ([300], [5])


def test_no_local_path_is_written(tmp_path):
    source = saved(tiny_model(), tmp_path / "base")
    edit_json(source / "config.json", name_or_path=str(source), a={"_name_or_path": str(source)})
    for name in ("trainer_state.json", "training_args.json", "preprocessor_config.json"):
        (source / name).write_text(f'{{"_name_or_path": "{source}"}}')
    (source / "README.md").write_text(f"---\nbase_model: {source}\n---\nFrom {source}.")
    out = montok.resize_checkpoint(source, extension(), tmp_path / "out").folder
    assert not [name for name, content in snapshot(out).items() if bytes(tmp_path) in content]


def test_nested_configurations_follow_and_the_vision_tower_does_not(tmp_path):
    end = BASE_SIZE - 1
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "image_size": 8}
    config = transformers.LlavaConfig(
        text_config=tiny_model().config.to_dict(),
        vision_config=transformers.CLIPVisionConfig(**vision, num_attention_heads=2, patch_size=4),
        image_token_index=end - 1,
    )
    config.vision_config.pad_token_id = 299
    model = randomised(transformers.LlavaForConditionalGeneration(config))
    source = saved(model, tmp_path / "base")
    montok.resize_checkpoint(source, extension(REMOVED), tmp_path / "out")
    on_disk = loaded(tmp_path / "out", transformers.AutoModelForImageTextToText)
    for resized in (on_disk, montok.resize_embeddings(model, extension(REMOVED))):
        assert resized.config.text_config.vocab_size == len(resized.lm_head.weight) == SIZE - 4
        assert resized.config.text_config.eos_token_id == end - 4
        assert resized.config.image_token_id == end - 5
        assert resized.config.vision_config.pad_token_id == 299


def test_an_encoder_decoder_gets_its_bias_of_one_row(tmp_path):
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
    sizes = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()}
    config = transformers.BartConfig(vocab_size=BASE_SIZE, d_model=16, **sizes)
    model = randomised(transformers.BartForConditionalGeneration(config))
    bias = model.final_logits_bias.copy_(torch.arange(BASE_SIZE)).clone()
    montok.resize_checkpoint(saved(model, tmp_path / "base"), extension(), tmp_path / "out")
    on_disk = loaded(tmp_path / "out", transformers.AutoModelForSeq2SeqLM)
    for resized in (on_disk, montok.resize_embeddings(model, extension())):
        check_rows(bias[0], resized.final_logits_bias[0], extension().record)
        assert resized(torch.tensor([[SIZE - 1, 2]])).logits.shape == (1, 2, SIZE)


def test_lists_of_ids_follow_a_replace(tmp_path):
    source = saved(tiny_model(pad_token_id=299), tmp_path / "base")
    lists = {"eos_token_id": [300, 5], "suppress_tokens": [256, 258], "max_new_tokens": 299}
    edit_json(source / "generation_config.json", **lists, bad_words_ids=[[5, 257], [5, 261]])
    montok.resize_checkpoint(source, extension(REMOVED), tmp_path / "out")
    twin = montok.resize_embeddings(loaded(source), extension(REMOVED))
    for resized in (loaded(tmp_path / "out"), twin):
        generation = resized.generation_config
        assert (generation.eos_token_id, generation.max_new_tokens) == ([296, 5], 299)
        assert (generation.suppress_tokens, generation.bad_words_ids) == ([256], [[5, 258]])
        assert resized.get_input_embeddings().padding_idx == 295


def test_the_command_writes_a_folder_with_the_new_tokenizer_only(cli, tmp_path):
    source, out = saved(tiny_model("gpt2"), tmp_path / "base"), tmp_path / "deep" / "out"
    for name in ("vocab.json", "merges.txt", "added_tokens.json", "pytorch_model.bin", "LICENSE"):
        (source / name).write_text("{}")
    edit_json(source / "config.json", tokenizer_class="GPT2Tokenizer")
    command = ("resize", source, "--tokenizer", extension().save(tmp_path / "tok"), "--out", out)

    planned = cli(*command, "--dry-run")
    assert not out.parent.exists()
    result = cli(*command)
    assert (planned.exit_code, result.exit_code) == (0, 0)
    assert planned.stdout.replace("Would write", "Wrote") == result.stdout
    for expected in ("301 -> 331, tied", "pytorch_model.bin", "Continued training is required"):
        assert expected in result.stdout
    assert "Writing" in result.stderr
    assert set(snapshot(out)) == {
        *("LICENSE", "README.md", "config.json", "generation_config.json", "model.safetensors"),
        *("montok_extension.json", "tokenizer.json", "tokenizer_config.json"),
    }
    text = " ".join(lines_of(ENGLISH))
    ids = transformers.AutoTokenizer.from_pretrained(out)(text).input_ids
    assert ids == extension().tokenizer.encode(text).ids != base_tokenizer().encode(text).ids


def test_an_empty_folder_is_filled_where_it_is(tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    inode = out.stat().st_ino
    montok.resize_checkpoint(saved(tiny_model(), tmp_path / "base"), extension(), out)
    assert out.stat().st_ino == inode
    assert not list(out.glob(".*"))
    assert loaded(out).config.vocab_size == SIZE


KILLED_RESIZE = """
import os, sys, montok
from pathlib import Path

def or_die(rename):
    def call(source, target):
        if target.name in ("out", "config.json"):
            os._exit(9)  # Like a kill, this runs no clean-up.
        rename(source, target)
    return call

Path.rename, Path.replace = or_die(Path.rename), or_die(Path.replace)
montok.resize_checkpoint(*sys.argv[1:], device="cpu")
"""


def test_a_killed_run_can_be_run_again_and_then_nothing_is_left_of_it(tmp_path):
    folders = saved(tiny_model(), tmp_path / "base"), extension().save(tmp_path / "tok")
    clean, out = montok.resize_checkpoint(*folders, tmp_path / "clean").folder, tmp_path / "out"
    killed = subprocess.run([sys.executable, "-c", KILLED_RESIZE, *folders, out])
    assert killed.returncode == 9
    assert list(tmp_path.rglob(".montok-staging-*"))
    assert not out.exists()
    montok.resize_checkpoint(*folders, out)
    assert snapshot(out) == snapshot(clean)
    assert not list(tmp_path.rglob(".*"))


def test_planning_imports_neither_torch_nor_transformers(tmp_path):
    program = "import montok, sys; montok.resize_checkpoint(*sys.argv[1:], dry_run=True); "
    program += "montok.resize_embeddings, montok.bits_per_byte; print(*sys.modules)"
    folders = saved(tiny_model(), tmp_path / "base"), extension().save(tmp_path / "tok")
    command = [sys.executable, "-c", program, *folders, tmp_path / "out"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "safetensors" in modules
    assert not {"torch", "transformers"} & set(modules)


@pytest.mark.parametrize("method", ["add", "replace", "expand"])
def test_what_extend_makes_can_be_resized_and_extended_again(method, tmp_path):
    source = saved(tiny_model(), tmp_path / "0")
    corpus = ENGLISH.with_name("kaz_cyrl.txt") if method == "expand" else ENGLISH
    for step in ("1", "2"):
        extended = montok.extend(source, corpus, add=5, method=method)
        montok.resize_checkpoint(source, extended, tmp_path / step)
        old, new = (tensors_in(folder)[EMBEDDING] for folder in (source, tmp_path / step))
        check_rows(old, new, extended.record)
        source = tmp_path / step
        tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        assert loaded(source).config.eos_token_id == tokenizer.eos_token_id


@pytest.mark.parametrize("method", ["add", "expand"])
def test_the_extension_of_a_bare_tokenizer_keeps_the_models_roles_and_template(method, tmp_path):
    base = saved(tiny_model(), tmp_path / "base")
    edit_json(base / "tokenizer_config.json", bos_token=None, unk_token=END, model_max_length=64)
    (base / "chat_template.jinja").write_text("{{ eos_token }}!")
    corpus = ENGLISH.with_name("kaz_cyrl.txt")
    folder = montok.extend(base_tokenizer(), corpus, add=5, method=method).save(tmp_path / "tok")
    out = montok.resize_checkpoint(base, folder, tmp_path / "out").folder
    new = transformers.AutoTokenizer.from_pretrained(out)
    assert new.special_tokens_map == {"eos_token": END, "unk_token": END}
    assert (new.chat_template, new.model_max_length) == ("{{ eos_token }}!", 64)
    assert len(new) == BASE_SIZE + 5

    edit_json(base / "tokenizer_config.json", added_tokens_decoder={"301": {"content": "<x>"}})
    with pytest.raises(montok.InputError, match="adds the token '<x>'"):
        montok.resize_checkpoint(base, folder, tmp_path / "other")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_that_windows_saved_gives_the_same_model(encoding, tmp_path):
    base = saved(tiny_model(), tmp_path / "base", max_shard_size=20000)
    tokenizer = extension().save(tmp_path / "tok")
    clean = montok.resize_checkpoint(base, tokenizer, tmp_path / "clean").folder
    for path in (*base.glob("*.json"), *tokenizer.glob("*.json")):
        if path.name != "tokenizer.json" or encoding == "utf-8-sig":
            path.write_bytes(path.read_text(encoding="utf-8").encode(encoding))
    assert snapshot(montok.resize_checkpoint(base, tokenizer, tmp_path / "out").folder) == snapshot(
        clean
    )
