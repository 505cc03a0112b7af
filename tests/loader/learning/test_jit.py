import os
import subprocess
import sys

import pytest

PROGRAM = """
from montok.learning.jit import kernel, on_compile

@kernel
def triple(number):
    return 3 * number

compiled = []
with on_compile(lambda: compiled.append(True)):
    print(triple(14), "compiled" if compiled else "cached")
"""


def overwritten_code(content):
    """Still a valid pickle, of the same length, but with other bytes in the machine code."""
    return content.replace(bytes(16), b"\xff" * 16)


DAMAGES = {
    "index cut short": (".nbi", lambda content: content[: len(content) // 2]),
    "index of zeros": (".nbi", lambda content: bytes(len(content))),
    "data cut short": (".nbc", lambda content: content[: len(content) // 2]),
    "data changed": (".nbc", overwritten_code),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    (folder / "tiny.py").write_text(PROGRAM, encoding="utf-8")
    assert run(folder) == "42 compiled"
    return folder


def run(folder):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, str(folder / "tiny.py")]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


@pytest.mark.parametrize("name", DAMAGES)
def test_a_damaged_cache_file_is_compiled_again_once(folder, name):
    suffix, damage = DAMAGES[name]
    (path,) = (folder / "cache").rglob(f"*{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert [run(folder), run(folder)] == ["42 compiled", "42 cached"]
