import os
import re
import shutil
import subprocess
import sys
import threading
import time
from functools import partial
from itertools import groupby

import pytest
import sentencepiece

import montok
from montok.corpus import Corpus
from montok.suites.stores import open_store
from montok_publisher.build import train
from montok_publisher.job import Job
from montok_publisher.trainers import superbpe
from montok_publisher.validation.suite import validate_suite
from support import (
    BENGALI,
    ENGLISH,
    SAMPLE,
    lines_of,
    snapshot,
    stock_bpe,
    tokens_in,
    write_lines,
    write_recipe,
)
from support.builds import built

EVERY_TYPE = {
    "bpe": {"vocab": [300, 350, 9000], "target_tokens": [10, 200]},
    "unigram": {"vocab": [300, 330]},
    "superbpe": {"vocab": [300, 350], "transitions": [0.8, 0.9], "target_tokens": [200]},
    "spbpe": {"vocab": [350]},
    "spunigram": {"vocab": [340]},
}


def write_times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def first_build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    built(write_recipe(folder, tokenizers=EVERY_TYPE), folder / "suite")
    return folder


@pytest.fixture
def recipe(first_build):
    return first_build / "recipe.yaml"


@pytest.fixture
def suite(first_build, tmp_path):
    return shutil.copytree(first_build / "suite", tmp_path / "suite")


def test_one_recipe_gives_every_type_in_the_layout_of_montok(suite):
    expected = [
        "bpe_unscaled_tokenizers/bpe_eng_latn_350_1kb_unscaled.json",
        "unigram_unscaled_tokenizers/unigram_eng_latn_330_1kb_unscaled.json",
        "superbpe_tokenizers/superbpe_eng_latn_350_1kb_unscaled_0_8/tokenizer.json",
        "spbpe_unscaled_tokenizers/spbpe_eng_latn_350_1kb_unscaled.model",
        "spunigram_unscaled_tokenizers/spunigram_eng_latn_340_1kb_unscaled.json",
    ]
    assert [path for path in expected if not (suite / path).is_file()] == []
    assert validate_suite(suite).faults == []
    text = "Ŋa 汉字 ภาษาไทย  and 12345 more"
    for name in montok.available(repo=suite):
        tokenizer = montok.load(name, repo=suite)
        assert tokenizer.get_vocab_size() == name.vocab
        assert tokenizer.decode(tokenizer.encode(text).ids) == text
    model = sentencepiece.SentencePieceProcessor(str(suite / expected[3]))
    assert model.encode(text) == montok.load("spbpe", "eng_latn", 350, repo=suite).encode(text).ids
    skipped = {str(s.name): s.reason for s in open_store(suite).manifest("eng_latn").skipped}
    assert "has text for only" in skipped.pop("bpe_eng_latn_9000_1kb_unscaled")
    assert "first 258 entries" in skipped.pop("superbpe_eng_latn_300_1kb_unscaled_0_8")
    assert skipped == {}


@pytest.mark.parametrize("type", EVERY_TYPE)
def test_train_makes_the_same_file_as_a_recipe_does(cli, suite, tmp_path, type):
    vocab, text = (
        EVERY_TYPE[type]["vocab"][-1 if type != "bpe" else 0],
        SAMPLE / "eval/eng_latn.txt",
    )
    options = ["--type", type, "--vocab", vocab, "--eval", text, "--out", tmp_path / "own"]
    assert cli("train", ENGLISH, "--lang", "eng_latn", *options).exit_code == 0
    (entry,) = open_store(tmp_path / "own").manifest("eng_latn").tokenizers
    assert entry in open_store(suite).manifest("eng_latn").tokenizers


def test_a_second_run_trains_nothing_and_writes_nothing(cli, recipe, suite):
    before = write_times(suite)
    result = cli("build", recipe, "--out", suite)
    assert (result.exit_code, write_times(suite)) == (0, before)
    assert result.stdout.count(": 0 trained") == 2
    stages = {line.split(": ")[1] for line in result.stderr.splitlines() if line.endswith("...")}
    assert stages == {"Reading ...", "Validating ..."}


def test_the_thread_count_changes_no_byte(recipe, suite, tmp_path):
    built(recipe, tmp_path / "other", threads=5)
    assert snapshot(tmp_path / "other") == snapshot(suite)


@pytest.mark.parametrize(
    ("override", "retrained"),
    [
        ("tokenizers.unigram.vocab=300,310,330", "unigram_afr_latn_310 unigram_eng_latn_310"),
        ("tokenizers.spbpe.coverage=0.99", "spbpe_afr_latn_350 spbpe_eng_latn_350"),
        (
            "per_language.afr_latn.tokenizers.unigram.normalize=none",
            "unigram_afr_latn_300 unigram_afr_latn_330",
        ),
        ("card.license=mit", ""),
        (f"also_eval={BENGALI}", ""),
        ("floors.max_fertility=50", ""),
    ],
)
def test_a_changed_setting_rebuilds_only_what_it_touches(
    recipe, suite, tmp_path, override, retrained
):
    trained = built(recipe, suite, override, overwrite=True)
    assert {"_".join(name.split("_")[:4]) for name in trained} == set(retrained.split())
    built(recipe, tmp_path / "fresh", override)
    assert snapshot(suite) == snapshot(tmp_path / "fresh")


def test_changed_text_is_found_by_its_digest_and_not_by_its_file(tmp_path):
    for lang in ("afr_latn", "eng_latn"):
        shutil.copy(SAMPLE / f"train/{lang}.txt", tmp_path)
    recipe, suite = write_recipe(tmp_path, corpus="{lang}.txt"), tmp_path / "suite"
    built(recipe, suite)
    (tmp_path / "afr_latn.txt").write_bytes(
        "\r\n\r\n".join(lines_of(tmp_path / "afr_latn.txt")).encode()
    )
    (tmp_path / "eng_latn.txt").write_bytes(ENGLISH.read_bytes().replace(b"the", b"thy"))
    trained = built(recipe, suite, overwrite=True)
    assert trained == {f"bpe_eng_latn_{size}_1kb_unscaled" for size in (300, 350)}


def test_a_damaged_or_missing_file_is_made_again(recipe, suite):
    before = snapshot(suite)
    (suite / "spbpe_unscaled_tokenizers/spbpe_eng_latn_350_1kb_unscaled.model").write_bytes(b"x")
    (suite / "bpe_unscaled_tokenizers/bpe_eng_latn_300_1kb_unscaled.json").unlink()
    assert len(built(recipe, suite)) == 2
    assert snapshot(suite) == before


def before_each_change(patch, action):
    """Call `action` before every change to a file or a folder."""

    def watched(function, *arguments, **options):
        action()
        return function(*arguments, **options)

    for name in ("replace", "unlink", "rmdir", "mkdir", "fsync"):
        patch.setattr(os, name, partial(watched, getattr(os, name)))


def outside_hidden_folders(state):
    return {path: content for path, content in state.items() if not re.match(r"\..*/", path)}


@pytest.fixture
def small_recipe(tmp_path):
    grids = {"superbpe": {"vocab": [300, 350], "target_tokens": [250], "max_vocab": 360}}
    return write_recipe(tmp_path, languages="eng_latn", tokenizers=grids)


@pytest.mark.parametrize("overrides", [(), ("pretokenizer=gpt2",)], ids=["first", "changed"])
def test_from_what_a_kill_at_any_write_leaves_a_rerun_gives_the_bytes_of_an_unbroken_run(
    small_recipe, tmp_path, monkeypatch, overrides
):
    """A kill leaves the folder as it is at that moment, so one run shows what each would leave."""
    out, states = tmp_path / "out", []
    build = partial(built, small_recipe, overwrite=bool(overrides))
    if overrides:
        built(small_recipe, out)
    with monkeypatch.context() as patch:
        before_each_change(patch, lambda: states.append(snapshot(out)))
        build(out, *overrides)
    unbroken = snapshot(out)
    # A rerun removes a hidden folder whole. Of states that differ only there, one will do.
    distinct = [list(alike)[-1] for _, alike in groupby(states, outside_hidden_folders)]
    assert len(distinct) > 15
    for moment, state in enumerate(distinct):
        shutil.rmtree(out)
        out.mkdir()
        for path, content in sorted(state.items()):
            if content is None:
                (out / path).mkdir()
            else:
                (out / path).write_bytes(content)
        build(out, *overrides)
        assert snapshot(out) == unbroken, moment


def test_a_killed_build_leaves_no_lock_that_stops_a_rerun(small_recipe, tmp_path):
    built(small_recipe, tmp_path / "unbroken")
    program = "import os; os.replace = lambda *_: os._exit(9); import montok_publisher.__main__"
    command = sys.executable, "-c", program, "build", small_recipe, "--out", tmp_path / "out"
    assert subprocess.run(command).returncode == 9
    built(small_recipe, tmp_path / "out")
    assert snapshot(tmp_path / "out") == snapshot(tmp_path / "unbroken")


def test_one_language_fails_and_the_others_finish(cli, tmp_path):
    (tmp_path / "my texts").mkdir()
    shutil.copy(ENGLISH, tmp_path / "my texts")
    recipe, suite = write_recipe(tmp_path, corpus="my texts/{lang}.txt"), tmp_path / "suite"
    result = cli("build", recipe, "--out", suite)
    assert result.exit_code == 1
    assert f"Error in afr_latn: {tmp_path / 'my texts/afr_latn.txt'} is not a file" in result.stderr
    assert [name.lang for name in montok.available(repo=suite)] == ["eng_latn"] * 2
    assert open_store(suite).manifest("afr_latn").failure.startswith("afr_latn.txt is not a file")
    assert validate_suite(suite).faults == []

    shutil.copy(SAMPLE / "train/afr_latn.txt", tmp_path / "my texts")
    assert cli("build", recipe, "--out", suite).exit_code == 0
    built(recipe, tmp_path / "fresh")
    assert snapshot(suite) == snapshot(tmp_path / "fresh")


def test_a_language_with_text_for_no_size_has_failed(cli, tmp_path):
    result = cli(
        "build", write_recipe(tmp_path), "tokenizers.bpe.vocab=9000", "--out", tmp_path / "s"
    )
    assert result.exit_code == 1
    assert result.stderr.count("Nothing was made") == 2


def test_every_reason_for_making_nothing_is_given(tmp_path):
    job = Job(Corpus(ENGLISH), "eng_latn", [260, 8000, 9000], type="superbpe")
    with pytest.raises(montok.MontokError, match=r"260, its transition.*8000, 9000, before"):
        train(job, tmp_path)


def test_a_corpus_that_grew_leaves_the_earlier_set_with_a_note(tmp_path, caplog):
    recipe = write_recipe(tmp_path, languages="eng_latn", corpus="text.txt")
    for repeats in (1, 2, 2):
        write_lines(tmp_path / "text.txt", lines_of(ENGLISH) * repeats)
        built(recipe, tmp_path / "suite")
    assert sum("keeps bpe_eng_latn_300_1kb" in note for note in caplog.messages) == 2
    assert len(montok.available(repo=tmp_path / "suite")) == 4


def test_a_reference_may_be_an_optimal_size_that_is_yet_to_be_found(cli, tmp_path):
    targets = {"eng_latn": 200, "afr_latn": "bpe_eng_latn_301_1kb_unscaled"}
    own = {lang: {"tokenizers": {"bpe": {"target_tokens": [t]}}} for lang, t in targets.items()}
    assert cli("build", write_recipe(tmp_path, per_language=own), "--dry-run").exit_code == 0


def test_a_reference_that_nothing_makes_is_refused_before_any_work(cli, suite, tmp_path):
    recipe = write_recipe(tmp_path, languages="afr_latn")
    target = "tokenizers.bpe.target_tokens=bpe_eng_latn_350_1kb_unscaled"
    result = cli("build", recipe, target, "--out", tmp_path / "new")
    assert (result.exit_code, (tmp_path / "new").exists()) == (2, False)
    assert "the recipe does not make it" in result.stderr
    assert cli("build", recipe, target, "--dry-run").stderr == result.stderr.replace(
        str(tmp_path / "new"), "a suite that --out names"
    )
    assert cli("build", recipe, target, "--out", suite, "--dry-run").exit_code == 0
    assert cli("build", recipe, target, "--out", suite).exit_code == 0


def test_a_tokenizer_below_a_threshold_stays_out_and_fails_every_run(cli, tmp_path):
    dev = lines_of(SAMPLE / "eval/eng_latn.txt")
    threshold = tokens_in(stock_bpe(lines_of(ENGLISH), 350), dev)
    recipe = write_recipe(tmp_path, languages="eng_latn", floors={"max_tokens": threshold})
    for _ in range(2):
        result = cli("build", recipe, "--out", tmp_path / "suite")
        assert result.exit_code == 1
        assert re.search(
            f"300_1kb_unscaled: it misses a quality threshold: .* above {threshold}", result.stdout
        )
    assert [name.vocab for name in montok.available(repo=tmp_path / "suite")] == [350]
    assert cli("build", recipe, "floors=null", "--out", tmp_path / "suite").exit_code == 0
    for threshold in ("min_bytes_per_token=9", "max_fertility=1"):
        assert (
            cli(
                "build",
                recipe,
                f"floors.{threshold}",
                "floors.max_tokens=",
                "--out",
                tmp_path / threshold,
            ).exit_code
            == 1
        )
        assert montok.available(repo=tmp_path / threshold) == []


@pytest.mark.parametrize(("memory", "most"), [(10**6, 1), (10**11, 3)])
def test_second_stages_run_side_by_side_only_as_far_as_memory_allows(
    tmp_path, monkeypatch, memory, most
):
    running, peak, together = [], [], threading.Barrier(most, timeout=60)

    def learn_merges(*arguments, learn=superbpe.learn_merges, **options):
        running.append(None)
        together.wait()
        time.sleep(0.05)  # Room for one too many to start.
        peak.append(len(running))
        running.pop()
        return learn(*arguments, **options)

    monkeypatch.setattr(superbpe, "learn_merges", learn_merges)
    job = Job(Corpus(ENGLISH), "eng_latn", [330, 340, 350], type="superbpe")
    assert len(train(job, tmp_path, threads=3, memory=memory).tokenizers) == 3
    assert max(peak) == most
