import json
import subprocess
import sys

from montok.runtime.shell import command_line


def test_the_systems_shell_passes_each_word_on_unchanged():
    words = ["--out", r"C:\texts\a.txt", "my texts/it's.txt", "a&b", r"\w+|\s", 'a"b', "বাংলা"]
    program = "import json, sys; print(json.dumps(sys.argv[1:]))"
    line = command_line([sys.executable, "-c", program, *words])
    assert json.loads(subprocess.check_output(line, shell=True)) == words
