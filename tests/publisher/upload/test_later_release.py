"""Publishing a suite, or to a repo, in which a later release has written."""

import json
import shutil

import pytest

from montok_publisher.steps.write import refresh_card
from support import write_recipe
from support.hub_fixtures import *  # noqa: F403
from support.hub_fixtures import indexed
from support.hub_server import run_cli
from support.later_release import KEY, MANIFEST, NEW_TYPE, add_later_parts, assert_holds_all_of
from support.made_up_suites import write_suite

PATH = f"newtype_tokenizers/{NEW_TYPE}.json"


@pytest.fixture
def later(built_suite, tmp_path):
    """Makes a copy of the suite with a later release's parts. Returns its folder and manifest."""

    def later(salt=""):
        folder = shutil.copytree(built_suite, tmp_path / f"later{salt}")
        document = add_later_parts(folder, salt)
        refresh_card(folder)
        return folder, document

    return later


@pytest.mark.parametrize("later_first", [False, True])
def test_they_arrive_with_their_files_and_stay(hub, name, publish, later, suite, later_first):
    folder, document = later()
    for each in (folder, suite) if later_first else (suite, folder):
        publish(each)
    repo = hub.repo(name)
    assert_holds_all_of(repo.files()[MANIFEST], document)
    assert repo.files()[PATH] == (folder / PATH).read_bytes()
    assert indexed(repo) == repo.names()
    assert all("is up to date" in publish(each) for each in (folder, suite))


def test_they_are_counted_when_a_language_spans_commits(
    hub, name, publish, later, language, monkeypatch
):
    monkeypatch.setattr(hub, "files_in_a_commit", 100)
    folder, _ = later()
    publish(write_suite(folder, language("afr_latn", range(1, 93))))
    repo = hub.repo(name)
    assert [len(repo.names(commit)) for commit in repo.commits] == [0, 0, 97, 98, 98]


def test_a_key_alone_is_a_change(hub, name, publish, suite):
    publish(suite)
    document = json.loads((suite / MANIFEST).read_bytes())
    document["tokenizers"][0]["files"][0][KEY] = 1
    (suite / MANIFEST).write_text(json.dumps(document))
    publish(suite)
    assert json.loads(hub.repo(name).files()[MANIFEST]) == document


def test_their_ids_change_only_when_told(hub, name, publish, later):
    folder, document = later()
    publish(folder)
    document["targets"][-1]["name"] = NEW_TYPE.replace("310", "320")
    (folder / MANIFEST).write_text(json.dumps(document))
    assert f"target_tokens=200 loads {NEW_TYPE}" in publish(folder, status=2)

    other, document = later(salt="other")
    assert "with other bytes" in publish(other, status=2)
    assert f"Overwrites {NEW_TYPE}" in publish(other, "--overwrite")
    assert json.loads(hub.repo(name).files()[MANIFEST]) == document


def test_nothing_is_sent_if_one_of_their_files_is_missing(hub, publish, later):
    folder, _ = later()
    (folder / PATH).unlink()
    assert f"{NEW_TYPE}.json is missing" in publish(folder, status=1)
    assert not any(request.startswith(("POST", "PUT")) for request in hub.requests)


def test_a_suite_that_has_them_is_tagged(cli, client, hub, name, publish, later, tmp_path):
    folder, document = later()
    recipe = write_recipe(tmp_path)
    assert cli("build", recipe, "--out", folder).exit_code == 0
    publish(folder)
    code, output = client(run_cli, "tag", recipe, "--repo", name, "--tag", "v1")
    assert code == 0, output
    assert_holds_all_of(hub.repo(name).files("v1")[MANIFEST], document)


def test_a_language_may_have_nothing_else(hub, name, publish, later):
    folder, document = later()
    for entry in document["tokenizers"][:2]:
        (folder / entry["files"][0]["path"]).unlink()
    del document["tokenizers"][:2], document["skipped"][0], document["targets"][0]
    (folder / MANIFEST).write_text(json.dumps(document))
    refresh_card(folder)
    publish(folder)
    files = hub.repo(name).files()
    assert json.loads(files[MANIFEST]) == document
    assert NEW_TYPE in files["README.md"].decode()
