"""What a pre-training run needs, from `train` and recipes to transformers."""

import errno
import json
import re
from types import SimpleNamespace

import pytest
import sentencepiece

import montok
from montok_publisher import Job, Pipeline, train, validate_suite
from montok_publisher.chat_template import read_chat_template
from support import BENGALI, ENGLISH, generated_lines, lines_of, snapshot, write_lines, write_recipe

TYPES = ["bpe", "superbpe", "unigram", "spbpe", "spunigram"]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|turn|>{{ m.role }}\n"
    "{% generation %}{{ m.content }}{% endgeneration %}{{ eos_token }}{% endfor %}"
)
SPECIAL = ["<|start|>", "<|turn|>", "<|stop|>", "<|r_0|>", "<|r_1|>", "<|r_2|>"]
ROLES = {"bos_token": "<|turn|>", "eos_token": "<|stop|>", "pad_token": "<|r_2|>"}
OPTIONS = [
    *("--special", "<|start|>", "--special", "<|turn|>", "--special", "<|stop|>"),
    *("--special", "<|r_{0..2}|>", "--added-token", "<think>", "--add-bos"),
    *(word for role, token in ROLES.items() for word in (f"--{role.replace('_', '-')}", token)),
]


@pytest.fixture
def template(tmp_path):
    return write_lines(tmp_path / "chat.jinja", [TEMPLATE])


@pytest.fixture
def run_train(cli, tmp_path):
    def run(*options, corpus=ENGLISH):
        fixed = "--lang", "eng_latn", "--vocab", 350, "--threads", 1, "--out", tmp_path / "suite"
        return cli("train", corpus, *fixed, *options)

    return run


def settings_in(suite):
    (entry,) = json.loads((suite / "manifests/eng_latn.json").read_bytes())["tokenizers"]
    return entry["settings"]


@pytest.mark.parametrize("type", TYPES)
def test_roles_tokens_and_the_template_arrive_in_transformers(run_train, tmp_path, template, type):
    from transformers import AutoTokenizer

    suite = tmp_path / "suite"
    result = run_train("--type", type, "--chat-template", template, *OPTIONS)
    assert (result.exit_code, "Note" in result.stderr) == (0, False)
    assert validate_suite(suite).faults == []
    (name,) = montok.available(repo=suite)
    folder = montok.fetch(name, tmp_path / "model", repo=suite)
    for tokenizer in (
        AutoTokenizer.from_pretrained(folder),
        montok.load_transformers(name, repo=suite),
    ):
        assert len(tokenizer) == 350
        assert tokenizer.convert_ids_to_tokens(range(7)) == [*SPECIAL, "<think>"]
        assert (tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id) == (1, 2, 5)
        assert tokenizer(["<think>", "<think><|r_0|>"], padding=True).input_ids == [
            [1, 6, 5],
            [1, 6, 3],
        ]
        assert tokenizer.decode([1, 6, 3, 2], skip_special_tokens=True) == "<think>"
        chat = tokenizer.apply_chat_template([{"role": "user", "content": "<think>Hi"}])
        assert tokenizer.decode(chat["input_ids"]) == "<|turn|><|turn|>user\n<think>Hi<|stop|>"
    if (folder / "tokenizer.model").exists():
        model = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
        assert (model.bos_id(), model.eos_id(), model.pad_id()) == (1, 2, 5)
        assert model.encode("<think>") == [6]


def test_a_derived_size_keeps_them(run_train, tmp_path, template):
    run_train("--chat-template", template, *OPTIONS)
    cut = montok.load_transformers("bpe", "eng_latn", 300, derive=True, repo=tmp_path / "suite")
    assert (len(cut), cut.chat_template, cut("<think>").input_ids) == (300, TEMPLATE, [1, 6])


def test_an_extension_keeps_them(run_train, tmp_path, template):
    run_train("--chat-template", template, *OPTIONS)
    (name,) = montok.available(repo=tmp_path / "suite")
    montok.extend(name, BENGALI, add=5, repo=tmp_path / "suite", out=tmp_path / "more")
    config = json.loads((tmp_path / "more/tokenizer_config.json").read_bytes())
    assert {"chat_template": TEMPLATE, **ROLES}.items() <= config.items()


def test_a_recipe_gives_what_train_gives(cli, run_train, tmp_path, template):
    run_train("--chat-template", template, "--split-digits", "--documents", "files", *OPTIONS)
    recipe = {
        "languages": ["eng_latn"],
        "corpus": str(ENGLISH),
        "documents": "files",
        "tokenizers": {"bpe": {"vocab": [350]}},
        "special_tokens": [*SPECIAL[:3], "<|r_{0..2}|>"],
        "added_tokens": "<think>",
        "chat_template": template.name,
        **{"add_bos": True, "split_digits": True, **ROLES},
    }
    (tmp_path / "recipe.yaml").write_text(json.dumps(recipe))
    assert cli("build", tmp_path / "recipe.yaml", "--out", tmp_path / "built").exit_code == 0
    built, trained = (tmp_path / folder for folder in ("built", "suite"))
    assert snapshot(built / "bpe_unscaled_tokenizers") == snapshot(
        trained / "bpe_unscaled_tokenizers"
    )
    stated = {"chat_template": TEMPLATE, "added_tokens": ["<think>"], "documents": "files", **ROLES}
    assert stated.items() <= settings_in(built).items()
    assert settings_in(built) == settings_in(trained)


def test_a_role_that_is_not_stated_goes_by_name(tmp_path):
    pipeline = Pipeline(special_tokens=("<|endoftext|>", "<|im_end|>"), eos_token="<|im_end|>")
    (entry,) = train(Job(ENGLISH, "eng_latn", [300], pipeline=pipeline), tmp_path).tokenizers
    tokenizer = montok.load_transformers(entry.name, repo=tmp_path)
    assert (tokenizer.eos_token_id, tokenizer.pad_token_id, tokenizer("").input_ids) == (1, 0, [])


def test_a_template_is_not_lost_by_training_again_without_it(run_train, tmp_path, template):
    noted = run_train("--chat-template", template)
    assert "split into pieces: <|turn|>." in noted.stderr
    refused = run_train()
    assert (refused.exit_code, "other settings (chat_template)" in refused.stderr) == (2, True)
    assert settings_in(tmp_path / "suite")["chat_template"] == TEMPLATE
    assert run_train("--overwrite").exit_code == 0
    assert "chat_template" not in settings_in(tmp_path / "suite")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jinja", TEMPLATE.encode()),
        ("notepad.txt", f"{TEMPLATE}\n".replace("\n", "\r\n").encode("utf-8-sig")),
        ("tokenizer_config.json", json.dumps({"chat_template": TEMPLATE}).encode()),
    ],
)
def test_a_template_is_read_as_people_save_it(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_chat_template(tmp_path / name) == TEMPLATE


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jinja", b"{{ a }}\n{% for m in messages %}", "line 2 is not Jinja"),
        ("a.jinja", b"chatml", "is not a Jinja template"),
        ("a.jinja", b"{{ caf\xe9 }}", "in UTF-8"),
        ("a.jinja", b"{{ a }}" * 20_000, "over 100 kB"),
        ("a.json", b"{}", "does not hold one chat_template"),
    ],
    ids=range(5),
)
def test_a_bad_template_is_refused(run_train, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    result = run_train("--chat-template", tmp_path / name)
    assert result.exit_code == 2
    assert re.search(f"{name}.*{message}", result.stderr)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--eos-token", "</s>"], "'</s>' is not a special token"),
        (["--added-token", "<a>", "--bos-token", "<a>"], "'<a>' is not a special token"),
        (["--added-token", "<|padding|>"], "is given twice"),
        (["--added-token", "<unk>", "--type", "spbpe"], "needs <unk> as a special token"),
        (["--special", "<r_{9..0}>"], "must count upwards"),
        (["--special", "<r_{0..999}_{1..999}>"], "at most 50,000"),
        (["--split-digits", "--type", "superbpe", "--pretokenizer", "qwen35"], "in threes"),
        (["--split-digits", "--pretokenizer", r"\w+"], "custom pre-tokenizer"),
    ],
)
def test_options_that_do_not_fit_are_refused(run_train, tmp_path, options, message):
    result = run_train(*options)
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert not (tmp_path / "suite").exists()


@pytest.mark.parametrize("pretokenizer", ["marks", "gpt2"])
@pytest.mark.parametrize("type", TYPES[:3])
def test_split_digits_leaves_no_two_in_a_token(tmp_path, type, pretokenizer):
    lines = [*lines_of(ENGLISH), *["in 2024 or ২০২৪"] * 50]
    corpus, most_digits = write_lines(tmp_path / "a.txt", lines), {}
    for split_digits in (False, True):
        pipeline, suite = Pipeline(pretokenizer, split_digits=split_digits), tmp_path / "suite"
        job = Job(corpus, "eng_latn", [330], type=type, pipeline=pipeline)
        tokenizer = montok.load(train(job, suite, overwrite=True).tokenizers[0].name, repo=suite)
        most_digits[split_digits] = max(
            sum(map(str.isdigit, tokenizer.decode([id]))) for id in range(330)
        )
    assert most_digits[False] > most_digits[True] == 1
    assert [tokenizer.decode([id]) for id in tokenizer.encode("2024").ids] == list("2024")


def test_source_code_keeps_its_newlines_and_indentation(run_train, tmp_path):
    (folder := tmp_path / "src").mkdir()
    for number, line in enumerate(generated_lines(30)):
        write_lines(folder / f"{number}.py", ["def f():", f"    # {line}", "    pass", "", "f()"])
    result = run_train("--documents", "files", corpus=folder)
    assert (result.exit_code, "Note" in result.stderr) == (0, False)
    tokenizer = montok.load("bpe", "eng_latn", 350, repo=tmp_path / "suite")
    assert [tokenizer.decode([id]) for id in tokenizer.encode("\n    pass").ids] == [
        "\n   ",
        " pass",
    ]


def test_an_expression_that_backtracks_without_end_is_refused_quietly(run_train, capfd):
    result = run_train("--pretokenizer", r"(\w+\s?)+$")
    assert (result.exit_code, "backtracks without end" in result.stderr) == (2, True)
    assert "panicked" not in capfd.readouterr().err


def test_one_that_does_so_only_on_the_corpus_is_explained_too(tmp_path):
    corpus = write_lines(tmp_path / "a.txt", ["жж", "жж" * 50 + "!"])
    with pytest.raises(montok.InputError, match=r"backtracks without end on .*a\.txt, line 2"):
        train(Job(corpus, "kaz_cyrl", [300], pipeline=Pipeline("(ж|жж)+$")), tmp_path / "suite")


def test_an_out_that_cannot_be_written_is_refused_before_the_corpus_is_read(
    cli, suite, tmp_path, monkeypatch
):
    def read_only(path):  # Root, as in a container, may write whatever the permissions say.
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("pathlib.Path.mkdir", read_only)
    name = "bpe_eng_latn_300_1kb_unscaled"
    for command in (
        ("train", ENGLISH, "--lang", "eng_latn"),
        ("build", write_recipe(tmp_path)),
        ("extend", name, "--repo", suite, "--corpus", ENGLISH, "--add", 5),
        ("trim", name, "--repo", suite, "--corpus", ENGLISH),
        ("export", name, "--repo", suite, "--to", "gguf"),
        ("fetch", name, "--repo", suite),
    ):
        result = cli(*command, "--out", tmp_path / "new" / "out")
        assert result.exit_code == 1 and "Error: Cannot write" in result.stderr
        assert "Read" not in result.stderr.partition("Error:")[0]
    assert not (tmp_path / "new").exists()


def test_click_expands_nothing_on_windows(monkeypatch, capsys):
    import click.core

    from montok_publisher.cli import main

    monkeypatch.setattr(click.core, "os", SimpleNamespace(name="nt", environ={}))
    monkeypatch.setattr("sys.argv", ["montok", "$PATH"])
    with pytest.raises(SystemExit):
        main(prog_name="montok")
    assert "No such command '$PATH'" in capsys.readouterr().err
