import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

from montok.learning.jit import kernel, load_eight_bytes, lowest_bit, matches

PROGRAM = """
import sys
import numpy as np
from montok.learning.jit import kernel, on_compile

FACTOR = int(sys.argv[1])

@kernel
def scaled(numbers: object, at: int) -> int:
    return FACTOR * numbers[at]

compiled = []
with on_compile(lambda: compiled.append(True)):
    result = scaled(np.array([14, 1])[:1], int(sys.argv[2]))
print(result, "compiled" if compiled else "cached", "numba" in sys.modules)
"""
DAMAGES = {
    "cut short": lambda content: content[: len(content) // 2],
    "zeros": lambda content: bytes(len(content)),
    "changed": lambda content: content.replace(bytes(16), b"\xff" * 16),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    (folder / "tiny.py").write_text(PROGRAM, encoding="utf-8")
    assert run(folder) == "42 compiled True"
    return folder


def run(folder, factor=3, at=0, **environment):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")} | environment
    command = [sys.executable, str(folder / "tiny.py"), str(factor), str(at)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    return (result.stdout + result.stderr).strip()


def test_a_later_run_does_without_numba(folder):
    assert run(folder) == "42 cached False"


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_cache_file_is_compiled_again_once(folder, damage):
    for path in (folder / "cache").rglob("scaled-*"):
        path.write_bytes(DAMAGES[damage](path.read_bytes()))
    assert [run(folder), run(folder)] == ["42 compiled True", "42 cached False"]


def test_another_constant_is_compiled_anew(folder):
    assert run(folder, factor=2) == "28 compiled True"


def test_bounds_are_checked_on_request(folder):
    assert run(folder, at=1) == "3 cached False"
    assert "scaled left an array's bounds" in run(folder, at=1, NUMBA_BOUNDSCHECK="1")


class Scale(NamedTuple):
    factor: float
    is_on: bool


@kernel
def scale_rows(rows: object, scale: Scale, out: object) -> tuple[int, int]:
    for row in range(len(rows)):
        out[row] = rows[row, 1] * scale.factor if scale.is_on else 0
    return rows.shape


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-2, 1:]])
def test_arguments_of_every_kind_arrive(view):
    rows = np.arange(12, dtype=np.int16).reshape(4, 3)[view]
    out = np.zeros(len(rows))
    assert scale_rows(rows, Scale(0.5, True), out) == rows.shape
    assert out.tolist() == (rows[:, 1] / 2).tolist()


@kernel
def operations(text: object, at: int, value: int) -> tuple[int, int, int]:
    found = matches(text, at, value)
    return found, lowest_bit(found), load_eight_bytes(text, at)


def test_the_machine_operations_equal_their_python():
    text = np.random.default_rng(0).choice(np.array([0, 7, 200, 255], np.uint8), 200)
    for at in range(100):
        assert operations(text, at, 200) == operations.__wrapped__(text, at, 200)
