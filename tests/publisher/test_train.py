import errno
import gzip
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sentencepiece

import montok
from montok.corpus import Corpus, HoldOut, Reading
from montok.suites.stores import open_store
from montok_publisher.build import train
from montok_publisher.job import Job
from montok_publisher.validation.suite import validate_suite
from support import (
    BENGALI,
    ENGLISH,
    generated_lines,
    json_lines,
    lines_of,
    model_of,
    parquet,
    snapshot,
    stock_bpe,
    table,
    write_lines,
)


def names(suite, lang=None):
    return [str(name) for name in montok.available(lang=lang, repo=suite)]


def test_one_command_gives_a_valid_suite_of_every_size(cli, tmp_path):
    lines = generated_lines(1000)
    corpus, out = write_lines(tmp_path / "text.txt", lines), tmp_path / "new" / "suite"
    options = "--lang qaa_Latn --vocab 1000,500 --merges bytes --counting occurrences"
    result = cli("train", corpus, *options.split(), "--out", out)

    size = f"{round(corpus.stat().st_size / 1000)}kb"
    assert result.exit_code == 0
    assert names(out) == [f"bpe_qaa_latn_{vocab}_{size}_unscaled" for vocab in (500, 1000)]
    assert all(name in result.stdout for name in names(out))
    assert "Merging" in result.stderr
    assert sorted(path.name for path in out.iterdir()) == [
        "README.md",
        "bpe_unscaled_tokenizers",
        "index.jsonl",
        "manifests",
        "plots",
    ]
    assert cli("validate", out).exit_code == 0

    hold_out = HoldOut()
    batches = hold_out.withhold(Reading(Corpus(corpus)))
    lines = [document.decode() for batch in batches for document in batch.documents]
    held_out = hold_out.sample().documents
    words = 12 * len(held_out)
    for entry in open_store(out).manifest("qaa_latn").tokenizers:
        stock = stock_bpe(lines, entry.name.vocab)
        assert model_of(montok.load(entry.name, repo=out)) == model_of(stock)
        tokens = sum(map(len, stock.encode_batch(held_out)))
        score = entry.scores[0]
        assert (score.held_out, score.tokens, score.words) == (True, tokens, words)
        assert score.fertility == round(tokens / words, 4)


def test_a_corpus_too_small_to_share_has_no_scores_and_says_so(cli, tmp_path):
    result = cli("train", ENGLISH, "--lang", "eng_latn", "--vocab", "300", "--out", tmp_path)
    assert "--eval" in result.stderr
    assert json.loads((tmp_path / "index.jsonl").read_text())["fertility"] is None


def test_the_whole_suite_has_the_same_bytes_on_any_thread_count(tmp_path):
    job = Job(
        Corpus(write_lines(tmp_path / "a.txt", generated_lines(20_000) * 10)), "qaa_latn", [3000]
    )
    for threads in (1, 2, 5):
        train(job, tmp_path / str(threads), threads=threads)
    assert snapshot(tmp_path / "1") == snapshot(tmp_path / "2") == snapshot(tmp_path / "5")


def test_every_container_gives_the_same_tokenizer_and_digest(tmp_path):
    lines = generated_lines(300)
    plain = "\n".join(lines).encode()
    files = {
        "plain.txt": plain,
        "x[1].txt": b"\xef\xbb\xbf" + plain.replace(b"\n", b"\r\n\r\n"),
        "a.jsonl.gz": gzip.compress(json_lines(lines)),
        "a.csv": table(lines),
        "a.parquet": parquet(lines),
    }
    results = set()
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        job = Job(Corpus(tmp_path / name), "qaa_latn", [600])
        (entry,) = train(job, tmp_path / f"{name}-suite").tokenizers
        results.add((entry.files, entry.corpus.sha256, entry.scores[0].tokens))
    assert len(results) == 1


@pytest.mark.parametrize(
    ("options", "documents"),
    [
        ("--lang ben_beng", 100),
        ("--lang ben_beng --scaling scaled", 243),
        ("--lang ben_beng --scaling scaled --byte-premium 0.5", 50),
        ("--lang qaa_latn --scaling scaled --byte-premium 1.5", 150),
    ],
)
def test_scaling_multiplies_what_is_read_and_not_the_name(cli, tmp_path, options, documents):
    line = "কথা " * 9 + "কথা" if "ben_beng" in options else "word " * 19 + "last"  # 99 bytes.
    corpus, out = write_lines(tmp_path / "a.txt", [line] * 300), tmp_path / "s"
    options += " --counting occurrences"
    cli("train", corpus, *options.split(), "--size", "10KB", "--vocab", "260", "--out", out)
    (entry,) = open_store(out).manifests()[0].tokenizers
    scaling = "scaled" if "scaled" in options else "unscaled"
    assert entry.files[0].path.startswith(f"bpe_{scaling}_tokenizers/")
    assert str(entry.name).endswith(f"_260_10kb_{scaling}")
    assert (entry.corpus.documents, entry.corpus.bytes) == (documents, documents * 100)


def test_a_size_with_too_little_text_is_skipped_visibly(cli, tmp_path):
    result = cli("train", ENGLISH, "--lang", "eng_latn", "--vocab", "300,450", "--out", tmp_path)
    largest = stock_bpe(lines_of(ENGLISH), 450).get_vocab_size()
    assert result.exit_code == 0
    assert (
        f"Skipped bpe_eng_latn_450_1kb_unscaled: the corpus has text for only {largest} "
        in result.stdout
    )
    assert [skip.name.vocab for skip in open_store(tmp_path).manifest("eng_latn").skipped] == [450]

    again = Job(Corpus(ENGLISH), "eng_latn", [450], min_frequency=1)
    train(again, tmp_path)
    assert open_store(tmp_path).manifest("eng_latn").skipped == ()
    cli("train", ENGLISH, "--lang", "eng_latn", "--vocab", "300,450", "--out", tmp_path)
    assert open_store(tmp_path).manifest("eng_latn").skipped == ()


def test_training_again_adds_and_loses_nothing(suite):
    before, old = snapshot(suite), open_store(suite).manifest("eng_latn")
    train(Job(Corpus(ENGLISH), "eng_latn", [300, 320], data_license="CC0"), suite)
    train(Job(Corpus(ENGLISH), "eng_latn", [300], eval=Corpus(BENGALI)), suite)
    train(Job(Corpus(ENGLISH), "afr_latn", [300]), suite)

    changed = {path for path, content in before.items() if snapshot(suite)[path] != content}
    derived = {"README.md", "index.jsonl", "plots/montok-size-curve.svg"}
    assert changed == {*derived, "manifests/eng_latn.json"}
    new = open_store(suite).manifest("eng_latn")
    assert [entry.name.vocab for entry in new.tokenizers] == [300, 320, 350]
    assert new.skipped == old.skipped
    assert new.tokenizers[0].scores[1:] == old.tokenizers[0].scores
    assert new.tokenizers[0].corpus.license == "CC0"
    assert len(names(suite)) == 6
    assert validate_suite(suite).faults == []


def test_a_name_keeps_its_bytes_unless_told_otherwise(cli, suite):
    before = snapshot(suite)
    command = ["train", ENGLISH, "--lang", "eng_latn", "--vocab", "300", "--normalize", "none"]
    result = cli(*command, "--out", suite)
    assert (result.exit_code, snapshot(suite)) == (2, before)
    assert "other settings (normalize)" in result.stderr
    assert "--overwrite" in result.stderr

    assert cli(*command, "--out", suite, "--overwrite").exit_code == 0
    assert montok.load("bpe", "eng_latn", 300, repo=suite).normalizer is None
    assert validate_suite(suite).faults == []


def test_runs_side_by_side_keep_each_others_entries(tmp_path):
    sizes = range(300, 312)
    with ThreadPoolExecutor(6) as pool:
        list(
            pool.map(lambda size: train(Job(Corpus(ENGLISH), "eng_latn", [size]), tmp_path), sizes)
        )
    assert [name.vocab for name in montok.available(repo=tmp_path)] == list(sizes)
    assert validate_suite(tmp_path).faults == []


@pytest.mark.parametrize("name", ["README.md", "index.jsonl"])
def test_somebody_elses_file_is_not_overwritten(cli, tmp_path, name):
    (tmp_path / name).write_text("Mine")
    result = cli("train", ENGLISH, "--lang", "eng_latn", "--vocab", "300", "--out", tmp_path)
    assert (result.exit_code, snapshot(tmp_path)) == (2, {name: b"Mine"})
    assert name in result.stderr


TEXT = ENGLISH.read_bytes()
FAILURES = {
    "bytes.txt": (TEXT + b"\xff\n", "", 2, "bytes.txt, line 31"),
    "broken.jsonl": (b'{"text": "a"}\n{', "", 2, "broken.jsonl, line 2"),
    "field.jsonl": (b'{"text": "a"}', "--text-field body", 2, "field.jsonl, line 1"),
    "empty.txt": (b"", "", 2, "empty.txt holds no text"),
    "cut.txt.gz": (gzip.compress(TEXT)[:-9], "", 2, "cut.txt.gz"),
    "small.txt": (TEXT, "--size 2mb", 2, f"small.txt holds {len(TEXT):,} bytes"),
    "one-document.txt": (b"word " * 1000, "--size 1kb", 2, "one-document.txt is longer than"),
    "no-spaces.txt": (b"ok\n" + b"a" * 50_000_000, "", 2, "no-spaces.txt, line 2 runs for"),
    "makes-nothing.txt": (
        b"a b c",
        "",
        1,
        "nothing.txt. For bpe at 310, the corpus has text for only",
    ),
}


@pytest.mark.parametrize("type", ["bpe", "superbpe", "unigram", "spbpe", "spunigram"])
def test_too_large_a_size_is_answered_with_one_that_works(cli, tmp_path, type):
    command = "train", ENGLISH, "--lang", "eng_latn", "--type", type, "--out", tmp_path, "--vocab"
    message = cli(*command, 32768).stderr
    advised = re.search(r"at most (\d+), or more text", message)[1]
    assert "--counting occurrences" in message
    assert cli(*command, advised).exit_code == 0


@pytest.mark.parametrize("name", FAILURES)
def test_a_failed_run_names_the_file_and_leaves_the_suite_as_it_was(cli, suite, tmp_path, name):
    content, options, status, message = FAILURES[name]
    (tmp_path / name).write_bytes(content)
    before = snapshot(tmp_path)
    for out in (suite, tmp_path / "new"):
        command = ["train", tmp_path / name, "--lang", "eng_latn", "--vocab", "310", "--out", out]
        result = cli(*command, *options.split())
        assert (result.exit_code, result.stdout) == (status, "")
        assert message in result.stderr
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--lang english", "eng_latn for English"),
        ("--vocab 257", "from 258"),
        ("--vocab 32,000", "such as 32768"),
        ("--vocab 99999999999", "to 4000000"),
        ("--vocab 8k", "whole numbers"),
        ("--type wordpiece", "not a tokenizer type"),
        ("--size 300", "not a corpus size"),
        ("--scaling scaled", "--size 300mb"),
        ("--lang qaa_latn --scaling scaled --size 1kb", "--byte-premium"),
        ("--byte-premium 2", "only with --scaling scaled"),
        ("--byte-premium nan --scaling scaled --size 1kb", "not a byte premium"),
        ("--pretokenizer gtp2", "not a pre-tokenizer"),
        ("--pretokenizer (a", "is invalid"),
        ("--special ! ", "would not survive"),
        ("--special <é>", "would not survive"),
        ("--special <s> --special <s>", "twice"),
        ("--special <s>,</s>", "Repeat --special"),
        ("--pretokenizer gpt-4.1", "not a pre-tokenizer"),
        ("--credit Andr\udce9", "not valid text"),
        ("--out=", "has no name"),
        ("--min-frequency -1", "not a minimum frequency"),
        ("--eval data/typo", "data/typo is not a file"),
    ],
)
def test_a_bad_option_says_how_to_fix_it(cli, tmp_path, options, message):
    result = cli("train", ENGLISH, "--lang", "eng_latn", "--out", tmp_path, *options.split())
    assert (result.exit_code, snapshot(tmp_path)) == (2, {})
    assert message in result.stderr


def test_a_file_is_no_place_for_a_suite(cli, tmp_path):
    out = write_lines(tmp_path / "file", ["Mine"])
    result = cli("train", ENGLISH, "--lang", "eng_latn", "--vocab", "300", "--out", out)
    assert (result.exit_code, out.read_text()) == (2, "Mine\n")


@pytest.mark.parametrize("files_that_fit", range(5))
def test_a_full_disk_leaves_the_suite_as_it_was(cli, suite, tmp_path, monkeypatch, files_that_fit):
    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    before = snapshot(tmp_path)
    for out in (suite, tmp_path / "new" / "suite"):
        room = iter(range(files_that_fit))
        options = "--lang eng_latn --vocab 270,280 --size 1kb --scaling scaled"
        result = cli("train", ENGLISH, *options.split(), "--out", out)
        assert result.exit_code == 1
        assert f"Cannot write {out}" in result.stderr
        assert "No space left" in result.stderr
    assert snapshot(tmp_path) == before


def test_a_write_that_the_system_refuses_leaves_the_suite_as_it_was(suite):
    resource = pytest.importorskip("resource")
    before = snapshot(suite)
    options = ["--lang", "eng_latn", "--vocab", "310", "--out", suite]
    result = subprocess.run(
        # Without -B, Python would cache cut-off bytecode, which no later process can import.
        [sys.executable, "-B", "-m", "montok_publisher", "train", ENGLISH, *options],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, snapshot(suite)) == (1, before)
    assert "bpe_eng_latn_310_1kb_unscaled.json: File too large" in result.stderr
    assert "Traceback" not in result.stderr


def test_only_the_first_run_compiles_and_it_says_so(tmp_path):
    options = ["--lang", "eng_latn", "--vocab", "300", "--out", tmp_path / "suite"]
    command = [sys.executable, "-m", "montok_publisher", "train", ENGLISH, *options]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = (
        subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert (first.stderr.count("Compiling"), second.stderr.count("Compiling")) == (1, 0)


def test_a_file_name_cannot_steer_the_terminal(cli, tmp_path):
    name = "[red]\x1b[2J\n::error::x.txt"
    result = cli("train", tmp_path / name, "--lang", "eng_latn", "--out", tmp_path)
    assert "[red]\\x1b[2J\\n::error::x.txt" in result.stderr


def test_a_lost_manifest_can_be_trained_again(tmp_path):
    job = Job(Corpus(ENGLISH), "eng_latn", [300])
    train(job, tmp_path)
    before = snapshot(tmp_path)
    (tmp_path / "manifests/eng_latn.json").unlink()
    train(job, tmp_path)
    assert snapshot(tmp_path) == before


def test_results_print_in_utf8_whatever_the_code_page(tmp_path):
    held_out = write_lines(tmp_path / "қ.txt", ["text"])
    train(Job(Corpus(ENGLISH), "eng_latn", [300], eval=Corpus(held_out)), tmp_path)
    command = [sys.executable, "-m", "montok_publisher", "list", "--repo", tmp_path]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "қ.txt" in output.decode()


def test_sizes_with_unlike_settings_get_a_note_and_rows_of_their_own(cli, suite):
    options = ["--lang", "eng_latn", "--vocab", "320", "--normalize", "none", "--out", suite]
    assert (
        "_300_1kb_unscaled was trained with other settings (normalize)"
        in cli("train", ENGLISH, *options).stderr
    )
    assert (suite / "README.md").read_text(encoding="utf-8").count(
        "| English (eng_latn) | bpe | 1kb unscaled |"
    ) == 2


@pytest.mark.parametrize("type", ["bpe", "spbpe"])
def test_speaker_tags_alone_give_a_tokenizer_without_bos_or_eos(cli, tmp_path, type):
    options = f"--lang eng_latn --type {type} --vocab 330 --special [S1] --special [S2]"
    assert cli("train", ENGLISH, *options.split(), "--out", tmp_path / "suite").exit_code == 0
    folder = montok.fetch(f"{type}_eng_latn_330", tmp_path / "model", repo=tmp_path / "suite")
    config = json.loads((folder / "tokenizer_config.json").read_bytes())
    assert not config.keys() & {"bos_token", "eos_token", "pad_token"}
    if type == "spbpe":
        model = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
        assert (model.bos_id(), model.eos_id(), model.pad_id()) == (-1, -1, -1)
