import re
import shlex
import subprocess
import sys
import textwrap

import pytest

from montok_publisher.cli import main
from montok_publisher.recipe import load_recipe
from support import BENGALI, SAMPLE, lines_of

SLOW_TO_IMPORT = (
    "datasets distributed huggingface_hub.utils jinja2 numba numpy pyarrow pydantic rich.console "
    "sentencepiece submitit torch transformers"
)


@pytest.mark.parametrize("name", [None, *main.commands])
def test_help_has_examples_that_parse(cli, name):
    text = cli(*filter(None, [name, "--help"])).stdout.replace("\\\n", "")
    examples = [shlex.split(line) for line in re.findall(r"^ {4}montok (.*)", text, re.MULTILINE)]
    assert examples
    assert name is None or name in {example[0] for example in examples}
    for command, *arguments in examples:
        main.commands[command].make_context(command, arguments)  # Raises on an unknown flag.


def test_the_list_of_commands_gives_each_first_sentence_whole(cli):
    text = " ".join(cli("--help").stdout.split())
    for name, command in main.commands.items():
        assert f" {name} {re.split(r'(?<=[.])[ ]', ' '.join(command.help.split()))[0]}" in text


def test_the_recipe_in_the_help_of_build_loads(cli, tmp_path):
    recipe = re.search(r"^ +languages:.*?\n\n", cli("build", "-h").stdout, re.MULTILINE | re.DOTALL)
    (tmp_path / "recipe.yaml").write_text(textwrap.dedent(recipe[0]))
    assert len(load_recipe(tmp_path / "recipe.yaml").jobs) == 4


def test_help_imports_nothing_slow():
    program = """
import sys
from montok_publisher.cli import main
for name in main.commands:
    main([name, "--help"], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert run.stdout.count(b"Usage:") == len(main.commands)
    assert set(run.stderr.decode().split()) & set(SLOW_TO_IMPORT.split()) == set()


def test_a_flores_folder_scores_a_new_tokenizer_on_its_own_language(cli, tmp_path):
    options = ["--lang", "ben_Beng", "--vocab", 300, "--eval", SAMPLE / "eval", "--out", tmp_path]
    documents = len(lines_of(SAMPLE / "eval/ben_beng.txt"))
    assert f"ben_beng.txt ({documents} documents)" in cli("train", BENGALI, *options).stdout
