import json

import pytest

import montok
from montok.suites.stores import open_store
from montok_publisher import Corpus, Job, build_suite, load_recipe, retire, train, validate_suite
from montok_publisher.upload.tags import gaps_in
from support import ENGLISH, SAMPLE, lines_of, model_of, snapshot, stock_bpe, write_recipe

SMALL, LARGE = (f"bpe_eng_latn_{vocab}_1kb_unscaled" for vocab in (300, 350))


def offered(suite):
    return [str(name) for name in montok.available(lang="eng_latn", repo=suite)]


def test_a_retired_name_loads_with_a_warning_and_is_offered_nowhere(cli, suite, caplog):
    before = montok.load(LARGE, repo=suite).to_str()
    result = cli("retire", LARGE, "--repo", suite, "--reason", "It saw <markup>.", "--use", SMALL)
    assert result.exit_code == 0
    for arguments in ([LARGE], [f"{LARGE}.json"], ["bpe", "eng_latn", 350]):
        assert montok.load(*arguments, repo=suite).to_str() == before
    montok.fetch(LARGE, suite.parent / "fetched", repo=suite)
    assert caplog.messages == [f"{LARGE} was retired: It saw <markup>. Use {SMALL} instead."] * 4

    assert offered(suite) == [SMALL]
    assert LARGE not in cli("list", "--repo", suite).output + (suite / "index.jsonl").read_text()
    card, _, retired = (suite / "README.md").read_text(encoding="utf-8").partition("## Retired")
    assert "| English (eng_latn) | bpe | 1kb unscaled | 300 |" in card
    assert f"| {LARGE} | It saw \\<markup\\>. | {SMALL} | kept |" in retired
    with pytest.raises(montok.NotFoundError):
        montok.load("bpe", "eng_latn", 320, derive=True, repo=suite)
    assert validate_suite(suite).faults == []


def test_a_retired_size_answers_no_target(tmp_path):
    job = Job(ENGLISH, "eng_latn", [], target_tokens=[200], eval=SAMPLE / "eval/eng_latn.txt")
    (target,) = train(job, tmp_path).targets
    retire(target.name, repo=tmp_path, reason="Wrong text")
    with pytest.raises(montok.NotFoundError, match="which was retired: Wrong text"):
        montok.load("bpe", "eng_latn", target_tokens=200, repo=tmp_path)
    assert "target_tokens" not in (tmp_path / "README.md").read_text(encoding="utf-8")


def test_a_corpus_size_that_is_retired_makes_no_request_ambiguous(suite):
    twice = suite.parent / "twice.txt"
    twice.write_bytes(ENGLISH.read_bytes() * 2)
    (new,) = train(
        Job(twice, "eng_latn", [300], merges="bytes", counting="occurrences"), suite
    ).tokenizers
    retire([SMALL, LARGE], repo=suite, reason="Half of the text", use=new.name)
    loaded = montok.load("bpe", "eng_latn", 300, repo=suite)
    assert model_of(loaded) == model_of(stock_bpe(lines_of(ENGLISH) * 2, 300))


@pytest.mark.parametrize("delete", [False, True])
def test_a_build_leaves_a_retired_name_as_it_is(tmp_path, delete):
    recipe = write_recipe(tmp_path, languages="eng_latn", tokenizers={"bpe": {"vocab": [300, 350]}})
    jobs, suite = load_recipe(recipe).jobs, tmp_path / "suite"
    build_suite(jobs, suite)
    retire(LARGE, repo=suite, reason="Too large", delete=delete)
    before = snapshot(suite)
    assert (f"bpe_unscaled_tokenizers/{LARGE}.json" in before) != delete
    assert build_suite(jobs, suite)[0].trained == set()
    assert snapshot(suite) == before
    assert list(gaps_in(open_store(suite).manifests(), jobs)) == []


def test_a_deleted_name_says_why_and_takes_other_ids_only_when_told(suite):
    retire(LARGE, repo=suite, reason="Bad", use=SMALL, delete=True)
    retire(LARGE, repo=suite, reason="Worse", use=SMALL)
    with pytest.raises(montok.NotFoundError, match=f"retired and deleted: Worse. Use {SMALL}"):
        montok.load(LARGE, repo=suite)
    assert validate_suite(suite).faults == []
    other = Job(Corpus(SAMPLE / "train/afr_latn.txt"), "eng_latn", [350], size="1kb")
    with pytest.raises(montok.InputError, match="which were retired"):
        train(other, suite)
    train(other, suite, overwrite=True)
    assert offered(suite) == [SMALL, LARGE]


def test_a_deleted_size_is_not_cut_from_a_larger_one(suite):
    retire(SMALL, repo=suite, reason="Bad", delete=True)
    with pytest.raises(montok.NotFoundError, match="retired and deleted: Bad"):
        montok.load(SMALL, derive=True, repo=suite)


def test_training_afresh_undoes_a_retirement(suite):
    before = snapshot(suite)
    retire(LARGE, repo=suite, reason="By mistake")
    job = Job(Corpus(ENGLISH), "eng_latn", [350], eval=Corpus(SAMPLE / "eval/eng_latn.txt"))
    train(job, suite)
    assert offered(suite) == [SMALL]
    train(job, suite, overwrite=True)
    assert snapshot(suite) == before


def test_a_retirement_is_one_more_key_and_changes_no_entry(suite):
    """That is what earlier releases can read, and write back."""
    path = suite / "manifests/eng_latn.json"
    before = json.loads(path.read_bytes())
    retire(LARGE, repo=suite, reason="Bad")
    after = json.loads(path.read_bytes())
    assert (len(after.pop("retired")), after) == (1, before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([SMALL, LARGE.replace("350", "351"), "--reason", "x"], "nothing was retired"),
        ([SMALL, "--reason", " "], "Give a --reason"),
        ([SMALL, "--reason", "x", "--use", SMALL], "cannot be the successor"),
        ([SMALL, "--reason", "x", "--use", LARGE.replace("350", "351")], "cannot be the successor"),
    ],
)
def test_a_refused_retirement_changes_nothing(cli, suite, arguments, message):
    before = snapshot(suite)
    result = cli("retire", "--repo", suite, *arguments)
    assert (result.exit_code, message in result.stderr, snapshot(suite)) == (2, True, before)


def test_what_a_recipe_dropped_is_named_and_never_cut_from(cli, tmp_path):
    suite, recipe = tmp_path / "suite", write_recipe(tmp_path, languages="afr_latn,eng_latn")
    assert (
        "no longer"
        not in cli("build", recipe, "tokenizers.bpe.vocab=300,350", "--out", suite).stderr
    )
    changes = "tokenizers.bpe.vocab=300", "pretokenizer=gpt2", "--overwrite"
    notes = cli("build", recipe, "languages=eng_latn", *changes, "--out", suite).stderr
    assert (f"keeps {LARGE}, which the recipe" in notes, "afr_latn" in notes) == (True, False)
    with pytest.raises(montok.InputError, match=r"other settings \(pretokenizer"):
        montok.load("bpe", "eng_latn", 320, derive=True, repo=suite)

    retire(LARGE, repo=suite, reason="The old split")
    assert montok.load("bpe", "eng_latn", 280, derive=True, repo=suite).get_vocab_size() == 280
    recipe = write_recipe(tmp_path, languages="eng_latn")
    notes = cli("build", recipe, *changes, "--out", suite).stderr
    assert ("keeps bpe_afr_latn_300" in notes, LARGE in notes) == (True, False)


@pytest.mark.parametrize("key", ["languages", "Languages", " languages "])
def test_a_language_that_an_override_leaves_out_is_not_called_dropped(cli, tmp_path, key):
    suite, recipe = tmp_path / "suite", write_recipe(tmp_path, languages="afr_latn,eng_latn")
    cli("build", recipe, "--out", suite)
    result = cli("build", recipe, f"{key}=eng_latn", "--out", suite)
    assert (result.exit_code, "afr_latn" in result.output) == (0, False)


@pytest.mark.parametrize("has_successor", [False, True])
def test_a_successor_that_is_retired_in_turn_is_no_longer_advised(suite, has_successor):
    retire(LARGE, repo=suite, reason="Bad", use=SMALL, delete=True)
    use = montok.available(lang="ben_beng", repo=suite)[0] if has_successor else None
    retire(SMALL, repo=suite, reason="Worse", use=use)
    with pytest.raises(montok.NotFoundError, match=f"Bad. Use {use} " if use else r"Bad\. (?!Use)"):
        montok.load(LARGE, repo=suite)
