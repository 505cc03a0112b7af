import pytest

from montok.hub.models import cached_model, download_model
from support.hub_server import serving

FILES = {"config.json": b"{}", "tokenizer.json": b"[]", "onnx/config.json": b"{}", "run.py": b"1"}


@pytest.fixture(scope="module")
def hub():
    with serving() as hub:
        for name in ("org/some", "org/cached"):
            hub.create(name, FILES, "model")
        yield hub


@pytest.fixture(scope="module")
def client(hub, tmp_path_factory):
    with hub.client(tmp_path_factory.mktemp("hf")) as client:
        yield client


def test_only_the_wanted_files_at_the_top_of_a_model_are_downloaded(client):
    folder = client(download_model, "org/some", ["*.json"])
    assert sorted(path.name for path in folder.iterdir()) == ["config.json", "tokenizer.json"]


def test_the_cache_is_searched_without_a_request(hub, client):
    commit = hub.repo("org/cached", "model").resolve()
    client(download_model, "org/cached", ["tokenizer.json"])
    hub.requests.clear()
    for revision in (None, commit):
        folder = client(cached_model, "org/cached", revision, "tokenizer.json")
        assert (folder.name, (folder / "tokenizer.json").read_bytes()) == (commit, b"[]")
    assert client(cached_model, "org/cached", None, "config.json") is None
    assert client(cached_model, "/a/folder/that/has/gone", None, "tokenizer.json") is None
    assert hub.requests == []
