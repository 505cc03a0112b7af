"""Checks before a publish, checks of what was published, and taking it back."""

import shutil
from dataclasses import replace
from unittest import mock

import pytest
import yaml
from huggingface_hub import DatasetCard

import montok
from montok_manifests.manifest import Manifest
from montok_publisher import Job, retire, tag_commit
from montok_publisher.upload import branch
from montok_publisher.upload import suite as upload
from support import ENGLISH, write_recipe
from support.hub_fixtures import *  # noqa: F403
from support.hub_fixtures import indexed
from support.hub_repos import Stored
from support.hub_routes import TRUSTED
from support.hub_server import READER, STRANGER, dropping, failing, run_cli
from support.made_up_suites import write_suite

SMALL, LARGE = (f"bpe_eng_latn_{vocab}_1kb_unscaled" for vocab in (300, 350))
PATH = f"bpe_unscaled_tokenizers/{LARGE}.json"


@pytest.mark.parametrize(
    ("given", "nearest"),
    [("apache2", "apache-2.0"), ("CC BY-SA 4.0", "cc-by-sa-4.0"), ("MIT License", "mit")],
)
def test_the_nearest_licence_id_is_suggested(given, nearest):
    with pytest.raises(montok.InputError, match=rf"Did you mean {nearest}\?"):
        Job(ENGLISH, "eng_latn", license=given)


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_a_card_that_the_hub_refuses_stops_everything(
    hub, name, publish, language, tmp_path, options
):
    manifest, files = language("afr_latn")
    entry = replace(manifest.tokenizers[0], license="apache2")
    write_suite(tmp_path, (Manifest("afr_latn", (entry,)), files))
    assert "must be one of" in publish(tmp_path, *options, status=2)
    assert ("dataset", name) not in hub.repos


@pytest.mark.parametrize(
    ("exists", "token", "message"),
    [
        (True, READER, "does not allow this"),
        (True, "hf_expired_secret", "no valid token"),
        (False, READER, "cannot create it"),
        (False, STRANGER, "may write in org"),
    ],
)
def test_a_dry_run_and_the_shards_check_the_token(
    hub, client, name, publish, suite, tmp_path, exists, token, message
):
    if exists:
        hub.create(name, {})
    assert message in publish(suite, "--dry-run", status=2, HF_TOKEN=token)
    status, output = client(
        run_cli, "shards", write_recipe(tmp_path), "--repo", name, HF_TOKEN=token
    )
    assert (status, message in output) == (2, True)


def test_trusted_publishing_is_named_if_refused_and_works_if_not(hub, name, publish, suite):
    trusted = {"HF_TOKEN": None, "HF_OIDC_RESOURCE": f"datasets/{name}"}
    assert "refused trusted publishing" in publish(suite, status=2, **trusted, HF_OIDC_ID_TOKEN="x")
    assert "cannot create one" in publish(suite, status=2, **trusted, HF_OIDC_ID_TOKEN=TRUSTED)
    repo = hub.create(name, {})
    publish(suite, **trusted, HF_OIDC_ID_TOKEN=TRUSTED)
    assert len(indexed(repo)) == 4


def test_a_published_suite_is_validated_without_its_tokenizers(hub, client, name, publish, suite):
    publish(suite)
    for options, downloads in (([], False), (["--full"], True)):
        hub.requests.clear()
        status, output = client(run_cli, "validate", name, *options)
        assert (status, f"{name} is valid. Tokenizers: 4." in output) == (0, True), output
        assert any("_tokenizers" in request for request in hub.requests) == downloads


@pytest.mark.parametrize(
    ("path", "damage", "fault"),
    [
        (PATH, lambda old: None, "is missing"),
        (PATH, lambda old: old[::-1], "does not have the SHA-256"),
        ("index.jsonl", lambda old: old.partition(b"\n")[2], "does not match"),
        ("README.md", lambda old: old.replace(b"4 mono", b"3 mono"), "does not match"),
        ("README.md", lambda old: None, "is missing"),
        ("plots/montok-size-curve.svg", lambda old: None, "does not match"),
    ],
)
def test_damage_is_found_and_not_tagged(hub, client, name, publish, suite, path, damage, fault):
    publish(suite, "--tag", "v1")
    repo = hub.repo(name)
    damaged = repo.commit({path: damage(repo.files()[path])})
    status, output = client(run_cli, "validate", name)
    assert (status, f"{path} {fault}" in output, "Faults: 1." in output) == (1, True, True)
    with pytest.raises(montok.ValidationError, match="was not tagged"):
        client(tag_commit, name, "v2", damaged)
    assert client(run_cli, "validate", name, "--revision", "v1")[0] == 0
    publish(suite, "--overwrite", "--tag", "v2")
    del repo.commits[damaged]


def test_a_publish_does_not_tag_what_another_left_broken(
    hub, name, publish, suite, language, tmp_path
):
    publish(suite)
    repo = hub.repo(name)
    repo.commit({PATH: None})
    more = write_suite(tmp_path / "more", language("afr_latn"))
    assert f"{PATH} is missing" in publish(more, "--tag", "v1", status=1)
    assert hub.repos.pop(("dataset", name)).tags == {}


def test_metadata_from_the_hub_survives(hub, client, name, publish, suite, language, tmp_path):
    publish(suite)
    repo = hub.repo(name)
    card = DatasetCard(repo.files()["README.md"].decode())
    card.data.tags.insert(0, "africa")
    card.data.language.append("multilingual")
    card.data.pretty_name, card.data["extra_gated_prompt"] = "Ours", "Be kind"
    repo.commit({"README.md": str(card).encode()})
    assert client(run_cli, "validate", name)[0] == 0
    publish(write_suite(tmp_path / "more", language("afr_latn")), "--tag", "v1")
    data = DatasetCard(repo.files()["README.md"].decode()).data
    assert (data.pretty_name, data["extra_gated_prompt"]) == ("Ours", "Be kind")
    assert (data.tags[0], data.language) == ("africa", ["afr", "ben", "eng", "multilingual"])
    assert "is up to date" in publish(suite)


def test_norwegian_stays_a_language_in_the_card(hub, name, publish, suite, language, tmp_path):
    publish(suite)
    repo = hub.repo(name)
    repo.commit({"README.md": repo.files()["README.md"].replace(b"\n- eng\n", b"\n- eng\n- no\n")})
    publish(write_suite(tmp_path / "more", language("afr_latn")))
    header = yaml.load(repo.files()["README.md"].split(b"---\n")[1], yaml.BaseLoader)
    assert header["language"] == ["afr", "ben", "eng", "no"]


@pytest.mark.parametrize("delete", [False, True])
def test_a_retirement_reaches_the_hub_and_outlasts_an_old_copy(
    hub, client, name, publish, suite, tmp_path, delete
):
    publish(suite, "--tag", "v1")
    copy, repo = shutil.copytree(suite, tmp_path / "copy"), hub.repo(name)
    retire(LARGE, repo=suite, reason="Bad", use=SMALL, delete=delete)
    assert (f"Deletes {PATH}" in publish(suite, "--tag", "v2")) == delete
    assert (PATH in repo.files(), LARGE in indexed(repo)) == (not delete, False)
    status, output = client(run_cli, "fetch", LARGE, "--repo", name, "--out", tmp_path / "out")
    assert (status, f"Bad. Use {SMALL} instead." in output) == (2 * delete, True)
    assert client(montok.load, LARGE, repo=name, revision="v1").get_vocab_size() == 350

    assert "is up to date" in publish(suite)
    output = publish(copy)
    assert ("is up to date" in output, "Only --overwrite" in output) == (True, True)
    publish(copy, "--overwrite")
    assert repo.files() == repo.files("v1")


def test_a_hub_that_takes_no_large_commit_gets_small_ones(
    hub, name, publish, language, tmp_path, monkeypatch
):
    sizes = {"afr_latn": 98, "amh_ethi": 110, "ben_beng": 3}
    write_suite(tmp_path, *(language(lang, range(1, n + 1)) for lang, n in sizes.items()))
    hub.inject("/commit/", failing(504), after=1)
    publish(tmp_path)
    repo = hub.repo(name)
    assert [len(repo.names(commit)) for commit in repo.commits] == [0, 0, 94, 187, 211]
    assert ["README.md" in tree for tree in repo.commits.values()] == [False] * 4 + [True]
    assert len(hub.uploads) == 211

    monkeypatch.setattr(hub, "files_in_a_commit", 100)
    retire(montok.available(lang="amh_ethi", repo=tmp_path), repo=tmp_path, reason="x", delete=True)
    publish(tmp_path, "--tag", "v1")
    assert (len(indexed(repo)), sum("_tokenizers" in path for path in repo.files())) == (101, 101)


def _publish_in_commits_of_8_or_14(folder, repo):
    with mock.patch.multiple(branch, FILES_IN_A_COMMIT=14, FILES_IN_A_SMALL_COMMIT=8):
        upload.publish(folder, repo)


@pytest.mark.parametrize("fault", [failing(502), dropping], ids=["502", "dropped"])
def test_after_one_large_commit_fails_no_other_is_tried(
    hub, client, name, language, tmp_path, fault
):
    write_suite(tmp_path, *(language(lang, range(1, 6)) for lang in ("afr_latn", "amh_ethi")))
    hub.inject("/commit/", fault, after=1)
    client(_publish_in_commits_of_8_or_14, tmp_path, name)
    repo = hub.repo(name)
    assert [len(repo.names(commit)) for commit in repo.commits] == [0, 0, 2, 4, 5, 7, 9, 10]


def test_a_short_name_loads_as_in_the_folder_however_the_commits_fall(
    client, name, language, tmp_path
):
    write_suite(tmp_path, language("afr_latn", [*range(1, 10), 300, *range(900, 910)]))
    client(_publish_in_commits_of_8_or_14, tmp_path, name)
    assert "_300mb_" in client(montok.locate, "bpe_afr_latn_300", repo=name).name


def test_a_gated_repos_masked_hashes_do_not_outlast_a_login(
    hub, client, name, suite, tmp_path, monkeypatch
):
    monkeypatch.setattr(hub, "open_when_gated", ("revision", "tree"))
    hub.create(name, {PATH: Stored((suite / PATH).read_bytes(), lfs=True)}, gated=True)
    fetch = "fetch", LARGE, "--repo", name, "--out", tmp_path / "out"
    assert "it is gated" in client(run_cli, *fetch, HF_TOKEN=None)[1]
    assert client(run_cli, *fetch)[0] == 0
