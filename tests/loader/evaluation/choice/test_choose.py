import json
import math
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from tokenizers import Tokenizer, normalizers

import montok
from montok.evaluation.choice.measuring import estimate_rare
from montok.evaluation.choice.results import parse_count
from montok_publisher import Job, retire, train
from support import BENGALI, generated_lines, lines_of, snapshot, words_of, write_lines
from support.hub_server import serving

SIZES = [384, 512, 768, 1024, 1536, 2048]
# For these, the scaling law gives 1,024 entries: 3,145,728 parameters over the width.
MODEL = {"lang": "afr_latn", "parameters": "33M", "width": 3072, "tokens": "660M"}
FLAGS = "--lang", "afr_latn", "--parameters", "33M", "--width", 3072, "--tokens", "660M"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_lines(tmp_path_factory.mktemp("private") / "text.txt", generated_lines(2000))


@pytest.fixture(scope="module")
def suite(corpus):
    for type in ("bpe", "unigram"):
        train(Job(corpus, "afr_latn", SIZES, type=type), corpus.parent / "suite")
    train(Job(corpus, "eng_latn", [1024]), corpus.parent / "suite")
    return corpus.parent / "suite"


@pytest.fixture(scope="module")
def result(suite, corpus):
    return montok.choose(suite, corpus=corpus, **MODEL)


def test_the_law_sets_the_size_and_the_bigram_model_the_type(result):
    rivals = [each for each in result.candidates if each.vocab == 1024]
    assert (result.best_vocab, len(rivals), result.train_command) == (1024, 2, None)
    assert result.choice == min(rivals, key=lambda each: each.bits_per_byte).name
    assert eval(result.load).get_vocab_size() == 1024


def test_the_figures_follow_from_the_tokenizers_own_ids(suite, corpus):
    lines = lines_of(corpus)
    tokenizer = montok.load("bpe", "afr_latn", 1024, repo=suite)
    counts = Counter(id for encoding in tokenizer.encode_batch(lines) for id in encoding.ids)
    tokens, text = counts.total(), "".join(lines)
    result = montok.choose(suite, corpus=corpus, **MODEL, context=100)
    (row,) = [c for c in result.candidates if (c.name.type, c.vocab) == ("bpe", 1024)]
    assert row.bytes_per_token == pytest.approx(len(text.encode()) / tokens)
    assert row.characters_in_context == pytest.approx(100 * len(text) / tokens)
    assert row.embedding_share == pytest.approx(3_145_728 / 36_145_728)
    assert row.operations_per_byte == pytest.approx(6 * 36_145_728 / row.bytes_per_token)
    # The words are drawn independently, so no model can beat their entropy.
    weights = np.array([1 / rank for rank in range(1, 3001)])
    entropy = -(weights / weights.sum() * np.log2(weights / weights.sum())).sum()
    floor = 0.8 * entropy * 12 * len(lines) / len(text.encode())  # Some words coincide.
    assert floor < row.bits_per_byte < math.log2(1024) / row.bytes_per_token


def test_the_language_may_be_given_by_name(suite, corpus, result):
    named = montok.choose(suite, corpus=corpus, **MODEL | {"lang": "Afrikaans"})
    assert named.choice == result.choice


def test_little_text_limits_the_size(suite, corpus):
    result = montok.choose(suite, corpus=corpus, **MODEL | {"width": 64, "tokens": "50K"})
    assert result.choice.vocab <= 512
    assert any("cannot train" in reason for reason in result.reasons)


def test_a_model_below_the_laws_range_gets_the_size_that_its_text_can_train(suite, corpus):
    tiny = MODEL | {"corpus": corpus, "parameters": "100K", "width": 64}  # The law gives under 400.
    long, short = (montok.choose(suite, **tiny | {"tokens": n}) for n in ("100M", "50K"))
    assert (long.best_vocab, long.choice.vocab) == (4096, max(SIZES))
    assert any("starts from 4,096" in reason for reason in long.reasons)
    assert short.choice.vocab < 1024


def test_without_tokens_the_corpus_is_all_the_text(suite, corpus, result):
    limited = montok.choose(suite, corpus=corpus, **MODEL | {"tokens": None})
    tokenizer = montok.load("bpe", "afr_latn", 1024, repo=suite)
    tokens = sum(map(len, tokenizer.encode_batch(lines_of(corpus))))
    assert limited.tokens == pytest.approx(4 * tokens, rel=0.05)
    assert limited.choice.vocab < result.choice.vocab
    assert "only a sample, pass --tokens 660M" in limited.warnings[0]
    assert "taken as a sample" in result.warnings[0]
    # A small model needs less than the corpus has.
    assert montok.choose(suite, lang="afr_latn", corpus=corpus, parameters="1K").tokens == 20_000


def test_a_corpus_in_another_script_is_refused(suite):
    with pytest.raises(montok.InputError, match="script of afr_latn, and most is in beng"):
        montok.choose(suite, corpus=BENGALI, **MODEL)


@pytest.mark.parametrize("scale", [0.5, 4, 30, 300, 10_000])
def test_rare_tokens_are_estimated_from_a_sample(scale):
    rng = np.random.default_rng(0)
    rates = rng.permutation(20_000 / np.arange(1, 20_001))  # Zipf's law, down to one occurrence.
    true = (rng.poisson(rates * scale) < 50).sum()
    assert estimate_rare(rng.poisson(rates), scale) == pytest.approx(true, abs=0.07 * len(rates))


def test_a_size_outside_the_suite_comes_with_a_command_that_makes_it(cli, suite, corpus, tmp_path):
    copy = shutil.copytree(suite, tmp_path / "my suite")
    rows = [json.dumps({"body": line}) for line in generated_lines(6000)]
    text = montok.Corpus(write_lines(tmp_path / "text.jsonl", rows), text_field="body")
    asked = MODEL | {"lang": "eng_latn", "corpus": text, "width": 1536}
    result = montok.choose(copy, **asked)
    assert (result.choice.vocab, result.best_vocab) == (1024, 2048)
    assert any(result.train_command in warning for warning in result.warnings)
    assert cli(*words_of(result.train_command)[1:]).exit_code == 0
    result = montok.choose(copy, **asked)
    assert (result.choice.vocab, result.train_command) == (2048, None)


def test_close_calls_are_named(suite, corpus, tmp_path):
    result = montok.choose(suite, corpus=corpus, **MODEL | {"width": 2510})
    assert {result.choice.vocab, result.too_close[-1].vocab} == {1024, 1536}
    assert any("size is too close to call" in warning for warning in result.warnings)

    for size in ("100kb", "101kb"):
        train(Job(corpus, "afr_latn", [1024], size=size), tmp_path)
    result = montok.choose(tmp_path, corpus=corpus, **MODEL)
    assert {result.choice.size, *(name.size for name in result.too_close)} == {"100kb", "101kb"}


@pytest.mark.parametrize(("parameters", "is_outside"), [("1M", True), ("33M", False), ("7B", True)])
def test_use_outside_the_fitted_range_is_said(suite, corpus, parameters, is_outside):
    result = montok.choose(suite, lang="eng_latn", corpus=corpus, parameters=parameters)
    assert any("models of 33M to 3B" in warning for warning in result.warnings) == is_outside


def test_a_retired_tokenizer_is_not_chosen(suite, corpus, result, tmp_path):
    copy = shutil.copytree(suite, tmp_path / "copy")
    retire(result.choice, repo=copy, reason="Bad")
    candidates = montok.choose(copy, corpus=corpus, **MODEL).candidates
    assert result.choice not in [each.name for each in candidates]


def test_the_command_prints_sentences_json_and_a_page(cli, suite, corpus, result, tmp_path):
    command = "choose", suite, "--corpus", corpus, *FLAGS
    printed = cli(*command).stdout
    assert all(part in printed for part in (result.load, *result.reasons, f"{result.choice} *"))
    document = json.loads(cli(*command, "--json", "--html", tmp_path / "a.html").stdout)
    assert document["choice"] == str(result.choice)
    assert [row["name"] for row in document["candidates"]] == [
        str(each.name) for each in result.candidates
    ]
    cli(*command, "--width", 64, "--html", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert ("<svg" in page, "montok train" in page, str(corpus.parent) in page) == (1, 1, 0)
    assert ">bpe_afr_latn_*_" in page  # The legend.


def test_it_needs_no_torch(suite, corpus):
    program = f"""
import sys, montok
sys.modules["torch"] = sys.modules["transformers"] = None
print(montok.choose({str(suite)!r}, corpus={str(corpus)!r}, **{MODEL}).choice.vocab)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1024\n"


def choose_in(repo, corpus):
    return montok.choose(repo, corpus=corpus, **MODEL)


@pytest.mark.parametrize("with_manifests", [True, False])
def test_from_the_hub_only_the_candidates_are_downloaded(
    suite, corpus, result, tmp_path, with_manifests
):
    files = {p: c for p, c in snapshot(suite).items() if c and (with_manifests or "_tok" in p)}
    with serving({"org/suite": files}) as hub, hub.client(tmp_path) as client:
        remote = client(choose_in, "org/suite", corpus)
    assert (remote.choice, remote.candidates) == (result.choice, result.candidates)
    fetched = {r.rpartition("/")[2] for r in hub.requests if r.startswith("GET") and "_tok" in r}
    assert fetched == {f"{each.name}.json" for each in result.candidates}
    assert len(fetched) < 2 * len(SIZES)


def test_a_tokenizer_cannot_win_by_dropping_text(suite, corpus, tmp_path):
    path = montok.locate("bpe", "afr_latn", 1024, repo=suite)
    lossy = Tokenizer.from_file(str(path))
    lossy.normalizer = normalizers.Replace("ж", "")
    sound = path.relative_to(suite).as_posix()
    files = {sound: path.read_bytes(), sound.replace("bpe", "unigram"): lossy.to_str().encode()}
    with serving({"org/suite": files}) as hub, hub.client(tmp_path) as client:
        result = client(choose_in, "org/suite", corpus)
    assert [each.lossless for each in result.candidates] == [True, False]
    assert (result.choice.type, result.too_close) == ("bpe", ())


@pytest.mark.parametrize("text", ["1.5B", "1500m", "1.5 b", "1.5e9", "1,500,000,000", 1.5e9])
def test_counts_are_read_as_people_write_them(text):
    assert parse_count(text, "tokens") == 1_500_000_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--parameters", "300"], "not a number of parameters"),
        (["--parameters", "1,5B"], "not a number of parameters"),
        (["--tokens", "-1"], "not a number of tokens"),
        (["--width", "0"], "--width cannot be 0"),
        (["--lang", "zul_latn"], "Its other languages are afr_latn, eng_latn"),
        (["--html", "tokenizer.json"], "ends in .html"),
        (["--size", "1gb"], "over 100mb"),
    ],
)
def test_bad_input_names_the_fix(cli, suite, corpus, options, message):
    outcome = cli("choose", suite, "--corpus", corpus, *FLAGS, *options)
    assert (outcome.exit_code, message in outcome.stderr) == (2, True), outcome.stderr


def test_a_corpus_of_one_document_is_refused(suite, tmp_path):
    with pytest.raises(montok.InputError, match="none can be held out"):
        montok.choose(suite, corpus=write_lines(tmp_path / "a.txt", ["abc"] * 5), **MODEL)
