"""The release workflow's own commands, run as a runner would, against the loopback Hub."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from montok.suites.stores import open_store
from montok_publisher.build import build_suite
from montok_publisher.recipe import load_recipe
from montok_publisher.steps.plan import optimal_sizes, shard_of
from montok_publisher.upload.branch import FILES_IN_A_COMMIT
from montok_publisher.upload.tags import gaps_in
from support import ROOT, SAMPLE, needs_posix_shell, write_recipe
from support.hub_crowd import publish_together
from support.hub_fixtures import *  # noqa: F403
from support.hub_fixtures import indexed
from support.hub_server import WRITER, serving
from support.made_up_suites import write_suite

WORKFLOWS = ROOT / ".github/workflows"
WORKFLOW = yaml.safe_load((WORKFLOWS / "release.yml").read_text())
GRIDS = {"bpe": {"vocab": [300, 9000], "target_tokens": [10, "bpe_eng_latn_300_1kb_unscaled"]}}
TAG = "v1$(touch-pwned)"


class Context(SimpleNamespace):
    def __getattr__(self, name):
        return ""


def evaluated(template, **contexts):
    """The few expressions that the workflow's `env` blocks use."""
    expression = re.fullmatch(r"\$\{\{ (.*) \}\}", template)[1]
    python = expression.replace("||", "or").replace("&&", "and").replace("!", "not ")
    return eval(python, {"format": str.format, "vars": Context(), **contexts})


def run_job(job, hub, checkout, shard=""):
    """Every step but the installation. Returns the exit statuses, the output and the outputs."""
    runner = checkout / f"runner-{job}-{shard[:1]}"
    runner.mkdir(exist_ok=True)
    contexts = {
        "inputs": Context(recipe="my recipe.yaml", repo="org/suite", shards="5"),
        "github": Context(event=Context(release=Context(tag_name=TAG))),
        "secrets": Context(HF_TOKEN=WRITER),
        "matrix": Context(shard=shard),
    }
    shared = {key: evaluated(value, **contexts) for key, value in WORKFLOW["env"].items()}
    machine = {
        "RUNNER_TEMP": str(runner),
        "GITHUB_OUTPUT": str(runner / "outputs"),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    statuses, output = [], ""
    for step in WORKFLOW["jobs"][job]["steps"]:
        if "run" in step and "pip install" not in step["run"]:
            own = step.get("env", {}).items()
            own = {key: evaluated(value, env=Context(**shared), **contexts) for key, value in own}
            result = subprocess.run(
                ["bash", "-e", "-c", step["run"]],
                cwd=checkout,
                env=hub.environment(runner / "hf", **shared, **machine, **own),
                capture_output=True,
                text=True,
            )
            statuses.append(result.returncode)
            output += result.stdout + result.stderr
    assert WRITER not in output
    return statuses, output, runner / "outputs"


@needs_posix_shell
def test_a_release_is_tagged_only_once_every_shard_has_published(tmp_path):
    shutil.copy(SAMPLE / "train/eng_latn.txt", tmp_path)
    recipe = write_recipe(tmp_path, corpus="{lang}.txt", tokenizers=GRIDS)
    recipe.rename(tmp_path / "my recipe.yaml")
    with serving() as hub, ThreadPoolExecutor() as runners:
        statuses, _, outputs = run_job("plan", hub, tmp_path)
        shards = json.loads(outputs.read_text().removeprefix("shards="))
        assert (statuses, shards) == ([0], ["1/2", "2/2"])

        builds = runners.map(lambda shard: run_job("build", hub, tmp_path, shard)[0], shards)
        assert list(builds) == [[1, 0], [0, 0]]
        statuses, output, _ = run_job("tag", hub, tmp_path)
        assert (statuses, hub.repo("org/suite").tags) == ([1], {})
        assert "not tagged: afr_latn failed." in output

        shutil.copy(SAMPLE / "train/afr_latn.txt", tmp_path)
        assert run_job("build", hub, tmp_path, "1/2")[0] == [0, 0]
        statuses, output, _ = run_job("tag", hub, tmp_path)
        assert statuses == [0], output
        assert "Loaded bpe_eng_latn_300_1kb_unscaled: 300 entries" in output
        published = hub.repo("org/suite").files(TAG)

    build_suite(load_recipe(tmp_path / "my recipe.yaml").jobs, tmp_path / "local")
    for path in (tmp_path / "local").rglob("*.*"):
        if path.name != "README.md":  # On the Hub, its snippets name the repo.
            assert published[path.relative_to(tmp_path / "local").as_posix()] == path.read_bytes()


def test_montoks_recipe_takes_under_100_commits_in_25_shards(hub, client, name, language, tmp_path):
    jobs = load_recipe(ROOT / "examples/montok.yaml").jobs
    folders = []
    for index in range(1, 26):
        shard = shard_of(jobs, f"{index}/25")
        files = sum(len(job.names(0)) + optimal_sizes(job) for job in shard)
        # If the Hub takes so many files, each shard is one commit, and a small one stands for it.
        assert files + len({job.language for job in shard}) + 5 <= FILES_IN_A_COMMIT
        folders.append(write_suite(tmp_path / str(index), language(shard[0].language)))
    seconds = client(publish_together, folders, name)
    repo = hub.repo(name)
    assert (len(indexed(repo)), len(repo.commits)) == (25, 27)
    commits = sum("/commit/" in request for request in hub.requests)
    print(f"Commit requests: {commits}. Minutes: {seconds / 60:.0f}.")
    assert commits < 100
    assert seconds < 2 * 3600


@pytest.mark.parametrize(
    ("override", "gap"),
    [
        ("languages=eng_latn,kaz_cyrl", "kaz_cyrl is missing"),
        ("tokenizers.bpe.vocab=300,310", "bpe_eng_latn_310_*_unscaled is missing"),
        ("min_frequency=3", "bpe_eng_latn_300_*_unscaled is missing, or has other settings"),
        ("size=2kb", "bpe_eng_latn_300_2kb_unscaled is missing"),
        ("floors.max_tokens=120", "not built whole from this recipe"),
        ("eval=other.txt", "not built whole from this recipe"),
        ("corpus=other.txt", "not built whole from this recipe"),
        ("tokenizers.bpe.target_tokens=11", "no chosen size for the target 11"),
    ],
)
def test_what_a_suite_lacks_is_named(tmp_path, override, gap):
    recipe = write_recipe(tmp_path, languages="eng_latn", tokenizers=GRIDS)
    build_suite(load_recipe(recipe).jobs, tmp_path / "suite")
    (manifest,) = open_store(tmp_path / "suite").manifests()
    assert list(gaps_in([manifest], load_recipe(recipe).jobs)) == []
    assert gap in " ".join(gaps_in([manifest], load_recipe(recipe, [override]).jobs))
    below = replace(manifest, skipped=(replace(manifest.skipped[0], failed=True),))
    assert list(gaps_in([below], load_recipe(recipe).jobs)) == [
        "bpe_eng_latn_9000_*_unscaled missed a quality threshold"
    ]


def test_no_expression_is_inside_a_shell_line_and_permissions_are_the_least():
    jobs = WORKFLOW["jobs"]
    assert not any("${{" in step.get("run", "") for job in jobs.values() for step in job["steps"])
    assert WORKFLOW["permissions"] == {}
    for name in ("plan", "build", "tag"):
        assert jobs[name]["permissions"] == {"contents": "read", "id-token": "write"}


@pytest.mark.parametrize("job", ["plan", "build", "tag"])
@pytest.mark.parametrize(("token", "resource"), [("", "datasets/org/suite"), ("hf_x", "")])
def test_trusted_publishing_is_used_unless_there_is_a_token(job, token, resource):
    *_, step = (step for step in WORKFLOW["jobs"][job]["steps"] if "run" in step)
    template = step["env"]["HF_OIDC_RESOURCE"]
    contexts = {"secrets": Context(HF_TOKEN=token), "env": Context(REPO="org/suite")}
    assert evaluated(template, **contexts) == resource
