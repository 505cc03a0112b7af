import os
import subprocess
import sys

import numpy as np
import pytest

from montok.learning.jit import LANES, kernel, load_eight_bytes, lowest_bit, matches

# The step is in another file than the kernel, and counts as a module of `montok.learning`.
STEP = """
from montok.learning.jit import step

@step
def scale(number):
    return {factor} * number
"""
PROGRAM = """
import sys
import numpy as np
import montok.learning
montok.learning.__path__.append(sys.path[0])
from montok.learning.jit import kernel
from montok.learning.scaling import scale
from montok.runtime.progress import reporting_compiling

@kernel
def scaled(numbers, at):
    return scale(numbers[at])

compiled = []
with reporting_compiling(compiled.append):
    result = scaled(np.array([14, 1])[:1], int(sys.argv[1]))
print(result, "compiled" if compiled else "cached")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    (folder / "tiny.py").write_text(PROGRAM, encoding="utf-8")
    assert run(folder) == "42 compiled"
    return folder


def run(folder, factor=3, at=0, **environment):
    (folder / "scaling.py").write_text(STEP.format(factor=factor), encoding="utf-8")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")} | environment
    command = [sys.executable, str(folder / "tiny.py"), str(at)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    return (result.stdout + result.stderr).strip()


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_cache_file_that_is_cut_short_is_compiled_again_once(folder, pattern):
    for path in (folder / "cache").rglob(pattern):
        path.write_bytes(path.read_bytes()[:20])
    assert [run(folder), run(folder)] == ["42 compiled", "42 cached"]


def test_a_change_to_a_step_in_another_file_is_compiled(folder):
    assert run(folder, factor=10) == "140 compiled"


def test_bounds_are_checked_on_request(folder):
    assert "IndexError" in run(folder, at=1, NUMBA_BOUNDSCHECK="1")


def test_kernels_are_compiled_even_where_numba_is_switched_off(folder, tmp_path):
    assert run(folder, NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR=str(tmp_path)) == "42 compiled"


@kernel
def intrinsics(text, at, value):
    found = matches(text, at, value)
    return found, lowest_bit(found), load_eight_bytes(text, at)


@kernel
def copy_first(arrays, scale):
    (source, target), (other, at) = arrays
    target[at] = scale * source[0] + other[0]


def test_a_kernel_writes_to_borrowed_arrays_and_leaves_their_references_as_they_were():
    source, target, other = np.array([7]), np.array([0, 0]), np.array([0.5, 1.0])[1:]
    copy_first(((source, target), (other, 0)), 2)  # Compiling may keep references for a while.
    before = [sys.getrefcount(array) for array in (source, target, other)]
    copy_first(((source, target), (other, 1)), 3)
    assert target.tolist() == [15, 22]
    assert [sys.getrefcount(array) for array in (source, target, other)] == before


def test_the_intrinsics_agree_with_plain_python():
    text = np.random.default_rng(0).choice(np.array([0, 7, 200, 255], np.uint8), 200)
    for at in range(100):
        lanes = [lane for lane in range(LANES) if text[at + lane] == 200]
        found, lowest, word = intrinsics(text, at, 200)
        assert (found % 2**64, lowest) == (sum(1 << lane for lane in lanes), lanes[0])
        assert word.to_bytes(8, sys.byteorder, signed=True) == text[at : at + 8].tobytes()
