import json
import pickle

import pytest
import tiktoken
import transformers
from tokenizers import Tokenizer

import montok
from montok import InputError
from montok.exporting import api
from montok_publisher import Job, Pipeline, train
from support import needs_symlinks, snapshot, write_lines
from support.extension_bases import TEMPLATE, base_of, model_folder, without_transformers  # noqa: F401
from support.runtimes import differing_in_tiktoken, hard_texts

WITH_SPECIAL = ["a<|endoftext|>\u0338 b", "e\u0301<|padding|>\u0301"]


def differing_in_table(path, tokenizer):
    return differing_in_tiktoken(path, tokenizer, hard_texts() + WITH_SPECIAL)


@pytest.mark.parametrize("type", ["bpe", "superbpe"])
@pytest.mark.parametrize("options", [{"runtime": "llama.cpp"}, {"normalize": "none"}], ids=str)
def test_a_table_gives_the_same_ids(type, options, trained, tmp_path):
    name, suite = trained(type, **options)
    assert montok.export(name, tmp_path / "t", "tiktoken", repo=suite).compared
    assert differing_in_table(tmp_path / "t", montok.load(name, repo=suite)) == []


@pytest.mark.parametrize(
    "options",
    [{}, {"join_marks": True}, {"join_marks": True, "runtime": "llama.cpp"}, {"method": "replace"}],
    ids=str,
)
def test_an_extension_of_a_base_with_two_splits_gives_the_same_ids(options, corpus, tmp_path):
    extended = montok.extend(base_of("smollm"), corpus, add=500, out=tmp_path / "tok", **options)
    montok.export(tmp_path / "tok", tmp_path / "t", "tiktoken")
    assert differing_in_table(tmp_path / "t", extended.tokenizer) == []


@pytest.mark.parametrize(
    ("type", "options"),
    [("bpe", {}), ("superbpe", {}), ("bpe", {"add_bos": True, "pretokenizer": r" ?\p{L}+"})],
)
def test_load_tiktoken_gives_the_ids_of_load_on_any_text(type, options, trained):
    name, suite = trained(type, **options)
    encoding = montok.load_tiktoken(type, "mul_zyyy", 1500, repo=suite, transition=name.transition)
    tokenizer, texts = montok.load(name, repo=suite), hard_texts()
    expected = [each.ids for each in tokenizer.encode_batch_fast(texts + WITH_SPECIAL)]
    assert isinstance(encoding, tiktoken.Encoding) and encoding.n_vocab == 1500
    assert [encoding.encode(t, allowed_special="all") for t in texts + WITH_SPECIAL] == expected
    assert encoding.encode_ordinary_batch(texts[:50]) == expected[:50]
    assert [encoding.encode_to_numpy(text).tolist() for text in texts[:50]] == expected[:50]
    assert pickle.loads(pickle.dumps(encoding)).encode_batch(texts[:50]) == expected[:50]
    assert encoding.decode(expected[-3]) == tokenizer.decode(expected[-3], False)


def test_roles_added_tokens_and_the_template_go_beside_the_table(trained, tmp_path):
    options = {"added_tokens": ("<think>",), "eos_token": "<|padding|>", "split_digits": True}
    name, suite = trained(normalize="none", chat_template=TEMPLATE, **options)
    montok.export(name, tmp_path / "t", "tiktoken", repo=suite)
    settings = json.loads((tmp_path / "t.json").read_text())
    assert settings["special_tokens"] == {"<|endoftext|>": 0, "<|padding|>": 1, "<think>": 2}
    assert (settings["eos_token"], settings["chat_template"]) == ("<|padding|>", TEMPLATE)
    assert differing_in_table(tmp_path / "t", montok.load(name, repo=suite)) == []


def edited(change):
    document = json.loads(base_of("gpt2").to_str())
    change(document["model"])
    return Tokenizer.from_str(json.dumps(document))


def test_what_a_table_cannot_hold_is_refused(trained, tmp_path):
    for source, reason in [
        (api.open_tokenizer(*trained()), r"no NFC normaliser, so '\\u....' has.*load_tiktoken"),
        (api.open_tokenizer(*trained("spbpe")), "only byte-level BPE.*--type bpe"),
        (base_of("llama3"), r"no BOS or EOS, so '' has the ids \[450\], but \[\] there. Nothing"),
        (base_of("roberta"), "one pattern"),
        (base_of("pythia"), "may find the added token '  '"),
        (edited(lambda model: model["merges"].reverse()), "order of ids"),
        (edited(lambda model: model["merges"].pop()), "may take for token 449"),
    ]:
        with pytest.raises(InputError, match=reason):
            montok.export(source, tmp_path / "t", "tiktoken")
    assert snapshot(tmp_path) == {}
    name, suite = trained("unigram")
    with pytest.raises(InputError, match="only byte-level BPE"):
        montok.load_tiktoken(name, repo=suite)


def test_a_split_that_means_something_else_to_tiktoken_is_refused(trained):
    name, suite = trained(pretokenizer=r"\w+$|\w{1,3}|\W+")  # They differ on `$`, and on ZWJ.
    with pytest.raises(InputError, match=r"cannot run in tiktoken: .* has the ids"):
        montok.load_tiktoken(name, repo=suite)


def test_a_split_that_differs_only_inside_a_learned_token_is_refused(tmp_path):
    # To tiktoken, but not to tokenizers, ZWNJ is a letter.
    corpus = write_lines(tmp_path / "a.txt", ["x\u200c%y"] * 3)
    train(Job(corpus, "mul_zyyy", [261], pipeline=Pipeline(r"\w+|\W+")), tmp_path / "suite")
    with pytest.raises(InputError, match=r"cannot run in tiktoken: .*u200c%' has the ids"):
        montok.load_tiktoken("bpe", "mul_zyyy", 261, repo=tmp_path / "suite")


def test_a_corpus_that_is_too_much_for_tiktoken_is_named_as_such(trained, tmp_path):
    name, suite = trained("superbpe", normalize="none")
    (tmp_path / "long.txt").write_text("ab c" * 150_000)
    with pytest.raises(montok.ValidationError, match="shorter documents"):
        montok.export(name, tmp_path / "t", "tiktoken", repo=suite, corpus=tmp_path / "long.txt")


@pytest.mark.parametrize("name", ["tokenizer", "tokenizer.json", "config", "model.safetensors"])
@needs_symlinks
def test_no_file_of_the_source_is_replaced(name, tmp_path):
    base = model_folder(tmp_path / "base", base_of("gpt2"))
    for file in ("config.json", "model.safetensors"):
        (base / file).write_text("{}")
    (tmp_path / "link").symlink_to(base)
    before = snapshot(base)
    for overwrite in (False, True):
        with pytest.raises(InputError, match="would change the source"):
            montok.export(base, tmp_path / "link" / name, "tiktoken", overwrite=overwrite)
    assert snapshot(base) == before
    for _ in range(2):  # An earlier export in that folder is not part of the source.
        montok.export(base, base / "t.tiktoken", "tiktoken", overwrite=True)


def test_neither_a_bare_file_nor_a_suites_file_is_replaced(trained, tmp_path):
    base_of("gpt2").save(str(tmp_path / "own.json"))
    with pytest.raises(InputError, match="would change the source"):
        montok.export(tmp_path / "own.json", tmp_path / "own", "tiktoken", overwrite=True)
    name, suite = trained("unigram")
    path = montok.locate(name, repo=suite)
    with pytest.raises(InputError, match="would change the source"):
        montok.export(name, path, "tokenizers-1", repo=suite, overwrite=True)
    (manifest,) = suite.glob("manifests/*.json")
    with pytest.raises(InputError, match="would change the source"):
        montok.export(name, manifest, "tokenizers-1", repo=suite, overwrite=True)


def test_neither_file_of_a_bpe_in_two_files_is_replaced(tmp_path):
    vocab, merges = base_of("gpt2").model.save(str(tmp_path), "own")
    for source, out in ((vocab, merges), (merges, vocab)):
        with pytest.raises(InputError, match="would change the source"):
            montok.export(source, out, "tiktoken", overwrite=True)


def test_the_folder_of_a_tokenizer_in_memory_is_not_replaced(tmp_path):
    base = model_folder(tmp_path / "base", base_of("gpt2"))
    loaded = transformers.PreTrainedTokenizerFast.from_pretrained(base)
    with pytest.raises(InputError, match="would change the source"):
        montok.export(loaded, base / "tokenizer", "tiktoken", overwrite=True)


def test_bytes_that_the_tokenizer_lacks_are_named(caplog, tmp_path):
    tokenizer = edited(lambda model: model["vocab"].pop("Ą"))
    assert montok.export(tokenizer, tmp_path / "t", "tiktoken").compared
    assert "such as 0x04" in caplog.text
