"""What was published, as other libraries see it."""

import io
import json
import os
import re
import subprocess
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from uuid import uuid4

import pytest
from tokenizers import Tokenizer

import montok
import montok_publisher
from montok_manifests.manifest import describe_file
from montok_manifests.names import parse_path
from support import lines_of
from support.hub_fixtures import *  # noqa: F403
from support.hub_server import WRITER, run_cli
from support.made_up_suites import write_suite

NAME = "bpe_ben_beng_350_3kb_unscaled"


def load_dataset(name):
    import datasets

    datasets.config.USE_PARQUET_EXPORT = False  # That would ask another host.
    return {split: rows.to_list() for split, rows in datasets.load_dataset(name).items()}


def printed_by(card):
    with redirect_stdout(io.StringIO()) as output:
        for snippet in re.findall(r"```python\n(.*?)```", card.decode(), re.DOTALL):
            exec(snippet, {})
    return output.getvalue().splitlines()


def upstreams_way(name, path):
    from huggingface_hub import hf_hub_download
    from transformers import PreTrainedTokenizerFast

    file = hf_hub_download(repo_id=name, filename=path, repo_type="dataset")
    return PreTrainedTokenizerFast(tokenizer_file=file)("Hello, world").input_ids


def test_datasets_reads_the_index(hub, client, name, publish, suite):
    publish(suite)
    index = [json.loads(row) for row in lines_of(suite / "index.jsonl")]
    assert client(load_dataset, name) == {"train": index}


def test_the_snippets_of_both_cards_run(hub, client, name, publish, suite):
    first = NAME.replace("350", "300")
    publish(suite)
    publish(suite, "--model", first)
    ids = montok.load(first, repo=suite).encode("Hello, world").ids
    for kind, snippets in (("dataset", 3), ("model", 1)):
        printed = client(printed_by, hub.repo(name, kind).files()["README.md"])
        assert [str(ids) in line for line in printed] == [True] * snippets


def test_upstreams_paths_lead_to_the_files(client, name, publish, language, tmp_path):
    manifest, files = language("afr_latn", [300])
    (bpe,), (content,) = manifest.tokenizers, files.values()
    paths = [
        "bpe_unscaled_tokenizers/bpe_afr_latn_300_300mb_unscaled.json",
        "superbpe_tokenizers/superbpe_afr_latn_300_300mb_unscaled_0_8/tokenizer.json",
    ]
    superbpe = replace(bpe, name=parse_path(paths[1])[0], files=(describe_file(paths[1], content),))
    publish(write_suite(tmp_path, (manifest.adding([superbpe]), dict.fromkeys(paths, content))))
    ids = Tokenizer.from_buffer(content).encode("Hello, world").ids
    assert [client(upstreams_way, name, path) for path in paths] == [ids, ids]


def test_publishing_and_loading_need_no_extra(hub, name, suite, tmp_path):
    program = f"""
import sys
extras = "numba numpy pyarrow datasets pydantic torch transformers"
sys.modules.update(dict.fromkeys(extras.split()))
import montok
from montok_publisher import publish, publish_model
commit = publish({str(suite)!r}, {name!r}).commit
publish_model({str(suite)!r}, {NAME!r}, {name!r})
print(montok.load({NAME!r}, repo={name!r}, revision=commit).get_vocab_size())
"""
    environment = hub.environment(tmp_path / "hf", WRITER)
    assert int(subprocess.check_output([sys.executable, "-c", program], env=environment)) == 350


def test_publishing_and_loading_need_no_cache_to_write_to(hub, name, suite, tmp_path):
    (tmp_path / "file").touch()  # Not even root can make a folder in it.
    with hub.client(tmp_path / "hf", WRITER, HF_HUB_CACHE=str(tmp_path / "file/hub")) as client:
        status, output = client(run_cli, "publish", suite, "--repo", name)
        assert (status, output.count("Set HF_HUB_CACHE")) == (0, 1), output
        assert client(montok.load, NAME, repo=name).get_vocab_size() == 350


@pytest.mark.skipif(not os.environ.get("MONTOK_LIVE_REPO"), reason="MONTOK_LIVE_REPO is not set")
def test_the_real_hub(built_suite):
    """Publishes privately to the dataset that MONTOK_LIVE_REPO names, and leaves it there."""
    to = montok_publisher.Destination(
        os.environ["MONTOK_LIVE_REPO"], private=True, tag=f"test-{uuid4().hex[:8]}"
    )
    first, second = (montok_publisher.publish(built_suite, to) for _ in range(2))
    assert (second.commit, second.plan.commits) == (first.commit, 0)
    loaded = montok.load(NAME, repo=to.repo, revision=to.tag)
    assert loaded.to_str() == montok.load(NAME, repo=built_suite).to_str()
    assert montok.load("bpe", "afr_latn", 114688).encode("Goeie môre").ids
