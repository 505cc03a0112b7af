"""A plain tokenizer from several sources: shares, upsampling, scores by language, byte premiums."""

import shutil

import pytest

import montok
from montok.corpus import Corpus, Mixture
from montok_manifests.languages import byte_premiums
from montok_publisher import Job, load_recipe, train
from support import BENGALI, SAMPLE, lines_of, model_of, stock_bpe, write_lines, write_recipe
from support.languages import LANGS, counts_of, parallel_folder


@pytest.fixture
def sources(tmp_path):
    """Of 8,000 and 2,000 bytes, in lines of 20."""
    folder = parallel_folder(tmp_path / "made", dict.fromkeys(LANGS[:2], 900), seed=0)
    texts = [[s[:19] for s in lines_of(folder / f"{lang}.txt") if s[19:]] for lang in LANGS[:2]]
    return write_lines(tmp_path / "a.txt", texts[0][:400]), write_lines(
        tmp_path / "b.txt", texts[1][:100]
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--shares 1,1 --upsample", lambda a, b: a + 4 * b),
        ("--temperature 2", lambda a, b: a + 2 * b),
        ("--temperature 1", lambda a, b: a + b),
        ("--temperature 2 --size 3kb", lambda a, b: a[:100] + b[:50]),
        ("--shares 1,1 --size 2kb", lambda a, b: a[:50] + b[:50]),
        ("--shares 1,1 --size 9kb --upsample", lambda a, b: a[:225] + 2 * b + b[3::4]),
    ],
)
def test_a_mixture_equals_its_text_written_out(cli, sources, tmp_path, options, expected):
    out = tmp_path / "suite"
    fixed = "--lang", "mul_zyyy", "--vocab", 330, "--eval", BENGALI, "--out", out
    assert cli("train", *sources, *options.split(), *fixed).exit_code == 0
    (name,) = montok.available(repo=out)
    stock = stock_bpe(expected(*map(lines_of, sources)), 330)
    assert model_of(montok.load(name, repo=out)) == model_of(stock)


def test_held_out_text_is_not_repeated_into_training(sources, tmp_path):
    a, b = map(lines_of, sources)
    job = Job(Mixture(list(map(Corpus, sources)), [1, 1]), "mul_zyyy", [330], upsample=True)
    (entry,) = train(job, tmp_path / "suite").tokenizers
    del a[99::100], b[99]
    assert model_of(montok.load(entry.name, repo=tmp_path / "suite")) == model_of(
        stock_bpe(a + 4 * b, 330)
    )


@pytest.mark.parametrize("type", ["bpe", "spbpe"])
def test_each_language_is_scored_by_itself(tmp_path, type):
    folder = parallel_folder(tmp_path / "text", dict(zip(LANGS, (300, 200, 100), strict=True)), 0)
    job = Job(folder, "mul_zyyy", [400], type=type, also_eval=SAMPLE / "eval", temperature=3)
    (entry,) = train(job, tmp_path / "suite").tokenizers
    held_out, parallel = entry.scores
    documents = {own.lang: own.documents for own in held_out.languages}
    assert documents == dict(zip(LANGS, (3, 2, 1), strict=True))
    expected = counts_of(montok.load(entry.name, repo=tmp_path / "suite"), SAMPLE / "eval")
    assert {own.lang: own.tokens for own in parallel.languages} == {n: expected[n] for n in LANGS}
    assert (held_out.parallel, parallel.parallel) == (False, True)


def test_a_source_that_the_size_leaves_unread_is_named(sources, tmp_path, caplog):
    train(Job(sources, "eng_latn", [300], size="9kb"), tmp_path / "suite")
    assert "unread" not in caplog.text
    train(Job(sources, "eng_latn", [300], size="2kb"), tmp_path / "suite")
    assert f"leaves {sources[1]} unread" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--shares 1,1 --size 9kb", "To repeat a short part, give --upsample"),
        ("--shares 1,1", "Shares divide a size"),
        ("--shares 1 --size 1kb", "Give every source"),
        ("--upsample", "needs shares"),
        ("--temperature 0", "not a temperature"),
        ("--temperature 2 --shares 1,1 --size 1kb", "one or the other"),
        ("--shares 1,1 --size 1gb --upsample", "the limit is 1,000"),
        ("--size 1kb --scaling scaled --byte-premium 1,5", "1,5 is not a byte premium"),
    ],
)
def test_bad_input_is_explained(cli, sources, tmp_path, options, message):
    result = cli("train", *sources, "--lang", "mul_zyyy", *options.split(), "--out", tmp_path / "s")
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


def test_a_language_outside_montok_has_a_byte_premium():
    assert len(byte_premiums()) == 1155
    assert Job(BENGALI, "aak_latn", size="1mb", scaling="scaled").budget() == 2_277_185


def test_a_byte_premium_is_measured_on_parallel_text_as_eval_reports_it(built_suite, tmp_path):
    folder = shutil.copytree(SAMPLE / "eval", tmp_path / "parallel")
    own, english = ("".join(lines_of(folder / f"{n}.txt")) for n in ("ben_beng", "eng_latn"))
    expected = len(own.encode()) / len(english.encode())
    assert montok.evaluate(built_suite, folder)[0].byte_premium == expected
    keys = {"size": "1kb", "scalings": "scaled", "byte_premium": "parallel"}
    (job,) = load_recipe(write_recipe(tmp_path, languages="ben_beng", **keys)).jobs
    assert job.settings()["byte_premium"] == expected
    write_lines(folder / "ben_beng.txt", ["এক"])
    with pytest.raises(montok.InputError, match="not parallel text"):
        Job(BENGALI, "ben_beng", size="1kb", scaling="scaled", byte_premium=folder)
