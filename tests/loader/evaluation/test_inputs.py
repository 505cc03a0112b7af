"""Parallel text: suites, FLORES-style folders and premiums."""

import json
import os
import shutil
import threading

import pytest

import montok
from montok.corpus import Corpus
from montok.evaluation.api import build_report
from montok.opening.lookup import open_tokenizer
from montok_publisher import Job, train
from support import BENGALI, SAMPLE, lines_of, needs_pipes, write_lines
from support.tokenizer_zoo import ids_of, zoo

PARALLEL = SAMPLE / "eval"


def count(tokenizer, lang):
    return sum(map(len, ids_of(tokenizer, lines_of(PARALLEL / f"{lang}.txt"))))


def test_each_language_of_a_folder_has_a_premium_over_english():
    results = montok.evaluate(zoo("gpt2"), PARALLEL)
    counts = {path.stem: count(zoo("gpt2"), path.stem) for path in PARALLEL.iterdir()}
    premiums = {lang: tokens / counts["eng_latn"] for lang, tokens in counts.items()}
    assert {result.lang: result.premium.ratio for result in results} == premiums
    ranked = sorted(counts.values())
    gini = sum((2 * i - 3) * tokens for i, tokens in enumerate(ranked)) / (4 * sum(ranked))
    assert [result.premium_gini for result in results] == pytest.approx([gini] * 4)
    assert all(r.premium.interval[0] <= r.premium.ratio <= r.premium.interval[1] for r in results)


@pytest.mark.parametrize("by_option", [False, True])
def test_a_suite_scores_each_tokenizer_on_its_own_language(cli, built_suite, by_option):
    result = cli("eval", *["--repo"] * by_option, built_suite, "--corpus", PARALLEL, "--json")
    rows = {row["tokenizer"]: row for row in json.loads(result.stdout)}
    names = montok.available(repo=built_suite)
    counts = {(n.lang, n.vocab): count(montok.load(n, repo=built_suite), n.lang) for n in names}
    assert len(json.loads(result.stdout)) == len(names) == 4
    for name in names:
        tokens, row = counts[name.lang, name.vocab], rows[str(name)]
        assert (row["lang"], row["tokens"]) == (name.lang, tokens)
        assert row["premium"]["ratio"] == tokens / counts["eng_latn", name.vocab]


def test_dev_and_devtest_are_joined_under_their_published_names(tmp_path):
    for part in ("dev", "devtest"):
        (tmp_path / part).mkdir()
        for name in ("eng_Latn", "ben_Beng", "kaz_Cyrl"):
            shutil.copy(PARALLEL / f"{name.lower()}.txt", tmp_path / part / f"{name}.{part}")
    write_lines(tmp_path / "README", ["Not a language."])
    results = montok.evaluate(zoo("gpt2"), tmp_path, langs=["ben_Beng", "eng_latn"])
    expected = {lang: 2 * count(zoo("gpt2"), lang) for lang in ("ben_beng", "eng_latn")}
    assert {result.lang: result.tokens for result in results} == expected


def test_languages_and_the_reference_can_be_given_by_name(tmp_path):
    for lang in ("eng_latn", "npi_deva", "kaz_cyrl"):
        shutil.copy(PARALLEL / "eng_latn.txt", tmp_path / f"{lang}.txt")
    results = montok.evaluate(zoo("gpt2"), tmp_path, langs=["nepali", "Kazakh"], reference="Nepali")
    assert [(r.lang, r.premium.against) for r in results] == [
        ("kaz_cyrl", "npi_deva"),
        ("npi_deva", "npi_deva"),
    ]


def test_a_folder_of_other_files_is_one_corpus(tmp_path):
    for name in ("raw_text.txt", "new_data.txt"):
        write_lines(tmp_path / name, ["Two words"])
    assert montok.evaluate(zoo("gpt2"), tmp_path).words == 4


def test_separate_files_are_parallel_only_when_a_reference_is_named():
    files = [PARALLEL / "afr_latn.txt", PARALLEL / "eng_latn.txt"]
    assert {result.premium for result in montok.evaluate(zoo("gpt2"), files)} == {None}
    _, english = montok.evaluate(zoo("gpt2"), files, reference="afr_latn")
    assert english.premium.ratio == count(zoo("gpt2"), "eng_latn") / count(zoo("gpt2"), "afr_latn")


def test_text_of_another_length_gets_no_premium(tmp_path, caplog):
    folder = shutil.copytree(PARALLEL, tmp_path / "parallel")
    write_lines(folder / "afr_latn.txt", ["Net een reël."])
    results = montok.evaluate(zoo("gpt2"), folder)
    assert [result.lang for result in results if result.premium is None] == ["afr_latn"]
    assert "afr_latn" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--reference", "fra_latn"], "matches 0 of the corpora"),
        (["--lang", "fra_latn"], "no file named fra_latn"),
        (["--lang", "kaz_cyrl,afr_latn"], "no tokenizer for the language"),
    ],
)
def test_a_language_that_is_not_there_is_bad_input(cli, built_suite, options, message):
    result = cli("eval", built_suite, "--corpus", PARALLEL, *options)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_corpora_of_one_name_are_scored_apart(tmp_path):
    path = write_lines(tmp_path / "p.jsonl", [json.dumps({"en": "one", "af": "een twee"})])
    corpora = [Corpus(path, text_field=field) for field in ("en", "af", "en")]
    assert [(r.corpus, r.words) for r in montok.evaluate(zoo("gpt2"), corpora)] == [
        (f"{path} (text_field=en)", 1),
        (f"{path} (text_field=af)", 2),
    ]
    a, b, c = (write_lines(tmp_path / f"{n}.txt", ["word " * n]) for n in (1, 2, 3))
    results = montok.evaluate(zoo("gpt2"), [Corpus([a, b]), Corpus([a, c])])
    assert sorted({r.corpus: r.words for r in results}.values()) == [3, 4]


def test_a_language_selects_among_separate_files():
    files = [PARALLEL / "afr_latn.txt", PARALLEL / "eng_latn.txt"]
    assert [r.lang for r in montok.evaluate(zoo("gpt2"), files, langs="eng_latn")] == ["eng_latn"]
    with pytest.raises(montok.InputError, match="no file named fra_latn"):
        montok.evaluate(zoo("gpt2"), files, langs="fra_latn")
    with pytest.raises(montok.InputError, match="not named by language"):
        montok.evaluate(zoo("gpt2"), documents=["A river"], langs="eng_latn")


def test_a_suites_groups_leave_open_what_differs_between_languages(suite):
    def groups():
        return {result.family for result in montok.evaluate(suite, PARALLEL)}

    assert groups() == {"bpe_*_300_*_unscaled", "bpe_*_350_*_unscaled"}
    train(Job(Corpus(BENGALI), "ben_beng", [300], size="1kb"), suite)
    assert groups() == {
        f"bpe_*_{vocab}_{size}_unscaled" for vocab in (300, 350) for size in ("1kb", "3kb")
    }


def test_a_tokenizer_that_is_given_twice_gets_two_labels():
    opened = open_tokenizer(zoo("gpt2"))
    report = build_report([opened, opened], documents=["A river"], details=True)
    labels = ["tokenizer", "tokenizer (2)"]
    assert [result.tokenizer for result in report.results] == labels
    assert [detail.diagnosis.tokenizer for detail in report.details] == labels


@needs_pipes
def test_a_pipe_that_would_be_read_twice_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(pipe := tmp_path / "afr_latn.txt")
    lines = lines_of(PARALLEL / "afr_latn.txt")
    threading.Thread(target=write_lines, args=(pipe, lines), daemon=True).start()
    corpora = [PARALLEL / "eng_latn.txt", pipe]
    with pytest.raises(montok.InputError, match="can be read only once"):
        montok.evaluate(zoo("gpt2"), corpora, reference="eng_latn", max_documents=3)


def test_documents_in_memory_are_read_up_to_max_bytes():
    assert montok.diagnose(zoo("gpt2"), documents=["one two"] * 9, max_bytes=20).words == 4
    with pytest.raises(montok.InputError, match="longer than the 3 bytes to read"):
        montok.diagnose(zoo("gpt2"), documents=["one two"], max_bytes=3)
