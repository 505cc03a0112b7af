"""Suites as earlier releases wrote them. Never write these again: add a folder for a new format."""

import shutil

import pytest

import montok
from montok.corpus import Corpus
from montok.suites.stores import open_store
from montok_publisher.build import train
from montok_publisher.job import Job
from montok_publisher.validation import validate_suite
from support import ROOT, SAMPLE, lines_of, model_of, stock_bpe

AFRIKAANS = SAMPLE / "train" / "afr_latn.txt"


@pytest.mark.parametrize("stored", sorted((ROOT / "tests/stored").iterdir()), ids=lambda p: p.name)
def test_a_stored_suite_loads_validates_and_grows(stored, tmp_path):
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
