import json

import pytest
from tokenizers import Tokenizer, models

from montok import ValidationError
from montok.corpus import Corpus
from montok.evaluation.checks import unreachable_tokens
from montok.formats.tokenizer_json import TokenizerFile
from montok_manifests.manifest import describe_file
from montok_manifests.names import parse_name
from montok_manifests.records import to_json
from montok_publisher import build
from montok_publisher.job import Job
from montok_publisher.validation.suite import validate_suite
from montok_publisher.validation.tokenizer import check_tokenizer
from support import ENGLISH, snapshot, write_lines

NAME = "bpe_eng_latn_300_1kb_unscaled"
PATH = f"bpe_unscaled_tokenizers/{NAME}.json"


def drop_last_token(document):
    document["model"]["vocab"].popitem()
    document["model"]["merges"].pop()


def rename_a_byte(document):
    document["model"]["vocab"]["unused"] = document["model"]["vocab"].pop("Ā")


def leave_a_gap(document):
    document["model"]["vocab"]["Ā"] = 999


def lose(text):
    normalizer = {"type": "Replace", "pattern": {"String": text}, "content": ""}
    return lambda document: document.update(normalizer=normalizer)


DAMAGE = {
    "no model": (lambda document: document.pop("model"), {"loads"}),
    "too small": (drop_last_token, {"size"}),
    "gap in ids": (leave_a_gap, {"size"}),
    "byte missing": (rename_a_byte, {"bytes", "reachable", "hard_strings"}),
    "no decoder": (lambda d: d.update(decoder=None), {"decoder", "hard_strings", "held_out"}),
    "merge missing": (lambda document: document["model"]["merges"].pop(), {"reachable"}),
    "undeclared NFKC": (lambda d: d.update(normalizer={"type": "NFKC"}), {"hard_strings"}),
    "drops ZWJ": (lose("\u200d"), {"hard_strings"}),
    "drops a word": (lose("village"), {"held_out"}),
}


def damaged(suite, damage):
    document = json.loads((suite / PATH).read_bytes())
    damage(document)
    return json.dumps(document).encode()


def failed(content, normalize="nfc"):
    results = check_tokenizer(content, parse_name(NAME), normalize, ["Our village"])
    return {check for check, fault in results.checks.items() if fault}


@pytest.mark.parametrize("name", DAMAGE)
def test_each_kind_of_damage_fails_its_own_checks(built_suite, name):
    damage, checks = DAMAGE[name]
    assert failed(damaged(built_suite, damage)) == checks


def test_the_ids_that_are_named_are_tried_even_beyond_a_gap():
    tokenizer = Tokenizer(models.BPE({"a": 0, "b": 1, "ab": 50, "ba": 51}, [("a", "b")]))
    assert unreachable_tokens(tokenizer, ids=[50]) is None
    assert unreachable_tokens(tokenizer, ids=[50, 51]).endswith("1, such as 'ba'")


def test_nfc_is_excused_only_where_it_is_declared(built_suite):
    content = (built_suite / PATH).read_bytes()
    assert (failed(content, "nfc"), failed(content, "none")) == (set(), {"hard_strings"})


def test_a_faulty_tokenizer_never_enters_a_suite(suite, monkeypatch):
    def cut_without_decoder(file, size, cut=TokenizerFile.cut):
        return TokenizerFile(json.loads(cut(file, size).content) | {"decoder": None})

    monkeypatch.setattr(TokenizerFile, "cut", cut_without_decoder)
    before = snapshot(suite)
    with pytest.raises(ValidationError, match=r"bpe_eng_latn_310.*no decoder"):
        build.train(Job(Corpus(ENGLISH), "eng_latn", [310]), suite)
    assert snapshot(suite) == before


def replace_with_its_hash(suite, content):
    manifest = suite / "manifests/eng_latn.json"
    document = json.loads(manifest.read_bytes())
    document["tokenizers"][0]["files"] = [to_json(describe_file(PATH, content))]
    manifest.write_text(json.dumps(document))
    (suite / PATH).write_bytes(content)


def test_validate_checks_again_and_does_not_trust_the_manifest(cli, suite, tmp_path):
    replace_with_its_hash(suite, damaged(suite, lose("village")))
    cli("card", suite)
    assert cli("validate", suite).exit_code == 0
    result = cli("validate", suite, "--eval", write_lines(tmp_path / "a.txt", ["Our village"]))
    assert result.exit_code == 1
    assert f"{PATH} fails held_out" in result.stdout


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        (PATH, b"{}", "does not have the SHA-256"),
        (PATH, None, "is missing"),
        ("index.jsonl", b"", "does not match the manifests"),
        ("manifests/ben_beng.json", b"{", "is not a valid manifest"),
        ("README.md", None, "is missing"),
        (PATH.replace("300", "999"), b"{}", "is in no manifest"),
    ],
)
def test_validate_names_a_file_that_is_out_of_step(cli, suite, path, content, message):
    (suite / path).unlink(missing_ok=True)
    if content is not None:
        (suite / path).write_bytes(content)
    result = cli("validate", suite)
    assert result.exit_code == 1
    assert f"{path} {message}" in result.stdout.replace("\\", "/")


def test_an_empty_folder_is_not_a_valid_suite(cli, tmp_path):
    result = cli("validate", tmp_path)
    assert result.exit_code == 2
    assert "is not a suite" in result.stderr


@pytest.mark.parametrize(("lang", "faults"), [("eng_latn", 1), ("ben_beng", 0)])
def test_each_language_takes_its_own_files_of_a_parallel_folder(cli, suite, tmp_path, lang, faults):
    replace_with_its_hash(suite, damaged(suite, lose("village")))
    cli("card", suite)
    (tmp_path / "flores").mkdir()
    for each in ("eng_latn", "ben_beng"):
        write_lines(
            tmp_path / f"flores/{each}.txt", ["Our village" if each == lang else "Our town"]
        )
    assert len(validate_suite(suite, eval=tmp_path / "flores").faults) == faults


@pytest.mark.parametrize("command", ["validate", "card"])
def test_a_folder_without_a_name_is_not_the_default_suite(cli, suite, monkeypatch, command):
    monkeypatch.setenv("MONTOK_REPO", str(suite))
    result = cli(command, "")
    assert (result.exit_code, "has no name" in result.stderr) == (2, True)
