"""How a build reads its text, made up and real."""

import json
import os
import threading

import pytest

import montok
from montok.corpus import Corpus
from montok.suites.stores import open_store
from montok_publisher.build import build_suite, train
from montok_publisher.job import Job
from montok_publisher.recipe import load_recipe
from montok_publisher.validation.suite import validate_suite
from support import (
    generated_lines,
    lines_of,
    model_of,
    needs_pipes,
    stock_bpe,
    tokens_in,
    write_lines,
    write_recipe,
)
from support.builds import built


@needs_pipes
@pytest.mark.parametrize("premium", [0.5, 1.5])
def test_all_types_and_scalings_come_from_one_reading(tmp_path, premium):
    lines, pipe = generated_lines(600), tmp_path / "text.txt"
    os.mkfifo(pipe)  # It can be read once only.
    threading.Thread(target=write_lines, args=(pipe, lines), daemon=True).start()
    grids = {type: {"vocab": [400]} for type in ("bpe", "unigram", "superbpe", "spbpe")}
    grids["spbpe"]["special_tokens"] = ["<unk>"]
    keys = {"size": "30kb", "scalings": ["scaled", "unscaled"], "byte_premium": premium}
    recipe = write_recipe(
        tmp_path, languages="qaa_latn", corpus="text.txt", eval=None, tokenizers=grids, **keys
    )
    assert len(built(recipe, tmp_path / "suite")) == 8

    pipe.unlink()
    corpus = Corpus(write_lines(pipe, lines))
    for scaling, factor in (("unscaled", None), ("scaled", premium)):
        job = Job(corpus, "qaa_latn", [400], size="30kb", scaling=scaling, byte_premium=factor)
        (entry,) = train(job, tmp_path / scaling).tokenizers
        assert entry in open_store(tmp_path / "suite").manifest("qaa_latn").tokenizers


def test_a_fault_far_into_the_corpus_fails_only_the_jobs_that_reach_it(tmp_path):
    (tmp_path / "text.jsonl").write_text(
        (json.dumps({"text": "some words " * 9}) + "\n") * 15 + "{\n"
    )
    grids = {"bpe": {"vocab": [260]}, "unigram": {"vocab": [259], "normalize": "none"}}
    keys = {"size": "1kb", "scalings": ["unscaled", "scaled"], "byte_premium": 2}
    recipe = write_recipe(
        tmp_path, languages="eng_latn", corpus="text.jsonl", tokenizers=grids, **keys
    )
    (outcome,) = build_suite(load_recipe(recipe).jobs, tmp_path / "suite")
    assert [name.scaling for name in outcome.trained] == ["unscaled"] * 2
    assert len(outcome.errors) == 1
    assert "text.jsonl, line 16" in outcome.errors[0]


def test_a_mixed_corpus_reads_each_share(tmp_path):
    first, second = (
        ["a" * 9 + f" {n:089}" for n in range(99)],
        ["b" * 9 + f" {n:089}" for n in range(99)],
    )
    write_lines(tmp_path / "a.txt", first)
    (tmp_path / "b.jsonl").write_text("".join(json.dumps({"body": t}) + "\n" for t in second))
    mixed = [
        {"source": "a.txt", "share": 70},
        {"source": "b.jsonl", "text_field": "body", "share": 30},
    ]
    as_stock = {"merges": "bytes", "counting": "occurrences"}
    recipe = write_recipe(tmp_path, languages="eng_latn", corpus=mixed, size="10kb", **as_stock)
    built(recipe, tmp_path / "suite", "tokenizers.bpe.vocab=270")
    (entry,) = open_store(tmp_path / "suite").manifest("eng_latn").tokenizers
    assert (entry.corpus.sources, entry.corpus.bytes) == (("a.txt", "b.jsonl"), 10_000)
    assert entry.settings["shares"] == [0.7, 0.3]
    stock = stock_bpe(first[:70] + second[:30], 270)
    assert model_of(montok.load(entry.name, repo=tmp_path / "suite")) == model_of(stock)


def test_vietnamese_superbpe_beats_the_published_count(real_data, tmp_path):
    flores = [real_data / f"flores/{part}/vie_latn.txt" for part in ("dev", "devtest")]
    job = Job(
        Corpus(real_data / "vie_latn.txt"),
        "vie_latn",
        [32768],
        type="superbpe",
        eval=Corpus(flores),
    )
    (entry,) = train(job, tmp_path).tokenizers
    tokenizer = montok.load("superbpe", "vie_latn", 32768, transition=0.9, repo=tmp_path)
    tokens = tokens_in(tokenizer, [line for path in flores for line in lines_of(path)])
    assert entry.scores[0].tokens == tokens < 52_831


def with_every_character(lines):
    """Enough of the lines to show each character that they have."""
    return list(dict.fromkeys({c: line for line in lines for c in line}.values()))


def test_all_98_languages_build_and_validate(real_data, tmp_path):
    scored_on = {}
    for path in (real_data / "flores/devtest").glob("*.txt"):
        scored_on[path.stem] = with_every_character(lines_of(path))
        write_lines(tmp_path / path.name, scored_on[path.stem])
    recipe = write_recipe(
        tmp_path,
        languages="all",
        corpus=f"{real_data}/flores/dev/{{lang}}.txt",
        eval="{lang}.txt",
        tokenizers={type: {"vocab": 1000} for type in ("bpe", "unigram", "superbpe")},
    )
    assert len(built(recipe, tmp_path / "suite")) == 3 * 98
    report = validate_suite(tmp_path / "suite")
    assert (report.tokenizers, report.faults) == (3 * 98, [])
    for manifest in open_store(tmp_path / "suite").manifests():
        documents = [entry.scores[0].text.documents for entry in manifest.tokenizers]
        assert documents == [len(scored_on[manifest.lang])] * 3
