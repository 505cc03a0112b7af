import math
from uuid import uuid4

import pytest

import montok
from montok.hub.models import cached_model, download_model
from support.hub_server import failing, serving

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


@pytest.mark.parametrize(
    ("unserved", "status"), [("/api/", 404), ("/api/", 401), ("/api/", 501), ("/tree/", 403)]
)
def test_a_model_loads_from_a_mirror_without_a_listing(hub, client, unserved, status):
    name = f"org/{uuid4().hex}"
    hub.create(name, FILES | {"model.safetensors": b"Weights", "pool/config.json": b"{}"}, "model")
    hub.inject(f"/api/models/{name}.*{unserved.removeprefix('/api/')}", failing(status), math.inf)
    hub.inject(f"{name}/resolve/.*/modules.json", failing(403), math.inf)
    folder = client(download_model, name, ["*.json"])
    assert sorted(path.name for path in folder.iterdir()) == ["config.json", "tokenizer.json"]
    # A second call must not take the cached folder for complete.
    assert client(download_model, name, ["model.safetensors", "pool/*.json"]) == folder
    assert (folder / "model.safetensors").read_bytes() == b"Weights"
    assert (folder / "pool/config.json").exists()


def test_offline_a_model_is_found_only_if_it_is_cached(hub, tmp_path):
    hub.create("org/mirrored", FILES, "model")
    hub.inject("/api/models/org/mirrored", failing(404), math.inf)
    with hub.client(tmp_path) as online, hub.client(tmp_path, HF_HUB_OFFLINE="1") as offline:
        for name in ("org/some", "org/mirrored"):
            folder = online(download_model, name, ["config.json"])
            assert offline(download_model, name, ["config.json"]) == folder
        with pytest.raises(montok.OfflineError):
            offline(download_model, "org/some", ["tokenizer.json"])


def test_a_model_needs_no_cache_to_write_to(hub, tmp_path):
    (tmp_path / "file").touch()  # Not even root can make a folder in it.
    with hub.client(tmp_path / "hf", HF_HUB_CACHE=str(tmp_path / "file/hub")) as client:
        folder = client(download_model, "org/some", ["*.json"])
        assert sorted(path.name for path in folder.iterdir()) == ["config.json", "tokenizer.json"]


def test_a_model_is_not_taken_from_the_part_that_an_unwritable_cache_has(hub, tmp_path):
    cache = tmp_path / "hub/models--org--some"
    folder = cache / "snapshots" / hub.repo("org/some", "model").resolve()
    folder.mkdir(parents=True)
    (folder / "config.json").write_bytes(FILES["config.json"])
    for blocked in (cache / "trees", cache.parent / ".locks"):
        blocked.touch()
    with hub.client(tmp_path) as client, pytest.raises(montok.MontokError, match="HF_HUB_CACHE"):
        client(download_model, "org/some", ["*.json"])
