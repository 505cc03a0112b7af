"""A new type is a row and a trainer, and nothing else."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

import montok
from montok.formats.byte_level import BYTE_ALPHABET, token_of
from montok.formats.tokenizer_json import TokenizerFile, bpe_model
from montok.suites.stores import open_store
from montok_manifests.tokenizer_types import TYPES, TokenizerType
from montok_publisher import Job, train, validate_suite
from montok_publisher.recipe import schema
from montok_publisher.trainers.shared import Needs, Trained
from support import ENGLISH, write_recipe
from support.builds import built

NAME = "initials_eng_latn_260_1kb_unscaled"


def train_initials(text, names, options):
    """Joins a space to the letters that begin words, in the order of the alphabet."""
    words = (word for batch in text.documents for line in batch for word in line.split())
    letters = sorted({word[:1] for word in words if word[:1].islower()})
    for name in names:
        merges = [("Ġ", token_of(letter)) for letter in letters[: name.vocab - text.first_entries]]
        tokens = [*text.pipeline.special_tokens, *BYTE_ALPHABET, *map("".join, merges)]
        if len(tokens) < name.vocab:
            yield name, "there are too few letters"
        else:
            model = bpe_model({token: id for id, token in enumerate(tokens)}, merges)
            yield name, Trained(TokenizerFile(text.pipeline.tokenizer_json(model)))


@pytest.fixture(autouse=True)
def initials(monkeypatch):
    needs = Needs(pretokens=False, documents=True)
    trainer = SimpleNamespace(needs=lambda *_: needs, train=train_initials)
    monkeypatch.setitem(TYPES, "initials", TokenizerType(options=("pretokenizer",)))
    # The recipe's keys are listed on import, when a real type is in TYPES already.
    monkeypatch.setitem(schema._LANGUAGE["tokenizers"], "initials", schema._TYPE)
    monkeypatch.setitem(sys.modules, "montok_publisher.trainers.initials", trainer)


def test_it_trains_validates_and_loads(tmp_path):
    made = train(Job(ENGLISH, "eng_latn", [260, 900], type="initials"), tmp_path)
    assert [skip.reason for skip in made.skipped] == ["there are too few letters"]
    assert (tmp_path / f"initials_unscaled_tokenizers/{NAME}.json").is_file()
    assert validate_suite(tmp_path).faults == []
    tokenizer = montok.load("initials", "eng_latn", 260, repo=tmp_path)
    assert tokenizer.encode("x a b c").tokens == ["x", "Ġa", "Ġb", "Ġ", "c"]
    assert "initials" in (tmp_path / "README.md").read_text(encoding="utf-8")


def test_a_recipe_builds_it_beside_other_types(cli, tmp_path):
    types = {"initials": {"vocab": [260]}, "bpe": {"vocab": [300]}}
    recipe = write_recipe(tmp_path, languages="eng_latn", tokenizers=types, min_frequency=1)
    assert cli("build", recipe, "--dry-run").exit_code == 0
    assert built(recipe, tmp_path / "suite") == {NAME, "bpe_eng_latn_300_1kb_unscaled"}
    assert built(recipe, tmp_path / "suite") == set()
    assert cli("validate", tmp_path / "suite").exit_code == 0


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"min_frequency": 5}, "min_frequency is an option of bpe, unigram, superbpe and fairbpe"),
        ({"transition": [0.8]}, "Only superbpe has a transition"),
        ({"target_tokens": [9], "eval": ENGLISH}, "Only bpe and superbpe have optimal sizes"),
    ],
)
def test_its_row_says_which_options_it_takes(option, message):
    with pytest.raises(montok.InputError, match=message):
        Job(ENGLISH, "eng_latn", [260], type="initials", **option)


def test_a_new_version_of_its_trainer_retrains_that_type_when_told(tmp_path, monkeypatch):
    types = {"initials": {"vocab": [260]}, "bpe": {"vocab": [300]}}
    recipe = write_recipe(tmp_path, languages="eng_latn", tokenizers=types)
    built(recipe, tmp_path / "suite")
    monkeypatch.setitem(TYPES, "initials", replace(TYPES["initials"], trainer_version=2))
    assert built(recipe, tmp_path / "suite") == set()
    assert built(recipe, tmp_path / "suite", overwrite=True) == {NAME}
    entries = open_store(tmp_path / "suite").manifest("eng_latn").tokenizers
    assert [entry.settings.get("trainer_version") for entry in entries] == [None, 2]
