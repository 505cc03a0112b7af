"""The command, and the folder that it writes, as transformers and a later montok read it."""

import json
import subprocess
import sys

import pytest
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

import montok
from montok.extension import folder
from montok.formats.extension_record import RECORD_FILE
from montok.formats.tokenizer_json import TokenizerFile
from montok.opening import auto_tokenizer
from support import HAS_SYMLINKS, lines_of, snapshot, write_lines
from support.extension_bases import (
    BENGALI,
    KAZAKH,
    LAYOUTS,
    TEMPLATE,
    extended,
    model_folder,
    sample,
)

transformers = pytest.importorskip("transformers")
AutoTokenizer = transformers.AutoTokenizer

CLASSES = {
    "gpt2": "GPT2Tokenizer",
    "smollm": "GPT2Tokenizer",
    "pythia": "GPTNeoXTokenizer",
    "roberta": "RobertaTokenizer",
    "llama3": "PreTrainedTokenizerFast",
    "llama2": "LlamaTokenizer",
    "mistral": "LlamaTokenizer",
}

# The command, killed once it has renamed a given number of files into the folder `out`.
KILLED_EXTEND = """
import os, sys
from pathlib import Path
from montok_publisher.cli import main

sys.modules["transformers"] = None  # As if it were not installed, which saves seconds.
left, replace = int(sys.argv[1]), Path.replace
def replace_or_die(source, target):
    global left
    if Path(target).parent.name == "out" and (left := left - 1) < 0:
        os._exit(9)  # Like a kill, this runs no clean-up.
    return replace(source, target)
Path.replace = replace_or_die
main(sys.argv[2:])
"""


@pytest.fixture
def base(tmp_path):
    config = {"tokenizer_class": "GPT2Tokenizer", "chat_template": TEMPLATE}
    return model_folder(tmp_path / "base", LAYOUTS["gpt2"](), tokenizer_config=config)


@pytest.fixture
def extend(cli, base, tmp_path):
    def run(*options, base=base, corpus=("--corpus", BENGALI), out=tmp_path / "out"):
        return cli("extend", base, *corpus, "--add", 50, "--out", out, *options)

    return run


def fingerprint(source):
    return TokenizerFile(source).fingerprint


def read_json(path):
    return json.loads(path.read_bytes())


def test_the_command_writes_a_folder_and_says_what_it_gained(base, extend, tmp_path):
    (base / "config.json").write_text('{"model_type": "gpt2"}')
    result, out = extend(), tmp_path / "out"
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
    assert (summary["marks_joined"], summary["warnings"]) == (True, [])
    assert summary["reloaded_with"] == "AutoTokenizer"


def test_the_command_says_that_it_joined_marks_and_what_follows_for_lists_of_words(
    base, extend, tmp_path
):
    assert "ignores add_prefix_space=True" in extend().stderr
    words, options = ["the", "village"], {"is_split_into_words": True}
    old = AutoTokenizer.from_pretrained(base, add_prefix_space=True)
    new = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert new([f" {word}" for word in words], **options) == old(words, **options)
    joined = montok.extend(old, BENGALI, add=50, out=tmp_path / "spaced")
    assert joined.summary["marks_joined"]
    assert AutoTokenizer.from_pretrained(tmp_path / "spaced")(words, **options) == old(
        words, **options
    )


def test_a_split_that_changes_for_all_text_is_announced(base, extend):
    assert "so the result has that split" in extend("--for", "llama.cpp").stderr
    swapped = montok.extend(base, donor=LAYOUTS["llama3"](), method="swap")
    assert "ignores add_prefix_space=True" in "".join(swapped.summary["notes"])


def test_text_without_spaces_is_reported_in_tokens(extend, tmp_path):
    result = extend(corpus=("--corpus", write_lines(tmp_path / "c.txt", ["汉字"] * 5)))
    assert "Length: 30 -> 5 tokens on training text" in result.stdout


def test_no_file_names_a_local_folder(base, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    relative = base.relative_to(tmp_path.parent)
    montok.extend(
        relative,
        donor=model_folder(tmp_path / "d", extended("gpt2").tokenizer),
        add=9,
        out=tmp_path / "a",
    )
    montok.extend(
        AutoTokenizer.from_pretrained(base), KAZAKH, add=9, eval=BENGALI, out=tmp_path / "b"
    )
    montok.trim(base / "tokenizer.json", KAZAKH, out=tmp_path / "c")
    for path in tmp_path.glob("[abc]/*"):
        assert tmp_path.name not in path.read_text("utf-8")
        assert str(KAZAKH.parent) not in path.read_text("utf-8")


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
    options = {"method": method, "lang": "kazakh", "only_script": False, "out": tmp_path / "out"}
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
    monkeypatch.setattr(folder, "inherited_companions", lambda *_, **__: rebuilding)
    result = extend("--join-marks")
    assert (result.exit_code, (tmp_path / "out").exists()) == (1, False)
    assert "AutoTokenizer and tokenizer.json give other ids" in result.stderr


@pytest.mark.parametrize("model_type", ["qwen2", "qwen3_5"])
def test_a_model_type_that_forces_its_own_split_refuses_another(model_type, base, extend, tmp_path):
    (base / "config.json").write_text(json.dumps({"model_type": model_type}))
    result = extend("--join-marks", "--add", 200)
    # Qwen3.5's own split keeps marks in their words, so nothing is repaired.
    assert (result.exit_code == 0) == (tmp_path / "out").exists() == (model_type == "qwen3_5")
    assert ("allows no other split" in result.stderr) == (model_type == "qwen2")
    by_default = montok.extend(base, BENGALI, add=50, runtime="llama.cpp").summary
    assert not by_default["marks_joined"]
    assert ("no other split" in "".join(by_default["warnings"])) == (model_type == "qwen2")


def test_the_command_loads_the_base_without_torch(base, tmp_path):
    program = (
        "import sys; from montok_publisher.cli import main; main(standalone_mode=False); "
        "print(sys.modules['torch'], 'transformers' in sys.modules)"
    )
    arguments = ["trim", base, "--corpus", KAZAKH, "--out", tmp_path / "out"]
    printed = subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)
    assert printed.endswith("None True\n")


def test_without_transformers_the_check_is_said_to_be_left_out(extend, monkeypatch):
    monkeypatch.setattr(auto_tokenizer, "find_spec", lambda name: None)
    result = extend()
    assert result.exit_code == 0
    assert "The AutoTokenizer check was left out" in result.stderr


def test_a_dry_run_prints_the_plan_and_reads_no_text(extend, tmp_path):
    (tmp_path / "broken.txt").write_bytes(b"\xff")
    result = extend("--dry-run", "--lang", "hindi", corpus=("--corpus", tmp_path / "broken.txt"))
    assert (result.exit_code, (tmp_path / "out").exists()) == (0, False)
    for fact in ("byte-level BPE of 450", "add, 50 new", "broken.txt", "deva", "marks joined"):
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


@pytest.mark.parametrize("form", ["folder", "file", "in memory"])
def test_save_never_replaces_the_base(form, base, tmp_path, monkeypatch):
    before = snapshot(base)
    monkeypatch.chdir(tmp_path)
    forms = {"folder": "base", "file": "base/tokenizer.json"}
    result = montok.extend(forms.get(form) or AutoTokenizer.from_pretrained("base"), KAZAKH, add=9)
    monkeypatch.chdir(base)
    if HAS_SYMLINKS:
        (tmp_path / "link").symlink_to(base)
    for out in (base, ".", *tmp_path.glob("link")):
        with pytest.raises(montok.InputError, match="holds the base"):
            result.save(out, overwrite=True)
    assert snapshot(base) == before


@pytest.mark.parametrize("name", ["chat_template.jinja", "merges.txt", "tokenizer.model"])
def test_no_file_of_a_replaced_tokenizer_stays(name, extend, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("old")
    assert f"{name} exists already" in extend().stderr
    assert extend("--overwrite").exit_code == 0
    assert not (tmp_path / "out" / name).exists()


@pytest.mark.parametrize("renames", [0, 2])
def test_a_killed_command_can_be_run_again_and_leaves_nothing(renames, extend, base, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    arguments = ["extend", base, "--corpus", BENGALI, "--add", "50", "--out", out]
    killed = subprocess.run([sys.executable, "-c", KILLED_EXTEND, str(renames), *arguments])
    assert killed.returncode == 9
    assert len(list(out.glob("[!.]*"))) == renames
    assert extend("--overwrite").exit_code == extend(out=tmp_path / "undisturbed").exit_code == 0
    assert snapshot(out) == snapshot(tmp_path / "undisturbed")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--add", 0], "--add cannot be 0"),
        (["--donor", "x.json"], "either --corpus or --donor"),
        (["--lang", "hindee"], "'hindee' is not a language"),
        (["--lang", "hin_abcd"], "no script 'abcd'"),
        (["--clean", "indic"], "--clean indic needs --lang"),
        (["--eval", "absent.txt"], "absent.txt"),
        (["--size", "lots"], "lots"),
        (["--out", ""], "Give one with --out"),
        (["--out", BENGALI], "is a file"),
        (["--lang", "thai"], "but the text is in beng"),
        (["--min-frequency", 10**6], "gives no token that"),
    ],
)
def test_bad_arguments_are_refused(options, message, extend, tmp_path):
    result = extend(*options)
    assert (result.exit_code, (tmp_path / "out").exists()) == (2, False)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (models.Unigram([("a", -1.0)]), "writes a space neither"),
        (models.WordLevel({"a": 0}), "is a WordLevel tokenizer"),
        (models.BPE({"a": 0}, [], end_of_word_suffix="</w>"), "marks the ends or middles"),
        (models.BPE({"a": 0}, []), "writes a space neither"),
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
