"""An unset shell variable gives an empty name, which must not stand for another suite."""

import pytest

import montok
import montok_publisher
from support import ENGLISH

NAME = "bpe_eng_latn_300_1kb_unscaled"


@pytest.fixture(autouse=True)
def another_suite_is_the_default(no_default_suite, suite, monkeypatch):
    monkeypatch.setenv("MONTOK_REPO", str(suite))
    monkeypatch.chdir(suite)


@pytest.mark.parametrize(
    "command",
    [
        ["validate", ""],
        ["card", ""],
        ["list", "--repo", ""],
        ["fetch", NAME, "--out", "fetched", "--repo", ""],
        ["show", NAME, "--text", "a", "--repo", ""],
        ["eval", NAME, "--corpus", ENGLISH, "--repo", ""],
    ],
    ids=lambda command: command[0],
)
def test_a_command_refuses_an_empty_name(cli, command):
    result = cli(*command)
    assert (result.exit_code, "The suite has no name" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "call",
    [
        lambda: montok.load(NAME, repo=""),
        lambda: montok.available(repo=""),
        lambda: montok_publisher.validate_suite(""),
    ],
)
def test_a_function_refuses_an_empty_name(call):
    with pytest.raises(montok.InputError, match="The suite has no name"):
        call()
