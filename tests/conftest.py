import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from montok.corpus import Corpus
from montok_publisher.build import train
from montok_publisher.cli import main
from montok_publisher.job import Job
from support import SAMPLE

# The test extra has no torch. Elsewhere, a test that needs it calls `pytest.importorskip`.
collect_ignore = [] if find_spec("torch") else ["examples", "loader/models"]

# Seeded, and without a deadline: the first example may wait for the compiler.
settings.register_profile("montok", derandomize=True, deadline=None, database=None)
settings.load_profile("montok")


@pytest.fixture(autouse=True)
def no_default_suite(monkeypatch):
    """Or a name without a repo would be looked for on the real Hub."""
    monkeypatch.setenv("MONTOK_REPO", "./no suite")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("MONTOK_TEST_DATA"):
        pytest.skip("MONTOK_TEST_DATA does not name a folder of real corpora")
    return Path(os.environ["MONTOK_TEST_DATA"])


@pytest.fixture(scope="session")
def built_suite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built") / "suite"
    for lang in ("eng_latn", "ben_beng"):
        corpus, held_out = (Corpus(SAMPLE / part / f"{lang}.txt") for part in ("train", "eval"))
        train(Job(corpus, lang, [300, 350, 9000], eval=held_out), folder)
    return folder


@pytest.fixture
def suite(built_suite, tmp_path):
    """English (1kb) and Bengali (3kb) at 300 and 350, with 9000 skipped. Free to change."""
    return Path(shutil.copytree(built_suite, tmp_path / "suite"))


@pytest.fixture
def cli():
    def run(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    return run
