import json

import pytest

import montok
from montok_publisher import Job, Pipeline, train
from support import SAMPLE, lines_of
from support.runtimes import hard_texts


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """With whitespace, digits and symbols in it, so that a wrong split shows in the ids."""
    texts = hard_texts()[:1000] + lines_of(SAMPLE / "train/ben_beng.txt") + hard_texts()[2000:2200]
    path = tmp_path_factory.mktemp("corpus") / "text.jsonl"
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts * 2))
    return path


@pytest.fixture(scope="session")
def trained(corpus, tmp_path_factory):
    """Gives the name and the suite of a tokenizer. Each is trained once."""
    suites = {}

    def name_and_suite(type="bpe", runtime=None, **options):
        key = type, runtime, Pipeline(**options)
        if key not in suites:
            suite = suites[key] = tmp_path_factory.mktemp("suite")
            train(
                Job(corpus, "mul_zyyy", [1500], type=type, runtime=runtime, pipeline=key[2]), suite
            )
        return montok.available(repo=suites[key])[0], suites[key]

    return name_and_suite
