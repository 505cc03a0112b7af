"""The jobs of one language share their work, and each still gives what it would alone."""

import json

import pytest

from montok.formats.tokenizer_json import format_tokenizer
from montok.learning.trainers import unigram
from montok.learning.trainers.bpe import train_bpe
from montok_publisher.build import build
from montok_publisher.recipe import load_recipe
from montok_publisher.steps import inputs as material
from montok_publisher.training import grid
from support import write_recipe

TYPES = {
    "bpe": {"vocab": [300, 350]},
    "unigram": {"vocab": [300, 330]},
    "superbpe": {"vocab": [340], "transitions": [0.8]},
}


def built(folder, types):
    folder.mkdir(exist_ok=True)
    recipe = write_recipe(folder, languages=["eng_latn"], tokenizers={t: TYPES[t] for t in types})
    (outcome,) = build(load_recipe(recipe).jobs, folder / "suite")
    return outcome


def test_one_bpe_serves_all_types_and_changes_no_file(tmp_path, monkeypatch):
    alone = {entry for type in TYPES for entry in files(built(tmp_path / type, [type]))}
    runs = []
    for module in (material, unigram):
        monkeypatch.setattr(module, "train_bpe", lambda *a: runs.append(a) or train_bpe(*a))
    assert files(built(tmp_path, TYPES)) == alone
    assert (len(alone), len(runs)) == (5, 1)


def files(outcome):
    return {file for entry in outcome.manifest.tokenizers for file in entry.files}


@pytest.mark.parametrize(
    ("size", "id", "name"),
    [(300, 258, "bpe_eng_latn_300"), (350, 300, "bpe_eng_latn_350"), (340, 272, "superbpe")],
)
def test_the_first_token_that_no_earlier_file_had_is_still_checked(
    tmp_path, monkeypatch, size, id, name
):
    def without_merges_from_id(document):
        document = json.loads(format_tokenizer(document))
        if len(document["model"]["vocab"]) == size:
            del document["model"]["merges"][id - 258 :]
        return format_tokenizer(document)

    monkeypatch.setattr(grid, "format_tokenizer", without_merges_from_id)
    (error,) = built(tmp_path, ["bpe", "superbpe"]).errors
    assert error.startswith(name)
    assert f"tokens that the merges never produce: {size - id}," in error
