"""Files other than `tokenizer.json`, each compared with the library that it belongs to."""

import base64
import json

import pytest
import tiktoken

import montok
from montok.formats.byte_level import bytes_of
from montok.opening.lookup import open_tokenizer
from montok.text.round_trip import EDGE_CASE_STRINGS
from support.extension_bases import KAZAKH, base_of
from support.tokenizer_zoo import LLAMA, TRAINING, ids_of, sentencepiece_model, zoo

transformers = pytest.importorskip("transformers")

TEXTS = [*TRAINING[::7], *EDGE_CASE_STRINGS[:-2]]
SAVED_AS = {
    "clean": lambda content: content,
    "windows": lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n") + b"\r\n",
}


def ids_from(path):
    return ids_of(open_tokenizer(path).file.exact, TEXTS)


def ranks_of(tokenizer):
    vocab = tokenizer.get_vocab(with_added_tokens=False)
    return [bytes_of(token) for token in sorted(vocab, key=vocab.get) if token != "<s>"]


def table(tokens):
    return b"".join(b"%s %d\n" % (base64.b64encode(t), rank) for rank, t in enumerate(tokens))


def by_tiktoken(tokens, pattern=LLAMA):
    ranks = {token: rank for rank, token in enumerate(tokens)}
    encoding = tiktoken.Encoding("a", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return list(map(encoding.encode, TEXTS))


@pytest.mark.parametrize("saved_as", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize("name", ["gpt2", "wordpiece"])
def test_vocab_files_open_by_any_of_their_names(name, saved_as, tmp_path):
    tokenizer = zoo("gpt2") if name == "gpt2" else base_of("bert")
    paths = [tmp_path / path for path in tokenizer.model.save(str(tmp_path))]
    for path in paths:
        more = b"[CLS]\n[SEP]\n" * (name == "wordpiece")
        path.write_bytes(saved_as(path.read_bytes() + more))
    for spec in (tmp_path, *paths):
        assert ids_from(spec) == ids_of(tokenizer, TEXTS)


def test_beside_a_configuration_its_class_reads_them(cli, tmp_path):
    base_of("gpt2").model.save(str(tmp_path))
    bare = ids_from(tmp_path)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "Qwen2Tokenizer"}')
    own = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert ids_from(tmp_path) == own(TEXTS, add_special_tokens=False).input_ids != bare
    assert cli("show", tmp_path, "--text", "the").exit_code == 0
    assert montok.extend(tmp_path, KAZAKH, add=9).record.size == len(own) + 9


@pytest.mark.parametrize("name", ["source.spm", "tokenizer.model.v3", "sp"])
def test_a_sentencepiece_model_opens_under_any_name(name, tmp_path):
    (tmp_path / name).write_bytes(sentencepiece_model().serialized_model_proto())
    assert open_tokenizer(tmp_path / name).file.processor.get_piece_size() == 600


@pytest.mark.parametrize("saved_as", SAVED_AS.values(), ids=SAVED_AS)
def test_a_tiktoken_table_opens_once_its_split_is_known(saved_as, cli, tmp_path):
    tokens, path = ranks_of(zoo("llama")), tmp_path / "tokenizer.model"
    path.write_bytes(saved_as(table(tokens)))
    with pytest.raises(montok.InputError, match="tiktoken table, which does not hold its split"):
        open_tokenizer(path)
    pattern = LLAMA.replace("{1,3}", "{1,3}+")
    settings = {"pat_str": pattern, "special_tokens": {"<|end|>": len(tokens) + 3}}
    (tmp_path / "tokenizer.model.json").write_text(json.dumps(settings))
    assert ids_from(tmp_path) == by_tiktoken(tokens, pattern)
    assert cli("doctor", path, "--corpus", KAZAKH).exit_code == 0
    assert montok.extend(path, KAZAKH, add=5).tokenizer.encode("<|end|>").ids == [len(tokens) + 3]


def test_gpt2s_table_is_known_by_its_content(real_data, tmp_path):
    gpt2 = open_tokenizer("openai-community/gpt2").file.exact
    (tmp_path / "r50k").write_bytes(table(ranks_of(gpt2)[:-1]))
    assert ids_from(tmp_path / "r50k") == ids_of(gpt2, TEXTS)


def test_tekken_has_its_special_tokens_first_and_uses_part_of_its_table(tmp_path):
    tokens = ranks_of(zoo("llama"))
    vocab = [{"rank": n, "token_bytes": base64.b64encode(t).decode()} for n, t in enumerate(tokens)]
    config = {"pattern": LLAMA, "default_vocab_size": 600, "default_num_special_tokens": 100}
    (tmp_path / "tekken.json").write_text(json.dumps({"config": config, "vocab": vocab}))
    assert ids_from(tmp_path) == [[id + 100 for id in ids] for ids in by_tiktoken(tokens[:500])]
    assert open_tokenizer(tmp_path).file.exact.encode("<s>[INST]").ids == [1, 3]


def with_id(id):
    return '{"pat_str": ".", "special_tokens": {"<s>": ID}}'.replace("ID", id)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"vocab.json": '{"a": 0}'}, "merges.txt is missing"),
        ({"vocab.json": '{"a": 0}', "merges.txt": "a b c"}, "are not a BPE"),
        ({"vocab.json": '{"a</w>": 0}', "merges.txt": "#version: 0.2"}, "like GPT-2's"),
        ({"vocab.txt": "some\ntext"}, "like BERT's"),
        ({"vocab.txt": "[UNK]\n\n[CLS]\n[SEP]"}, "line 2 is empty"),
        ({"a.tiktoken": "YQ== 0\nYg"}, "not a token in base64"),
        ({"a.tiktoken": "YQ== 0\n", "a.tiktoken.json": "[]"}, "as pat_str"),
        ({"a.tiktoken": "YQ== 0\r", "a.tiktoken.json": '{"pat_str": "("}'}, "as pat_str"),
        ({"a.tiktoken": "YQ== 0\n", "a.tiktoken.json": with_id("Infinity")}, "whole numbers"),
        ({"a.tiktoken": "YQ== 0\n", "a.tiktoken.json": with_id("0")}, "one id to two tokens"),
        (
            {
                "vocab.json": json.dumps({"Ġ" * length: length for length in range(1, 12)}),
                "merges.txt": "Ġ Ġ",
            },
            "No merge makes 9 tokens",
        ),
        ({"vocab.json": '{"a": 0.5}', "merges.txt": "#version: 0.2"}, "not a BPE: .*0.5"),
        ({"tekken.json": '{"token_bytes": 1, "default_vocab_size": 2}'}, "damaged tekken.json"),
        ({"a.model": "a", "b.model": "b"}, "both a.model and b.model"),
    ],
)
def test_a_damaged_or_unclear_file_is_explained(files, message, tmp_path):
    for name, content in files.items():
        (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(montok.MontokError, match=message):
        open_tokenizer(tmp_path)
