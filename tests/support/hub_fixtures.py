"""Fixtures for tests that publish. A module that imports them gets its own Hub and client."""

import json
from uuid import uuid4

import pytest

from support.hub_server import WRITER, run_cli_without_waiting, serving
from support.made_up_suites import copies

__all__ = ["client", "hub", "language", "name", "publish"]


@pytest.fixture(scope="module")
def hub():
    with serving() as hub:
        yield hub


@pytest.fixture(scope="module")
def client(hub, tmp_path_factory):
    with hub.client(tmp_path_factory.mktemp("hf"), WRITER) as client:
        yield client


@pytest.fixture
def name(hub):
    """A repo that does not exist yet. Afterwards, all of its history must have been valid."""
    name = f"org/{uuid4().hex}"
    for record in (hub.faults, hub.requests, hub.uploads):
        record.clear()
    yield name
    if repo := hub.repos.get(("dataset", name)):
        assert repo.broken_promises() == []


@pytest.fixture
def publish(client, name):
    """`montok publish` to that repo. Returns the output, and notes its `pauses`."""

    def publish(folder, *options, status=0, **environment):
        command = "publish", folder, "--repo", name, *options
        code, output, publish.pauses = client(run_cli_without_waiting, *command, **environment)
        assert code == status, output
        assert "secret" not in output
        return output

    return publish


@pytest.fixture
def language(built_suite):
    content = (
        built_suite / "bpe_unscaled_tokenizers/bpe_eng_latn_300_1kb_unscaled.json"
    ).read_bytes()
    return lambda lang, sizes=(1,), salt="": copies(lang, content, sizes, salt)


def indexed(repo, revision="main"):
    rows = repo.files(revision)["index.jsonl"].splitlines()
    return sorted(json.loads(row)["name"] for row in rows)
