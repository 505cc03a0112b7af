"""Each test runs twice: with large files sent by Xet, as is the default, and by LFS."""

import math
import signal
import subprocess
import sys

import pytest

import montok
from support import needs_signals, snapshot
from support.hub_crowd import publish_together
from support.hub_fixtures import *  # noqa: F403
from support.hub_fixtures import indexed
from support.hub_server import (
    WRITER,
    dropping,
    failing,
    losing_the_reply,
    run_cli_without_waiting,
    serving,
)
from support.made_up_suites import write_suite

# The request that asks for leave to send a large file, one that sends it, and one that fetches it.
ASK, SEND, FETCH = "/lfs/objects/|/xet-write-token/", "PUT|/v1/shards", "GET /storage/|/xorb/"
# The client's own tries at one of those, before montok hears of the fault.
OWN_TRIES = 6


@pytest.fixture(scope="module", params=["xet", "lfs"])
def hub(request):
    with serving() as hub:
        hub.transport = request.param
        yield hub


@pytest.fixture(scope="module")
def unbroken(hub, client, built_suite):
    """What a run without faults leaves."""
    client(run_cli_without_waiting, "publish", built_suite, "--repo", "org/unbroken")
    assert any("/xet/" in request for request in hub.requests) == (hub.transport == "xet")
    return hub.repo("org/unbroken")


@pytest.fixture
def assert_complete(unbroken, hub, name):
    def assert_complete(revision="v1"):
        repo = hub.repo(name)
        files = repo.files(revision)
        card = files["README.md"].replace(name[4:].encode(), b"unbroken")
        assert files | {"README.md": card} == unbroken.files()
        assert len(repo.commits) == len(unbroken.commits)
        # Xet lists a file's chunks again after a fault, but LFS would send all of it.
        assert len(hub.uploads if hub.transport == "lfs" else set(hub.uploads)) == 4

    return assert_complete


@pytest.fixture
def start(hub, name, tmp_path):
    """`montok publish` as a process, with a cache of its own. None outlives the test."""
    processes = []

    def start(folder, *options):
        command = [sys.executable, "-m", "montok_publisher", "publish", folder, "--repo", name]
        environment = hub.environment(tmp_path / f"hf{len(processes)}", WRITER)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        # A shell's background job ignores Ctrl-C, and its children would inherit that.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        processes.append(subprocess.Popen([*command, *options], env=environment, **pipes))
        signal.signal(signal.SIGINT, before)
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def test_server_errors_are_outlasted(hub, publish, suite, assert_complete):
    for request in ("/auth-check", "/create", "/commit/", "/validate-yaml"):
        hub.inject(request, failing(503))
    for request in (ASK, SEND):
        hub.inject(request, failing(503), times=OWN_TRIES + 1)
    assert "The Hub is failing (503)" in publish(suite, "--tag", "v1")
    assert [fault.times for fault in hub.faults] == [0] * 6
    assert_complete()


@pytest.mark.parametrize(
    ("where", "header"),
    [("/commit/", {"RateLimit": '"api";r=0;t=290'}), (ASK, {"Retry-After": "290"})],
    ids=["commit", "upload"],
)
def test_a_rate_limit_is_waited_out(hub, publish, suite, assert_complete, header, where):
    hub.inject(where, failing(429, **header), times=OWN_TRIES + 1)
    assert "rate limit is used up" in publish(suite, "--tag", "v1")
    assert 290 <= max(publish.pauses) < 330
    assert_complete()


def test_lost_replies_repeat_nothing(hub, publish, suite, assert_complete):
    hub.inject("/commit/|/tag/", losing_the_reply, times=math.inf)
    publish(suite, "--tag", "v1")
    assert sum("/commit/" in request or "/tag/" in request for request in hub.requests) == 3
    assert_complete()


def test_a_lost_reply_opens_no_second_pull_request(hub, name, publish, suite, assert_complete):
    hub.inject("/commit/", losing_the_reply)
    publish(suite, "--pr")
    assert len(hub.repo(name).pull_requests) == 1
    assert_complete("refs/pr/1")


def test_a_hung_connection_is_given_up(hub, publish, suite, assert_complete):
    hub.inject("/commit/", hub.hang, after=1)
    assert "did not answer in time" in publish(suite, "--tag", "v1", MONTOK_HUB_TIMEOUT="1")
    assert_complete()


@pytest.mark.parametrize(
    ("where", "fault", "status", "message"),
    [
        (ASK, failing(403), 2, "the token does not allow this"),
        (SEND, failing(400), 1, "refused a request"),
        (SEND, dropping, 1, "Check the connection"),
    ],
    ids=["403", "400", "dropped"],
)
def test_a_failed_upload_is_explained_and_a_rerun_finishes(
    hub, publish, suite, assert_complete, where, fault, status, message
):
    hub.inject(where, fault, times=math.inf)
    assert message in publish(suite, status=status)
    hub.faults.clear()
    publish(suite, "--tag", "v1")
    assert_complete()


def test_a_failed_download_is_explained_and_a_rerun_finishes(hub, client, name, publish, suite):
    publish(suite)
    wanted = montok.available(repo=suite)[0]
    fetch = "fetch", wanted, "--repo", name, "--out", suite.parent / "out"
    hub.inject(FETCH, failing(503), times=math.inf)
    status, output, _ = client(run_cli_without_waiting, *fetch)
    assert (status, "The Hub is failing (503)" in output) == (1, True)
    hub.faults.clear()
    assert (
        client(montok.load, wanted, repo=name).to_str() == montok.load(wanted, repo=suite).to_str()
    )


def test_the_signature_of_a_url_stays_out_of_the_log(hub, start, suite):
    if hub.transport == "xet":
        pytest.skip("hf_xet logs to a file of its own")
    hub.inject("PUT /storage", failing(503))
    output = start(suite).communicate()[0]
    assert ("/storage/" in output, "secret" in output) == (True, False)


def test_a_hub_that_stays_away_ends_in_a_message(hub, client, name):
    hub.inject("", dropping, times=math.inf)
    status, output, _ = client(run_cli_without_waiting, "list", "--repo", name)
    assert (status, "Check the connection" in output) == (1, True)


@pytest.mark.parametrize(
    ("interrupts", "where", "after", "lands"),
    [
        pytest.param(True, "/commit/", 1, False, marks=needs_signals),
        (False, "/commit/", 1, True),
        (False, SEND, 0, True),
    ],
    ids=["interrupted", "killed at the commit", "killed while sending"],
)
def test_a_rerun_finishes_what_a_signal_cut_short(
    hub, publish, start, suite, assert_complete, interrupts, where, after, lands
):
    def with_a_signal(respond):
        if lands:
            respond()
        process.send_signal(signal.SIGINT) if interrupts else process.kill()
        process.wait()

    hub.inject(where, with_a_signal, after=after)
    process = start(suite, "--tag", "v1")
    assert "Traceback" not in process.communicate()[0]
    assert process.returncode != 0
    publish(suite, "--tag", "v1")
    assert_complete()


def test_publishers_at_once_all_keep_their_entries(hub, client, name, language, tmp_path):
    shards = language("afr_latn", [1, 2]), language("afr_latn", [3]), language("amh_ethi")
    folders = [write_suite(tmp_path / str(i), shard) for i, shard in enumerate(shards)]
    rule = b"bpe_unscaled_tokenizers/** filter=lfs diff=lfs merge=lfs -text"
    repo = hub.create(name, {".gitattributes": rule})
    client(publish_together, folders, name)
    assert sum("/commit/" in request for request in hub.requests) >= 5  # Two were refused.
    assert indexed(repo) == repo.names()
    assert len(repo.names()) == len(hub.uploads) == 4
    assert b"4 monolingual tokenizers" in repo.files()["README.md"]


def test_a_name_that_another_takes_meanwhile_is_not_overwritten(
    hub, name, publish, language, tmp_path
):
    theirs = write_suite(tmp_path / "theirs", language("afr_latn", salt="theirs"))
    files = {p: c for p, c in snapshot(theirs).items() if c}

    def after_another(respond):
        hub.repo(name).commit(files)
        return respond()

    hub.inject("/commit/", after_another, after=1)
    ours = write_suite(tmp_path / "ours", language("afr_latn"))
    assert "with other bytes" in publish(ours, status=2)
    assert files.items() <= hub.repo(name).files().items()
