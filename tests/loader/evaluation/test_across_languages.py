"""`eval` on parallel text: the summary, its comparisons, its limits, and the page's overview."""

import csv
import io
import re
import shutil
from statistics import fmean

import pytest
from click.testing import CliRunner
from tokenizers import Tokenizer, models, pre_tokenizers

import montok
from montok_publisher import Job, Pipeline, train
from montok_publisher.cli import main
from support import SAMPLE, lines_of, needs_any_file_name, write_lines
from support.languages import LANGS, counts_of, gini_of, parallel_folder
from support.tokenizer_zoo import saved, zoo

PARALLEL = SAMPLE / "eval"


@pytest.fixture
def many(tmp_path):
    """Six languages: more than are printed one by one."""
    folder = shutil.copytree(PARALLEL, tmp_path / "many")
    for lang, times in (("qaa_latn", 2), ("qab_latn", 9)):
        lines = lines_of(PARALLEL / "eng_latn.txt")
        write_lines(folder / f"{lang}.txt", [line * times for line in lines])
    return folder


def test_many_languages_are_summed_up_in_a_row_for_each_tokenizer(cli, many, tmp_path):
    (path,) = saved(tmp_path, "gpt2")
    counts = counts_of(zoo("gpt2"), many)
    worst = max(counts, key=counts.get)
    lines = cli("eval", path, "--corpus", many).stdout.splitlines()
    _, vocab, languages, mean, lang, tokens, gini, _, _, premium, _ = lines[2].split()
    assert (vocab, languages, lang) == (f"{zoo('gpt2').get_vocab_size():,}", "6", worst)
    assert (mean, tokens) == (f"{fmean(counts.values()):,.0f}", f"{counts[worst]:,}")
    assert gini == f"{gini_of(counts.values()):.3f}"
    assert premium == f"{counts[worst] / counts['eng_latn']:.2f}"
    assert (
        len(lines) < 8 < 20 < len(cli("eval", path, "--corpus", many, "--full").stdout.split("\n"))
    )


def test_the_ginis_interval_covers_that_of_a_far_larger_text(tmp_path):
    def evaluated(documents, seed):
        folder = parallel_folder(tmp_path / str(seed), dict.fromkeys(LANGS, documents), seed)
        return montok.evaluate(zoo("gpt2"), folder)[0]

    true = evaluated(4000, 0).premium_gini
    intervals = [evaluated(60, seed).premium_gini_interval for seed in range(1, 11)]
    assert sum(low <= true <= high for low, high in intervals) >= 8
    assert all(0 < high - low < 0.03 for low, high in intervals)


@pytest.mark.parametrize("unknown", ["?", None])
def test_what_a_tokenizer_loses_counts_as_its_bytes(tmp_path, unknown):
    tokenizer = Tokenizer(models.BPE({"a": 0, "?": 1}, [], unk_token=unknown, fuse_unk=True))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    write_lines(tmp_path / "eng_latn.txt", ["aaa", "a"])
    write_lines(tmp_path / "kaz_cyrl.txt", ["жжж a", "ж"])
    english, kazakh = montok.evaluate(tokenizer, tmp_path)
    assert kazakh.tokens < english.tokens == english.tokens_with_fallback == 4
    assert (kazakh.tokens_with_fallback, kazakh.premium.ratio) == (9, 9 / 4)
    assert kazakh.premium_gini == pytest.approx(gini_of([4, 9]))


def test_two_suites_are_not_pooled(built_suite, tmp_path):
    for lang in ("eng_latn", "ben_beng"):
        train(Job(SAMPLE / f"train/{lang}.txt", lang, [300], pipeline=Pipeline("gpt2")), tmp_path)
    alone = [r for suite in (built_suite, tmp_path) for r in montok.evaluate(suite, PARALLEL)]
    together = montok.evaluate([built_suite, tmp_path], PARALLEL)
    assert len({result.family for result in together}) == 3
    assert sorted((r.premium.ratio, r.premium_gini) for r in together) == sorted(
        (r.premium.ratio, r.premium_gini) for r in alone
    )


def test_a_named_tokenizer_is_told_from_its_namesake_in_a_suite(built_suite):
    name = next(str(name) for name in montok.available(repo=built_suite) if name.lang == "eng_latn")
    results = montok.evaluate([name, built_suite], PARALLEL / "eng_latn.txt", repo=built_suite)
    assert {name, f"{built_suite}:{name}"} <= {result.tokenizer for result in results}


def test_no_other_language_stands_in_for_the_reference_that_was_named(built_suite, many, caplog):
    assert all(result.premium for result in montok.evaluate(built_suite, many))
    assert not any(r.premium for r in montok.evaluate(built_suite, many, reference="qaa_latn"))
    assert "on the reference language" in caplog.text


def test_two_folders_each_have_their_own_premiums(many):
    results = montok.evaluate(zoo("gpt2"), [PARALLEL, many])
    expected = {str(f): gini_of(counts_of(zoo("gpt2"), f).values()) for f in (PARALLEL, many)}
    assert {r.parallel: r.premium_gini for r in results} == pytest.approx(expected)


def test_optimal_sizes_are_a_group_with_their_reference(tmp_path):
    text = parallel_folder(tmp_path / "text", dict.fromkeys(LANGS, 300), 0)
    dev, suite = parallel_folder(tmp_path / "dev", dict.fromkeys(LANGS, 99), 1), tmp_path / "suite"
    (reference,) = train(Job(text / "eng_latn.txt", LANGS[0], [350], eval=dev), suite).tokenizers
    for lang in LANGS[1:]:
        train(
            Job(text / f"{lang}.txt", lang, [350], eval=dev, target_tokens=[reference.name]), suite
        )
    optimal, fixed = (montok.evaluate(suite, dev, vocab=size) for size in ("optimal", 350))
    assert [r.lang for r in optimal] == [r.lang for r in fixed] == sorted(LANGS)
    assert optimal[0].premium_gini < 0.002 < 0.05 < fixed[0].premium_gini
    assert len(montok.evaluate(suite, dev, type="bpe")) == 6
    (only,) = montok.evaluate(suite, dev / "eng_latn.txt")
    assert only.tokenizer == str(reference.name)
    with pytest.raises(montok.InputError, match="no tokenizer of one matches"):
        montok.evaluate(suite, dev, type="unigram")


def test_a_suites_tokenizer_of_many_languages_is_scored_on_each(suite):
    (entry,) = train(Job(SAMPLE / "train", "mul_zyyy", [400]), suite).tokenizers
    results = montok.evaluate(suite, PARALLEL, vocab=400)
    expected = counts_of(montok.load(entry.name, repo=suite), PARALLEL)
    assert {result.lang: result.tokens for result in results} == expected


def test_a_limit_keeps_parallel_text_parallel_and_makes_no_other_text_so(tmp_path, caplog):
    folder = parallel_folder(tmp_path / "text", dict.fromkeys(LANGS, 200), 0)
    results = montok.evaluate(zoo("gpt2"), folder, size="6kb")
    assert len({r.documents for r in results}) == 1 and all(r.premium for r in results)
    assert 5700 < max(r.bytes + r.documents for r in results) <= 6000
    write_lines(folder / "afr_latn.txt", lines_of(folder / "afr_latn.txt")[50:])
    for most in (5, 120):
        results = montok.evaluate(zoo("gpt2"), folder, max_documents=most)
        assert [bool(r.premium) for r in results] == [False, True, True]
        assert {r.documents for r in results} == {most}
    assert "Cannot compute a token premium" in caplog.text


@pytest.mark.parametrize("limit", [{}, {"max_documents": 150}, {"size": "9kb"}])
def test_text_that_is_only_as_long_gets_no_premium(tmp_path, limit):
    folder = parallel_folder(tmp_path / "text", dict.fromkeys(LANGS, 300), 0)
    write_lines(folder / "afr_latn.txt", lines_of(folder / "afr_latn.txt")[::-1])
    results = montok.evaluate(zoo("gpt2"), folder, **limit)
    assert [(bool(r.premium), bool(r.byte_premium), bool(r.parallel)) for r in results] == [
        (is_parallel,) * 3 for is_parallel in (False, True, True)
    ]


def test_a_limit_cuts_dev_and_devtest_at_the_same_document_in_each_language(tmp_path):
    for seed, part in enumerate(("dev", "devtest")):
        parallel_folder(tmp_path / part, dict.fromkeys(LANGS, 100), seed)
    results = montok.evaluate(zoo("gpt2"), tmp_path, size="6kb")
    first = lines_of(tmp_path / "dev/eng_latn.txt")[: results[0].documents]
    assert {r.words for r in results} == {len(" ".join(first).split())}


def test_one_language_of_a_folder_is_still_a_list():
    assert [r.lang for r in montok.evaluate(zoo("gpt2"), PARALLEL, langs="afr_latn")] == [LANGS[1]]


@pytest.mark.parametrize("option", ["--csv", "--markdown"])
def test_a_report_to_share_names_no_local_folder(cli, built_suite, many, tmp_path, option):
    paths = saved(tmp_path, "gpt2", "marks")
    output = cli("eval", *paths, built_suite, "--corpus", many, "--full", option).stdout
    assert "gpt2.json" in output and "many:afr_latn" in output
    assert tmp_path.name not in output.replace("\\", "") and str(built_suite) not in output


def test_csv_is_printed_in_utf8_whatever_the_code_page(tmp_path):
    corpus = write_lines(tmp_path / "বাংলা.txt", ["A river"])
    arguments = ["eval", *map(str, saved(tmp_path, "gpt2")), "--corpus", str(corpus), "--csv"]
    result = CliRunner(charset="cp1252").invoke(main, arguments)
    assert ",বাংলা.txt," in result.stdout_bytes.decode()


def test_csv_has_a_row_for_each_tokenizer_and_language(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zoo("gpt2").save("=a.json")
    printed = cli("eval", "=a.json", "--corpus", PARALLEL, "--csv").stdout
    rows, counts = list(csv.DictReader(io.StringIO(printed))), counts_of(zoo("gpt2"), PARALLEL)
    assert {row["lang"]: int(row["tokens"]) for row in rows} == counts
    assert float(rows[0]["premium"]) == counts["afr_latn"] / counts["eng_latn"]
    assert rows[0]["tokenizer"] == "'=a.json"
    for _ in range(2):
        assert cli("eval", "=a.json", "--corpus", PARALLEL, "--csv", "out.csv").exit_code == 0
    assert (tmp_path / "out.csv").read_text(encoding="utf-8") == printed
    corpus = write_lines(tmp_path / "corpus.csv", ["text", "A river"])
    assert cli("eval", "=a.json", "--csv", corpus, "--corpus", PARALLEL).exit_code == 2


def test_a_probe_is_shown_as_its_tokens(cli, tmp_path):
    (path,), page = saved(tmp_path, "gpt2"), tmp_path / "page.html"
    pieces = "|".join(zoo("gpt2").encode("riverside").tokens)
    output = cli("eval", path, "--corpus", PARALLEL, "--probe", "riverside", "--html", page).stdout
    assert f"|{pieces}|" in output and "<bdi>riverside</bdi>" in page.read_text(encoding="utf-8")


@needs_any_file_name
def test_a_name_a_corpus_and_a_probe_stay_text_on_the_page(cli, tmp_path):
    markup = '"><img src=x>'
    folder = shutil.copytree(PARALLEL, tmp_path / markup)
    write_lines(folder / "afr_latn.txt", [markup] * 6)
    zoo("gpt2").save(str(path := tmp_path / f"{markup}.json"))
    cli("eval", path, "--corpus", folder, "--probe", markup, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "&lt;img src=x&gt;.json" in page and "<img" not in page


def test_the_page_ranks_languages_repeats_no_colour_and_shows_no_folder(cli, many, tmp_path):
    paths = [tmp_path / f"{number}/tokenizer.json" for number in range(12)]
    for path in paths:
        path.parent.mkdir()
        zoo("gpt2").save(str(path))
    cli("eval", *paths, "--corpus", many, "--html", tmp_path / "page.html")
    page, counts = (
        (tmp_path / "page.html").read_text(encoding="utf-8"),
        counts_of(zoo("gpt2"), many),
    )
    assert tmp_path.name not in page and "11/tokenizer.json" in page
    assert len(set(re.findall(r'class="strip" style="--colour: ([^"]+)', page))) == 12
    ranks = re.findall(r"--r2:(\d+);.*?([a-z]{3}_[a-z]{4})<", page, re.DOTALL)
    assert [lang for _, lang in sorted(ranks)] == sorted(counts, key=counts.get, reverse=True)
