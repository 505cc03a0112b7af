"""What a later release wrote is kept, and is no obstacle to the rest."""

import json

import pytest

import montok
from montok_manifests.manifest import format_manifest, parse_manifest
from montok_publisher import Corpus, Job, train, validate_suite
from support import ENGLISH, SAMPLE, lines_of, snapshot, write_recipe
from support.later_release import (
    KEY,
    MANIFEST,
    NEW_FORM,
    NEW_SKIP,
    NEW_TYPE,
    add_later_parts,
    assert_holds_all_of,
)

KNOWN = "bpe_eng_latn_300_1kb_unscaled"
HELD_OUT = Corpus(SAMPLE / "eval/eng_latn.txt")


@pytest.fixture
def document(suite, cli):
    document = add_later_parts(suite)
    assert cli("card", suite).exit_code == 0
    return document


def parsed(document):
    return parse_manifest(json.dumps(document).encode(), "m.json")


def test_reading_and_writing_loses_nothing(document):
    assert json.loads(format_manifest(parsed(document))) == document


def test_the_other_entries_load(suite, document):
    assert montok.load(KNOWN, repo=suite).get_vocab_size() == 300
    assert montok.load("bpe", "eng_latn", target_tokens=200, repo=suite).get_vocab_size() == 300
    assert [name.vocab for name in montok.available(lang="eng_latn", repo=suite)] == [300, 350]


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ((NEW_TYPE,), {}),
        ((NEW_FORM,), {}),
        (("newtype", "eng_latn", 310), {}),
        (("bpe", "eng_latn", 310), {}),
        (("bpe", "eng_latn"), {"target_tokens": NEW_FORM}),
    ],
)
def test_whoever_asks_for_one_is_told_to_upgrade(suite, document, arguments, options):
    with pytest.raises(montok.MontokError, match=r"(?i)upgrade montok"):
        montok.load(*arguments, repo=suite, **options)


def test_the_list_the_index_and_the_card_name_them(cli, suite, document):
    listed = cli("list", "--repo", suite, "--json")
    assert len(json.loads(listed.stdout)) == 4
    assert f"{NEW_TYPE}, {NEW_FORM}. Upgrade montok" in listed.stderr
    *_, known, _, later, _ = map(json.loads, lines_of(suite / "index.jsonl"))
    own = {"name": NEW_TYPE, "type": "newtype", "vocab": 310}
    assert later == known | own | document["tokenizers"][2]["files"][0]
    card = (suite / "README.md").read_text(encoding="utf-8")
    assert f"{NEW_TYPE}, {NEW_FORM}, {NEW_SKIP}. Upgrade montok" in card


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("vocab", [[320], [300, 350, 9000]], ids=["new size", "same again"])
def test_training_keeps_them(suite, document, vocab, overwrite):
    files = snapshot(suite / "newtype_tokenizers")
    train(Job(Corpus(ENGLISH), "eng_latn", vocab, eval=HELD_OUT), suite, overwrite=overwrite)
    assert_holds_all_of((suite / MANIFEST).read_bytes(), document)
    assert snapshot(suite / "newtype_tokenizers") == files
    assert validate_suite(suite).faults == []


def test_a_build_keeps_them(cli, suite, document, tmp_path):
    files = snapshot(suite / "newtype_tokenizers")
    assert cli("build", write_recipe(tmp_path), "--out", suite).exit_code == 0
    assert_holds_all_of((suite / MANIFEST).read_bytes(), document)
    assert snapshot(suite / "newtype_tokenizers") == files


def test_the_keys_of_a_tokenizer_go_when_its_bytes_are_replaced(suite, document):
    other = Corpus(SAMPLE / "train/afr_latn.txt")
    train(Job(other, "eng_latn", [300], size="1kb"), suite, overwrite=True)
    replaced, *others = json.loads((suite / MANIFEST).read_bytes())["tokenizers"]
    assert f'"{KEY}"' not in json.dumps(replaced)
    assert others == document["tokenizers"][1:]


def test_validation_checks_their_hashes_and_takes_a_later_index(cli, suite, document):
    rows = [json.loads(row) | {"column": 1} for row in lines_of(suite / "index.jsonl")]
    rows.insert(0, rows.pop() | {"fertility": "of another kind"})
    (suite / "index.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    result = cli("validate", suite)
    assert (result.exit_code, "Upgrade montok" in result.stderr) == (0, True)
    (suite / f"newtype_tokenizers/{NEW_TYPE}.json").write_bytes(b"Changed")
    (fault,) = validate_suite(suite).faults
    assert f"{NEW_TYPE}.json does not have the SHA-256" in fault


@pytest.mark.parametrize(
    ("section", "position", "change"),
    [
        ("tokenizers", 0, {"name": "bpe_eng_latn_3OO_1kb_unscaled"}),
        ("tokenizers", 0, {"name": "garbage"}),
        ("tokenizers", 0, {"name": None}),
        ("tokenizers", 0, {"corpus": "text"}),
        ("tokenizers", 2, {"files": [{"path": "../x.json", "bytes": 1, "sha256": "0"}]}),
        ("skipped", 0, {"name": "bpe_9000"}),
        ("targets", 0, {"reference": "garbage"}),
        ("targets", 0, {"count": -1}),
    ],
)
def test_damage_is_still_refused(document, section, position, change):
    document[section][position] |= change
    with pytest.raises(montok.InputError, match=r"m\.json is not a valid manifest"):
        parsed(document)
