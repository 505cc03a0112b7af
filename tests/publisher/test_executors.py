import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import dask
import distributed
import pytest

import montok
from montok.runtime.workers import Resources
from montok.suites.stores import open_store
from montok_publisher.build import build_suite
from montok_publisher.executors import Dask, Slurm
from montok_publisher.recipe import load_recipe
from montok_publisher.steps.plan import shard_of
from support import SAMPLE, needs_posix_shell, needs_signals, snapshot, write_recipe

REFERENCE = "bpe_eng_latn_300_1kb_unscaled"
GRIDS = {
    "bpe": {"vocab": [300, 320], "target_tokens": [REFERENCE]},
    "unigram": {"vocab": [300]},
    "superbpe": {"vocab": [320]},
}
LANGUAGES = ["afr_latn", "eng_latn", "kaz_cyrl"]


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    """With relative paths, which a worker must take from here."""
    (tmp_path / "text").mkdir()
    for lang in LANGUAGES:
        (tmp_path / f"text/{lang}.txt").write_bytes((SAMPLE / f"train/{lang}.txt").read_bytes())
    monkeypatch.chdir(tmp_path)
    return write_recipe(
        tmp_path, languages=LANGUAGES, corpus="text/{lang}.txt", tokenizers=GRIDS
    ).name


@pytest.fixture
def local(recipe, tmp_path):
    assert not any(outcome.failed for outcome in build_suite(load_recipe(recipe).jobs, "local"))
    return snapshot(tmp_path / "local")


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        yield cluster


def test_shards_at_the_same_time_give_the_bytes_of_one_build(recipe, local, tmp_path):
    jobs = load_recipe(recipe).jobs
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: build_suite(shard_of(jobs, f"{i}/4"), "suite"), range(1, 5)))
    assert snapshot(tmp_path / "suite") == local


def test_a_shard_alone_makes_the_reference_that_it_needs(cli, recipe, local, tmp_path):
    assert cli("build", recipe, "--shard", "3/3", "--out", "suite").exit_code == 0
    shard = snapshot(tmp_path / "suite")
    assert list(map(str, montok.available(lang="eng_latn", repo="suite"))) == [REFERENCE]
    assert shard["manifests/kaz_cyrl.json"] == local["manifests/kaz_cyrl.json"]
    assert "manifests/afr_latn.json" not in shard


def holder_of(path, pids, outcomes):
    while not outcomes.done():
        for pid in pids:
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(FileNotFoundError):  # The worker has closed this one meanwhile.
                    if descriptor.readlink() == path:
                        return pid
    pytest.fail(f"The build ended before it opened {path}: {outcomes.result()}")


@pytest.mark.skipif(sys.platform != "linux", reason="finds the worker through /proc")
def test_dask_gives_the_same_bytes_although_a_worker_is_killed(cluster, recipe, local, tmp_path):
    with distributed.Client(cluster) as client:
        pids = list(client.run(os.getpid).values())
    # Whichever worker takes this language waits on the pipe, and is killed there.
    pipe = tmp_path / "text/kaz_cyrl.txt"
    text = pipe.rename(tmp_path / "aside")
    os.mkfifo(pipe)
    jobs, executor = load_recipe(recipe).jobs, Dask(cluster.scheduler_address)
    with ThreadPoolExecutor() as pool:
        outcomes = pool.submit(build_suite, jobs, "suite", executor=executor)
        with pipe.open("r+b", buffering=0):  # "wb" would hang if the build failed early.
            victim = holder_of(pipe, pids, outcomes)
            text.replace(tmp_path / "whole")
            os.kill(victim, signal.SIGSTOP)
            (tmp_path / "whole").replace(pipe)
            os.kill(victim, signal.SIGKILL)
    assert [outcome.failed for outcome in outcomes.result()] == [False] * 3
    assert snapshot(tmp_path / "suite") == local


def test_a_failed_language_on_dask_is_recorded_as_it_is_here(cli, cluster, recipe, tmp_path):
    (tmp_path / "text/afr_latn.txt").unlink()
    on_dask = "--executor", "dask", "--scheduler", cluster.scheduler_address
    assert cli("build", recipe, "--out", "suite", *on_dask).exit_code == 1
    assert cli("build", recipe, "--out", "local").exit_code == 1
    assert snapshot(tmp_path / "suite") == snapshot(tmp_path / "local")
    assert open_store("suite").manifest("afr_latn").failure.startswith("afr_latn.txt is not")


@pytest.mark.parametrize(
    "options",
    ["dask --workers 1", pytest.param("slurm --slurm cluster=local", marks=needs_signals)],
)
def test_a_cluster_that_the_command_starts_gives_the_same_bytes(recipe, local, tmp_path, options):
    command = [sys.executable, "-m", "montok_publisher", "build", recipe, "--out", "suite"]
    result = subprocess.run(
        [*command, "--executor", *options.split()], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout.count(" trained")) == (0, 3), result.stderr
    assert snapshot(tmp_path / "suite") == local


@needs_posix_shell
def test_sbatch_gets_our_defaults_and_the_users_options(cli, recipe, tmp_path, monkeypatch):
    for program in ("srun", "sbatch"):
        (tmp_path / program).write_text('#!/bin/sh\ncp "$1" script\necho no such queue >&2\nexit 1')
        (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    options = "--executor slurm --slurm partition=cpu --slurm time=1:00:00 --memory 12gb"
    result = cli("build", recipe, "--out", "suite", *options.split())
    assert result.exit_code == 2
    assert "Slurm refused the jobs: no such queue" in result.stderr
    lines = (tmp_path / "script").read_text().splitlines()
    for option in ("partition=cpu", "time=1:00:00", "mem=12000M", "cpus-per-task=4"):
        assert f"#SBATCH --{option}" in lines


def running_out_of_time(memory_limit):
    """As a build does, it goes on after an error."""
    with suppress(Exception):
        signal.raise_signal(signal.SIGUSR2)


def memory_limit_of_job(memory_limit):
    return memory_limit


@needs_signals
def test_slurms_limits_reach_the_job_and_its_time_limit_ends_it(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "4096")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    waves = [{"slow": running_out_of_time, "quick": memory_limit_of_job}]
    results = dict(Slurm(cluster="local").run(waves, tmp_path / "suite", Resources()))
    assert "at its time limit" in str(results["slow"])
    assert results["quick"] == 4 * 2**30


def test_a_dask_worker_that_is_killed_for_memory_says_so(tmp_path):
    def greedy(memory_limit):
        held = b"x" * memory_limit
        return threading.Event().wait(60) or len(held)

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(n_workers=1, memory_limit="300MB", **options) as cluster,
    ):
        ((_, result),) = Dask(cluster.scheduler_address).run([{"a": greedy}], tmp_path, Resources())
    assert "memory limit of 300mb. Start fewer workers, with `--memory-limit 0`" in str(result)


def test_a_scheduler_that_does_not_answer_is_named(cli, recipe):
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        result = cli("build", recipe, "--out", "s", "--executor", "dask", "--scheduler", address)
    assert result.exit_code == 2
    assert f"No Dask scheduler answers at {address}" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--shard 0/2", "I from 1 to N"),
        ("--shard 3", "I from 1 to N"),
        ("--workers 2", "need --executor dask"),
        ("--executor slurm --slurm cpu", "KEY=VALUE"),
        (
            "per_language.eng_latn.tokenizers.bpe.target_tokens=bpe_afr_latn_300_2kb_unscaled",
            "each other",
        ),
    ],
)
def test_a_bad_placement_says_how_to_fix_it(cli, recipe, options, message):
    result = cli("build", recipe, "--out", "suite", *options.split())
    assert result.exit_code == 2
    assert message in result.stderr
