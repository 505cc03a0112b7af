"""The command, and the folder that it writes, as transformers and a later montok read it."""

import json
import math
import shutil
import subprocess
import sys

import pytest
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

import montok
from montok.extension import assembling, reloading
from montok.formats.extension_record import RECORD_FILE, read_extension
from montok.formats.tokenizer_json import fingerprint
from support import ROOT, lines_of, snapshot, write_lines
from support.extension_bases import BENGALI, KAZAKH, LAYOUTS, TEMPLATE, model_folder, sample

transformers = pytest.importorskip("transformers")
AutoTokenizer = transformers.AutoTokenizer

STORED = ROOT / "tests" / "stored_extensions" / "format-1"
TOKENS = json.loads((STORED / RECORD_FILE).read_bytes())["tokens"]
CLASSES = {
    "gpt2": "GPT2Tokenizer",
    "smollm": "GPT2Tokenizer",
    "pythia": "GPTNeoXTokenizer",
    "roberta": "RobertaTokenizer",
    "llama3": "PreTrainedTokenizerFast",
    "llama2": "LlamaTokenizer",
    "mistral": "LlamaTokenizer",
}


@pytest.fixture
def base(tmp_path):
    config = {"tokenizer_class": "GPT2Tokenizer", "chat_template": TEMPLATE}
    return model_folder(tmp_path / "base", LAYOUTS["gpt2"](), tokenizer_config=config)


@pytest.fixture
def extend(cli, base, tmp_path):
    def run(*options, base=base, corpus=("--corpus", BENGALI), out=tmp_path / "out"):
        return cli("extend", base, *corpus, "--add", 50, "--out", out, *options)

    return run


def read_json(path):
    return json.loads(path.read_bytes())


def test_the_command_writes_a_folder_and_says_what_it_gained(base, extend, tmp_path):
    result, out = extend("--join-marks"), tmp_path / "out"
    assert result.exit_code == 0
    assert set(snapshot(out)) == {
        "tokenizer.json",
        "tokenizer_config.json",
        "summary.json",
        RECORD_FILE,
    }
    summary = read_json(out / "summary.json")
    assert f"{summary['fertility_before']:.3f} -> {summary['fertility_after']:.3f}" in result.stdout
    assert "450 -> 500" in result.stdout
    assert f"Next: montok resize {base} --tokenizer {out} " in result.stdout
    assert "llama.cpp" in result.stderr
    assert "WARNING" not in result.stderr
    assert summary["reloaded_with"] == "AutoTokenizer"


def test_a_high_floor_is_the_last_thing_printed(extend):
    assert extend().stderr.splitlines()[-1].startswith("WARNING: THE BASE'S SPLIT CUTS WORDS")


@pytest.mark.parametrize("layout", CLASSES)
@pytest.mark.parametrize("method", ["add", "replace"])
def test_transformers_gives_the_ids_of_the_file(layout, method, tmp_path):
    tokenizer = LAYOUTS[layout]()
    added = tokenizer.get_added_tokens_decoder()
    config = {
        "tokenizer_class": CLASSES[layout],
        "added_tokens_decoder": {id: {"content": token.content} for id, token in added.items()},
        "auto_map": {"AutoTokenizer": ["remote.Tokenizer", None]},
        "vocab_size": 450,
        "add_bos_token": layout in ("llama2", "mistral"),
    }
    base = model_folder(tmp_path / "base", tokenizer, tokenizer_config=config)
    options = {"method": method, "lang": "kazakh", "join_marks": True, "out": tmp_path / "out"}
    result = montok.extend(base, BENGALI, add=60, **options)
    (tmp_path / "out" / "config.json").write_text('{"model_type": "llama"}')
    loaded = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert loaded.get_vocab() == result.tokenizer.get_vocab()
    for line in lines_of(sample("ben_beng", "eval")):
        assert loaded(line).input_ids == result.tokenizer.encode(line).ids


@pytest.mark.parametrize("in_memory", [False, True])
def test_chat_templates_and_special_tokens_are_kept(base, in_memory, tmp_path):
    original = AutoTokenizer.from_pretrained(base)
    original.chat_template = {"default": TEMPLATE, "tool_use": "{{ eos_token }}"}
    original.add_special_tokens({"pad_token": "<p>", "additional_special_tokens": ["<tool>"]})
    original.save_pretrained(tmp_path / "saved")
    montok.extend(original if in_memory else tmp_path / "saved", KAZAKH, add=9, out=tmp_path / "o")
    loaded = AutoTokenizer.from_pretrained(tmp_path / "o")
    assert loaded.special_tokens_map == original.special_tokens_map
    assert sorted(loaded.all_special_ids) == sorted(original.all_special_ids)
    assert loaded.chat_template == original.chat_template
    chat = [{"role": "user", "content": "the village"}]
    assert loaded.apply_chat_template(chat) == original.apply_chat_template(chat)


def test_the_roles_that_the_bases_class_assumed_are_written_out(extend, tmp_path):
    extend()
    loaded = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert loaded.bos_token == loaded.eos_token == loaded.unk_token == "<|endoftext|>"
    assert loaded.pad_token is None


def test_added_tokens_that_only_the_configuration_lists_keep_their_ids(base, extend, tmp_path):
    listed = {"450": {"content": "<image>", "special": True, "lstrip": True}}
    (base / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "GPT2Tokenizer", "added_tokens_decoder": listed})
    )
    assert extend().exit_code == 0
    old, new = map(AutoTokenizer.from_pretrained, (base, tmp_path / "out"))
    assert new("the <image>").input_ids == old("the <image>").input_ids
    assert new.convert_tokens_to_ids("<image>") == 450


def test_other_ids_from_transformers_fail_the_command(extend, monkeypatch, tmp_path):
    rebuilding = {"tokenizer_config.json": b'{"tokenizer_class": "GPT2Tokenizer"}'}
    monkeypatch.setattr(assembling, "configuration_files", lambda *_: rebuilding)
    result = extend("--join-marks")
    assert (result.exit_code, (tmp_path / "out").exists()) == (1, False)
    assert "AutoTokenizer and tokenizer.json give other ids" in result.stderr


def test_a_model_type_that_forces_its_own_split_gets_a_warning(base, extend, tmp_path):
    (base / "config.json").write_text('{"model_type": "qwen3_5"}')
    assert "ignores the repaired split" in extend("--join-marks", out=tmp_path / "newer").stderr
    (base / "config.json").write_text('{"model_type": "qwen2"}')
    assert "ignores the repaired split" in extend("--join-marks").stderr
    out, line = tmp_path / "out", lines_of(BENGALI)[0]
    shutil.copy(base / "config.json", out)
    ids = Tokenizer.from_file(str(out / "tokenizer.json")).encode(line).ids
    assert transformers.PreTrainedTokenizerFast.from_pretrained(out)(line).input_ids == ids
    assert AutoTokenizer.from_pretrained(out)(line).input_ids != ids


def test_a_fresh_process_reloads_without_importing_transformers_itself(base):
    program = (
        "import sys, montok; "
        "print(montok.extend(*sys.argv[1:], add=9).summary['reloaded_with'], "
        "{'torch', 'transformers'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, base, KAZAKH], text=True)
    assert printed == "AutoTokenizer set()\n"


def test_without_transformers_the_check_is_said_to_be_left_out(extend, monkeypatch):
    monkeypatch.setattr(reloading, "find_spec", lambda name: None)
    result = extend()
    assert result.exit_code == 0
    assert "The AutoTokenizer check was left out" in result.stderr


def test_a_dry_run_prints_the_plan_and_reads_no_text(extend, tmp_path):
    (tmp_path / "broken.txt").write_bytes(b"\xff")
    result = extend("--dry-run", "--lang", "hindi", corpus=("--corpus", tmp_path / "broken.txt"))
    assert (result.exit_code, (tmp_path / "out").exists()) == (0, False)
    for fact in ("byte-level BPE of 450", "add, 50 new", "broken.txt", "deva", "--join-marks"):
        assert fact in result.stdout


def test_another_tokenizer_is_replaced_only_on_request_and_the_base_never(extend, base, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    for name in ("special_tokens_map.json", "notes.txt"):
        (out / name).write_text("{}")
    before = snapshot(tmp_path)
    assert "special_tokens_map.json exists already" in extend().stderr
    for spec in (base, base / "tokenizer.json"):
        assert "holds the base" in extend("--overwrite", base=spec, out=base).stderr
    assert snapshot(tmp_path) == before
    assert extend("--overwrite").exit_code == 0
    assert (out / "notes.txt").exists()
    assert not (out / "special_tokens_map.json").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--add", 0], "--add cannot be 0"),
        (["--donor", "x.json"], "either --corpus or --donor"),
        (["--lang", "hindee"], "such as hin_deva for Hindi"),
        (["--lang", "hin_abcd"], "no script 'abcd'"),
        (["--clean", "indic"], "--clean indic needs --lang"),
        (["--eval", "absent.txt"], "absent.txt"),
        (["--size", "lots"], "lots"),
        (["--out", ""], "Give one with --out"),
        (["--out", BENGALI], "is a file"),
        (["--lang", "thai", "--only-script"], "gives no token that"),
    ],
)
def test_bad_arguments_are_refused(options, message, extend, tmp_path):
    result = extend(*options)
    assert (result.exit_code, (tmp_path / "out").exists()) == (2, False)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (models.Unigram([("a", -1.0)]), "is a Unigram tokenizer"),
        (models.WordPiece({"a": 0}), "is a WordPiece tokenizer"),
        (models.BPE({"a": 0}, [], end_of_word_suffix="</w>"), "marks the ends or middles"),
        (models.BPE({"a": 0}, []), "spells a space neither"),
    ],
)
def test_other_kinds_of_tokenizer_are_refused(model, message, extend, tmp_path):
    result = extend(base=model_folder(tmp_path / "other", Tokenizer(model)))
    assert result.exit_code == 2
    assert f"{tmp_path / 'other'} {message}" in result.stderr


def test_a_split_that_cannot_be_repaired_is_refused():
    base = LAYOUTS["gpt2"]()
    split = pre_tokenizers.Split(Regex(r" ?\p{Letter}+"), "isolated")
    base.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False)])
    with pytest.raises(montok.InputError, match="cannot repair"):
        montok.extend(base, BENGALI, add=9, join_marks=True)


def test_a_damaged_configuration_and_an_endless_word_are_named(extend, base, tmp_path):
    corpus = write_lines(tmp_path / "long.txt", ["a", "ж" * 600_000])
    assert "long.txt, line 2 runs for" in extend(corpus=("--corpus", corpus)).stderr
    (base / "tokenizer_config.json").write_text("[")
    assert f"{base / 'tokenizer_config.json'} is not a JSON object" in extend().stderr


def test_the_fingerprint_survives_saving_again_and_tells_other_ids_apart():
    document = json.loads(LAYOUTS["pythia"]().to_str())
    original, model = fingerprint(document), document["model"]
    model["vocab"] = dict(reversed(model["vocab"].items())) | {"  ": 452}
    model["merges"] = [" ".join(merge) for merge in model["merges"]]
    assert fingerprint(json.dumps(document, indent=1).encode()) == original
    model["vocab"] |= {"a": model["vocab"]["b"], "b": model["vocab"]["a"]}
    assert fingerprint(document) != original


def test_a_folder_of_format_1_still_opens():
    record, base = read_extension(STORED), (STORED / "base.json").read_bytes()
    old, new = Tokenizer.from_buffer(base), AutoTokenizer.from_pretrained(STORED)
    assert (record.method, record.script, len(record.tokens)) == ("replace", "cyrl", 12)
    assert (record.base.fingerprint, record.base.size) == (fingerprint(base), old.get_vocab_size())
    assert record.size == len(new)
    for token, id in old.get_vocab().items():
        assert record.id_map[id] is None or new.convert_ids_to_tokens(record.id_map[id]) == token
    for token in record.tokens:
        assert new.decode([token.id]) == old.decode(token.pieces) == token.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "has format 2.*pip install --upgrade montok"),
        ({"format": None}, "states no format"),
        ({"size": "many"}, "size should be of type int"),
        ({"id_map": [0]}, "one entry for each old id"),
        ({"base": {"label": "", "size": 10**30, "fingerprint": ""}}, "one entry for each old id"),
        ({"tokens": [TOKENS[0] | {"characters": [math.nan]}, *TOKENS[1:]]}, "a length each"),
        ({"tokens": []}, "do not give each new id once"),
        ({"script_ids": [-1]}, "an id that the base lacks"),
    ],
)
def test_a_newer_or_damaged_record_is_refused(changes, message, tmp_path):
    with pytest.raises(montok.InputError, match="does not exist"):
        read_extension(tmp_path)
    (tmp_path / RECORD_FILE).write_text(json.dumps(read_json(STORED / RECORD_FILE) | changes))
    with pytest.raises(montok.InputError, match=message):
        read_extension(tmp_path)
