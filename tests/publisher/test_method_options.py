"""`--merges` and `--counting` reach the job, and the manifest records them."""

from dataclasses import replace

import pytest

import montok
from montok.suites.stores import open_store
from montok_manifests.changes import difference
from montok_manifests.manifest import LeftOut, format_manifest, parse_manifest
from montok_publisher import Job, load_recipe, train
from montok_publisher.cli.reports import print_left_out
from support import BENGALI, ROOT, lines_of, model_of, stock_bpe, write_recipe

STOCK = "--merges", "bytes", "--counting", "occurrences"
TRAIN = "train", BENGALI, "--lang", "ben_beng", "--vocab", 350


def recorded(suite):
    (entry,) = open_store(suite).manifests()[0].tokenizers
    return entry.settings.get("merges"), entry.settings.get("counting")


def test_bytes_and_occurrences_give_the_stock_trainers_merges(cli, tmp_path):
    assert cli(*TRAIN, *STOCK, "--out", tmp_path).exit_code == 0
    loaded = montok.load("bpe_ben_beng_350", repo=tmp_path)
    assert model_of(loaded) == model_of(stock_bpe(lines_of(BENGALI), 350))
    assert recorded(tmp_path) == ("bytes", "occurrences")


@pytest.mark.parametrize(
    ("options", "expected"),
    [((), ("characters", "documents")), (("--type", "spbpe", *STOCK), (None, "occurrences"))],
)
def test_the_manifest_records_the_choice(cli, tmp_path, options, expected):
    assert cli(*TRAIN, *options, "--out", tmp_path).exit_code == 0
    assert recorded(tmp_path) == expected


def test_an_entry_without_the_record_was_trained_on_bytes_and_occurrences(tmp_path):
    job = Job(BENGALI, "ben_beng", [300], merges="bytes", counting="occurrences")
    (entry,) = train(job, tmp_path).tokenizers
    settings = {k: v for k, v in entry.settings.items() if k not in ("merges", "counting")}
    unrecorded = replace(entry, settings=settings)
    assert difference(unrecorded, entry) is None
    other = replace(entry, settings=settings | {"merges": "characters"})
    assert difference(unrecorded, other) == "other settings (merges)"


def test_a_recipe_sets_them_at_any_level(tmp_path):
    grids = {"bpe": {"merges": "Bytes"}, "unigram": {}}
    recipe = write_recipe(tmp_path, languages="eng_latn", counting="occurrences", tokenizers=grids)
    found = [(job.merges, job.counting) for job in load_recipe(recipe).jobs]
    assert found == [("bytes", "occurrences"), ("characters", "occurrences")]
    with pytest.raises(montok.InputError, match="Choose one of characters, bytes"):
        load_recipe(recipe, ["merges=words"])


@pytest.mark.parametrize("name", ["montok", "sozkz", "bengali"])
def test_the_recipes_of_papers_train_as_the_papers_did(name):
    jobs = load_recipe(ROOT / f"examples/{name}.yaml").jobs
    assert {(job.merges, job.counting) for job in jobs} == {("bytes", "occurrences")}


def test_what_was_left_out_is_stored_and_printed(tmp_path, capsys):
    made = train(Job(BENGALI, "ben_beng", [300]), tmp_path)
    (entry,) = made.tokenizers
    text = replace(entry.corpus, bytes=2000, left_out=(LeftOut("copies", 3, 500),))
    text = replace(text, converted=(LeftOut("A to B", 1, 20),))
    manifest = made.adding([replace(entry, corpus=text)])
    print_left_out(parse_manifest(format_manifest(manifest), "m.json").tokenizers * 2)
    assert capsys.readouterr().out.splitlines() == [
        "Converted 1 of 30 documents (1.0% of the text): A to B.",
        "Left out 3 of 30 documents (25.0% of the text): copies.",
    ]


def test_the_manifest_counts_the_learned_tokens_that_are_parts_of_characters(cli, tmp_path):
    cli(*TRAIN, *STOCK, "--out", tmp_path)
    (entry,) = open_store(tmp_path).manifest("ben_beng").tokenizers
    tokenizer = montok.load(entry.name, repo=tmp_path)
    partial = [id for id in range(258, 350) if "\ufffd" in tokenizer.decode([id])]
    assert entry.findings["partial_characters"] == len(partial) > 0
