import math
import signal
import subprocess
import sys
import threading
import time

import pytest

from support import snapshot
from support.hub_fixtures import *  # noqa: F403
from support.hub_fixtures import indexed
from support.hub_server import WRITER, dropping, failing, losing_the_reply, run_cli
from support.made_up_suites import write_suite


def assert_complete(hub, name, revision="v1", commits=4):
    """Four tokenizers, each sent once, in no more commits than a run without faults takes."""
    repo = hub.repo(name)
    assert indexed(repo, revision) == repo.names(revision)
    assert len(repo.names(revision)) == len(hub.uploads) == len(set(hub.uploads)) == 4
    assert len(repo.commits) == commits


@pytest.fixture
def start(hub, name, tmp_path):
    """`montok publish` as a process, with a cache of its own. None outlives the test."""
    processes = []

    def start(folder, *options):
        command = [sys.executable, "-m", "montok_publisher", "publish", folder, "--repo", name]
        environment = hub.environment(tmp_path / f"hf{len(processes)}", WRITER)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        processes.append(subprocess.Popen([*command, *options], env=environment, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def test_server_errors_are_outlasted(hub, name, publish, suite):
    for request in ("/create", "/commit/", "PUT", "/validate-yaml"):
        hub.inject(request, failing(503))
    publish(suite, "--tag", "v1")
    assert [fault.times for fault in hub.faults] == [0] * 4
    assert_complete(hub, name)


@pytest.mark.parametrize("header", [{"RateLimit": '"api";r=0;t=1'}, {"Retry-After": "1"}])
def test_a_rate_limit_is_waited_out(hub, name, publish, suite, header):
    """The server keeps to its limit, so a client that came back early would be told twice."""
    times = []

    def for_a_second(respond):
        times.append(time.monotonic())
        return respond() if times[-1] - times[0] >= 1 else failing(429, **header)(respond)

    hub.inject("/commit/", for_a_second, times=math.inf)
    assert publish(suite, "--tag", "v1").count("rate limit is used up") == 1
    assert_complete(hub, name)


def test_lost_replies_repeat_nothing(hub, name, publish, suite):
    hub.inject("/commit/|/tag/", losing_the_reply, times=math.inf)
    publish(suite, "--tag", "v1")
    assert sum("/commit/" in request or "/tag/" in request for request in hub.requests) == 4
    assert_complete(hub, name)


def test_a_lost_reply_opens_no_second_pull_request(hub, name, publish, suite):
    hub.inject("/commit/", losing_the_reply)
    publish(suite, "--pr")
    assert len(hub.repo(name).pull_requests) == 1
    assert_complete(hub, name, "refs/pr/1")


def test_a_hung_connection_is_given_up(hub, name, publish, suite):
    hub.inject("/commit/", hub.hang, after=1)
    assert "did not answer in time" in publish(suite, "--tag", "v1", MONTOK_HUB_TIMEOUT="1")
    assert_complete(hub, name)


def test_a_hub_that_stays_away_ends_in_a_message(hub, client, name):
    hub.inject("", dropping, times=math.inf)
    status, output = client(run_cli, "list", "--repo", name)
    assert (status, "Check the connection" in output) == (1, True)


def test_a_refused_upload_is_explained_without_its_signed_address(hub, name, publish, suite):
    hub.inject("PUT", failing(400))
    assert "refused a request" in publish(suite, status=1)
    publish(suite, "--tag", "v1")
    assert_complete(hub, name)


@pytest.mark.parametrize(
    ("signal_number", "lands"), [(signal.SIGINT, False), (signal.SIGKILL, True)], ids=str
)
def test_a_rerun_finishes_what_a_signal_cut_short(
    hub, name, publish, start, suite, signal_number, lands
):
    def with_a_signal(respond):
        if lands:
            respond()
        process.send_signal(signal_number)
        process.wait()

    hub.inject("/commit/", with_a_signal, after=1)
    process = start(suite, "--tag", "v1")
    assert "Traceback" not in process.communicate()[0]
    assert (process.returncode != 0, len(hub.repo(name).names())) == (True, 4 * lands)
    publish(suite, "--tag", "v1")
    assert_complete(hub, name)


def test_publishers_at_once_all_keep_their_entries(hub, name, start, language, tmp_path):
    # Their first commits are held until all three have the same parent.
    gate = threading.Barrier(3, timeout=60)

    def together(respond):
        gate.wait()
        return respond()

    hub.create(
        name, {".gitattributes": b"bpe_unscaled_tokenizers/** filter=lfs diff=lfs merge=lfs -text"}
    )
    hub.inject("/commit/", together, times=3)
    shards = language("afr_latn", [1, 2]), language("afr_latn", [3]), language("amh_ethi")
    processes = [start(write_suite(tmp_path / str(i), shard)) for i, shard in enumerate(shards)]
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * 3, outputs
    repo = hub.repo(name)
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
