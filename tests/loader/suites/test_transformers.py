import json

import pytest
from sentencepiece import SentencePieceProcessor
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

import montok
from montok.corpus import Corpus
from montok.text.pipeline import Pipeline
from montok.text.round_trip import EDGE_CASE_STRINGS
from montok_publisher.build import train
from montok_publisher.job import Job
from support import BENGALI, ENGLISH, lines_of, snapshot

NAME = "bpe_ben_beng_350_3kb_unscaled"


@pytest.fixture(params=["in memory", "fetched", "fetched beside a model"])
def tokenizer(request, built_suite, tmp_path, cli):
    if request.param == "in memory":
        return montok.load_transformers("bpe", "ben_beng", 350, repo=built_suite, max_length=64)
    if "model" in request.param:
        GPT2Config().save_pretrained(tmp_path)
    cli("fetch", NAME, "--repo", built_suite, "--out", tmp_path, "--max-length", 64)
    return AutoTokenizer.from_pretrained(tmp_path)


def test_ids_roles_and_length_carry_over(tokenizer, built_suite):
    plain = montok.load(NAME, repo=built_suite)
    for text in [*lines_of(BENGALI), *EDGE_CASE_STRINGS, "a , b n't ."]:
        ids = plain.encode(text).ids
        assert tokenizer(text).input_ids == ids
        assert tokenizer.decode(ids) == plain.decode(ids, skip_special_tokens=False)
    assert (tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id) == (0, 0, 1)
    assert len(tokenizer) == 350
    assert len(tokenizer("x" * 500, truncation=True).input_ids) == 64


def test_a_padded_batch_generates_what_its_texts_do_alone(tokenizer):
    pytest.importorskip("torch").manual_seed(0)
    ids = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 1}
    config = GPT2Config(
        vocab_size=len(tokenizer), n_embd=16, n_layer=1, n_head=2, initializer_range=0.5, **ids
    )
    model = GPT2LMHeadModel(config).eval()
    texts = ["আমার মা", lines_of(BENGALI)[0]]

    def generate(inputs):
        return model.generate(**inputs, min_new_tokens=5, max_new_tokens=5)[:, -5:].tolist()

    batch = tokenizer(texts, padding=True, padding_side="left", return_tensors="pt")
    assert (batch.input_ids[0, 0], batch.attention_mask[0, 0]) == (1, 0)
    assert generate(batch) == [generate(tokenizer(text, return_tensors="pt"))[0] for text in texts]


@pytest.mark.parametrize(
    ("special", "roles"),
    [
        (("<pad>", "</s>", "<s>"), (2, 1, 0)),
        (("[PAD]", "[CLS]", "[SEP]", "[MASK]"), (1, 2, 0)),
        (("<unk>", "<pad>", "<|stop|>"), (2, 2, 1)),
        (("<|stop|>", "<|user|>"), (0, 0, 0)),
    ],
)
def test_other_special_tokens_get_their_roles_by_name(tmp_path, special, roles):
    train(
        Job(Corpus(ENGLISH), "eng_latn", [300], pipeline=Pipeline(special_tokens=special)), tmp_path
    )
    folder = montok.fetch("bpe_eng_latn_300_1kb_unscaled", tmp_path / "out", repo=tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    assert (tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id) == roles
    assert len(tokenizer) == 300


def test_no_context_length_is_invented(built_suite, tmp_path):
    folder = montok.fetch("bpe_ben_beng_350", tmp_path, repo=built_suite)
    assert "model_max_length" not in (folder / "tokenizer_config.json").read_text()
    in_memory = montok.load_transformers(NAME, repo=built_suite)
    for tokenizer in (in_memory, AutoTokenizer.from_pretrained(folder)):
        assert len(tokenizer("x" * 5000, truncation=True).input_ids) == 5000


@pytest.mark.parametrize("add_bos", [False, True])
def test_the_folder_states_whether_encoding_adds_bos(tmp_path, add_bos):
    train(Job(Corpus(ENGLISH), "eng_latn", [300], pipeline=Pipeline(add_bos=add_bos)), tmp_path)
    folder = montok.fetch("bpe_eng_latn_300", tmp_path / "out", repo=tmp_path)
    config = (folder / "tokenizer_config.json").read_text()
    assert json.loads(config)["add_bos_token"] is add_bos
    assert str(tmp_path) not in config
    assert AutoTokenizer.from_pretrained(folder)("").input_ids == [0] * add_bos


def test_fetch_replaces_another_tokenizer_only_when_told(cli, built_suite, tmp_path):
    options = ["--repo", built_suite, "--out", tmp_path]
    assert [cli("fetch", NAME, *options).exit_code for _ in range(2)] == [0, 0]
    before, smaller = snapshot(tmp_path), NAME.replace("350", "333")
    assert cli("fetch", smaller, "--derive", *options).exit_code == 2
    assert snapshot(tmp_path) == before
    assert cli("fetch", smaller, "--derive", "--overwrite", *options).exit_code == 0
    assert len(AutoTokenizer.from_pretrained(tmp_path)) == 333


def test_an_earlier_tokenizers_special_tokens_do_not_leak_in(built_suite, tmp_path):
    (tmp_path / "special_tokens_map.json").write_text('{"eos_token": "</s>"}')
    (tmp_path / "added_tokens.json").write_text('{"</s>": 350}')
    with pytest.raises(montok.InputError, match="belongs to another tokenizer"):
        montok.fetch(NAME, tmp_path, repo=built_suite)
    montok.fetch(NAME, tmp_path, repo=built_suite, overwrite=True)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    assert (len(tokenizer), tokenizer.eos_token_id) == (350, 0)


def test_a_sentencepiece_model_is_fetched_too_and_leaves_with_its_tokenizer(suite, tmp_path):
    (entry,) = train(Job(Corpus(ENGLISH), "eng_latn", [350], type="spbpe"), suite).tokenizers
    folder = montok.fetch(entry.name, tmp_path / "out", repo=suite)
    processor = SentencePieceProcessor(str(folder / "tokenizer.model"))
    texts = lines_of(ENGLISH)
    assert AutoTokenizer.from_pretrained(folder)(texts).input_ids == processor.encode(texts)
    montok.fetch(NAME, folder, repo=suite, overwrite=True)
    assert sorted(path.name for path in folder.iterdir()) == [
        "tokenizer.json",
        "tokenizer_config.json",
    ]


@pytest.mark.parametrize(
    "old",
    [
        ["chat_template.jinja"],
        ["chat_template.json", "additional_chat_templates/tool_use.jinja"],
        ["vocab.json", "merges.txt", "spiece.model", "tokenizer.model.v3"],
        ["summary.json", "montok_extension.json"],
    ],
    ids=lambda names: names[0],
)
def test_nothing_of_an_earlier_tokenizer_outlives_it(old, built_suite, tmp_path):
    for name in (*old, "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("{}")
    with pytest.raises(montok.InputError, match="belongs to another tokenizer"):
        montok.fetch(NAME, tmp_path, repo=built_suite)
    montok.fetch(NAME, tmp_path, repo=built_suite, overwrite=True)
    left = sorted(path.name for path in tmp_path.iterdir())
    assert left == ["notes.txt", "tokenizer.json", "tokenizer_config.json"]
    assert AutoTokenizer.from_pretrained(tmp_path).chat_template is None


def test_a_summary_that_no_extension_wrote_is_left_alone(built_suite, tmp_path):
    (tmp_path / "summary.json").write_text("mine")
    montok.fetch(NAME, tmp_path, repo=built_suite)
    assert (tmp_path / "summary.json").read_text() == "mine"
