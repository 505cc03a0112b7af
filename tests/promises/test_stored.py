"""What earlier releases wrote. Never write these again: add a folder for a new format."""

import shutil
from dataclasses import replace

import pytest
import transformers

import montok
from montok.suites.stores import open_store
from montok_publisher import Corpus, Job, build_suite, load_recipe, train, validate_suite
from support import ROOT, SAMPLE, lines_of, model_of, stock_bpe

STORED = ROOT / "tests/stored"
AFRIKAANS, KAZAKH = (SAMPLE / "train" / f"{lang}.txt" for lang in ("afr_latn", "kaz_cyrl"))


def contents(folder, pattern):
    paths = filter(lambda path: path.is_file(), folder.glob(pattern))
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def test_a_stored_suite_loads_validates_and_grows(tmp_path):
    stored = STORED / "format-1"
    loaded = montok.load("bpe", "afr_latn", 280, repo=stored)
    assert model_of(loaded) == model_of(stock_bpe(lines_of(AFRIKAANS), 280))
    assert validate_suite(stored).faults == []

    suite = shutil.copytree(stored, tmp_path / "suite")
    train(Job(Corpus(AFRIKAANS), "afr_latn", [280, 290]), suite)
    old, new = (open_store(folder).manifest("afr_latn") for folder in (stored, suite))
    assert [entry.name.vocab for entry in new.tokenizers] == [280, 290]
    assert (new.tokenizers[0].files, new.tokenizers[0].scores) == (
        old.tokenizers[0].files,
        old.tokenizers[0].scores,
    )
    assert [skip.name.vocab for skip in new.skipped] == [9000]


def test_building_a_stored_recipe_into_its_suite_retrains_nothing(tmp_path):
    stored = STORED / "recipe-1"
    assert validate_suite(stored / "suite").faults == []
    suite = shutil.copytree(stored / "suite", tmp_path / "suite")
    (outcome,) = build_suite(load_recipe(stored / "recipe.yaml").jobs, suite)
    assert (len(outcome.manifest.tokenizers), outcome.trained, outcome.failed) == (6, set(), False)
    assert contents(suite, "manifests/*") == contents(stored / "suite", "manifests/*")


def test_a_stored_unigram_keeps_its_bytes_beside_a_new_size(tmp_path):
    stored = STORED / "recipe-1"
    (job,) = (job for job in load_recipe(stored / "recipe.yaml").jobs if job.type == "unigram")
    suite = shutil.copytree(stored / "suite", tmp_path / "suite")
    train(replace(job, vocab=[*job.vocab, job.vocab[0] - 1]), suite)
    before, after = (contents(each, "unigram_*/*") for each in (stored / "suite", suite))
    assert before.items() < after.items()


def test_a_trainer_gives_the_stored_files_of_its_version(tmp_path):
    """If this fails, raise the type's `trainer_version` and store its files in a new folder."""
    recipe = load_recipe(STORED / "recipe-1/recipe.yaml", ["merges=bytes", "counting=occurrences"])
    (outcome,) = build_suite(recipe.jobs, tmp_path)
    versions = {
        e.name.type: e.settings.get("trainer_version", 1) for e in outcome.manifest.tokenizers
    }
    assert versions == {"bpe": 1, "superbpe": 1, "spbpe": 1, "unigram": 2, "spunigram": 2}
    files = contents(STORED / "recipe-1/suite", "*_tokenizers/**/*")
    files |= contents(STORED / "trainers-2", "*_tokenizers/**/*")
    assert len(files) == 8
    assert contents(tmp_path, "*_tokenizers/**/*") == files


def test_the_default_merges_and_counting_give_the_stored_files(tmp_path):
    stored = STORED / "defaults-1"
    build_suite(load_recipe(stored / "recipe.yaml").jobs, tmp_path)
    files = contents(stored, "*_tokenizers/**/*")
    assert len(files) == 3
    assert contents(tmp_path, "*_tokenizers/**/*") == files


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json"])
def test_a_stored_extension_is_made_again_byte_for_byte(name):
    stored = STORED / "extension-1"
    extended = montok.extend(stored / "base", KAZAKH, add=20)
    assert extended.tokenizer_files[name] == (STORED / "extension-2" / name).read_bytes()


def test_a_stored_extension_resizes_a_model_of_its_base(tmp_path):
    torch = pytest.importorskip("torch")
    stored, model = STORED / "extension-1", tmp_path / "model"
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 1, "bos_token_id": 0, "eos_token_id": 0}
    before = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=300, **sizes))
    before.save_pretrained(shutil.copytree(stored / "base", model))
    montok.resize_checkpoint(model, stored / "extended", tmp_path / "out")

    after = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "out")
    old, new = (each.get_input_embeddings().weight for each in (before, after))
    assert len(new) == 320
    assert torch.equal(new[:300], old)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")
    assert max(tokenizer(lines_of(KAZAKH)[0]).input_ids) >= 300
