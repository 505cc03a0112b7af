import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import pytest

from montok.runtime.workers import ChildProcess, cgroup_limits, side_by_side
from montok_manifests.errors import MontokError

IMPORT = "from montok.runtime.workers import ChildProcess\n"


def evaluate(expression, **options):
    with ChildProcess("evaluates", "Try less.", **options) as child:
        return child.call(eval, expression)


def python(*arguments, cwd):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, timeout=60)
    assert not done.stderr
    return done.stdout.decode().strip()


@pytest.mark.parametrize("queued", [0, 3])
def test_threads_keep_the_order_and_take_items_only_as_results_are_taken(queued):
    items = iter(range(100))
    results = side_by_side(str, items, 2, queued)
    assert next(results) == "0"
    assert next(items) == 3 + queued
    assert list(results) == [str(n) for n in range(1, 100) if n != 3 + queued]


def test_children_of_several_threads_answer_with_large_values_whatever_they_print():
    def answer(number):
        with ChildProcess("repeats", prepare=partial(print, "noise" * 10**5)) as child:
            return child.call(bytes.upper, b"a%d" % number * 10**6)

    assert list(side_by_side(answer, range(3), 3)) == [b"A%d" % n * 10**6 for n in range(3)]


def test_a_child_prepares_before_it_is_called(tmp_path):
    with ChildProcess("prepares", prepare=(tmp_path / "ready").touch) as child:
        deadline = time.monotonic() + 60
        while not (tmp_path / "ready").exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert child.call(os.getpid) != os.getpid()


def test_a_child_answers_again_and_ends_without_tearing_down(tmp_path):
    with ChildProcess("registers") as child:
        child.call(exec, f"import atexit; atexit.register(open, {str(tmp_path / 'x')!r}, 'w')")
        assert child.call(sorted, [2, 1]) == [1, 2]
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize(
    ("expression", "ending"),
    [
        ("1 / 0", "ended with ZeroDivisionError: division by zero"),
        ("__import__('os')._exit(3)", "ended with status 3"),
        ("__import__('signal').raise_signal(9)", "was killed by signal 9"),
    ],
)
def test_a_failed_child_gives_a_clear_error(expression, ending):
    with pytest.raises(MontokError) as raised:
        evaluate(expression)
    assert str(raised.value) == f"The process that evaluates {ending}. Try less."


def test_a_child_killed_before_a_large_call_gives_an_error_too():
    with ChildProcess("counts") as child:
        os.kill(child._process.pid, signal.SIGKILL)
        with pytest.raises(MontokError, match=r"killed by signal 9\.$"):
            child.call(len, bytes(10**7))


def test_a_child_that_cannot_start_gives_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "gone"))
    with pytest.raises(MontokError, match="cannot start: No such file"):
        evaluate("1")


def test_leaving_the_block_ends_a_call_on_another_thread():
    errors = []

    def wait():
        with pytest.raises((MontokError, ValueError)) as raised:
            child.call(time.sleep, 600)
        errors.append(raised.value)

    with ChildProcess("sleeps") as child:
        thread = threading.Thread(target=wait)
        thread.start()
        time.sleep(0.2)
    thread.join(60)
    assert errors


def test_a_daemon_such_as_a_dask_worker_can_have_a_child(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert evaluate("6 * 7") == 42


def test_a_child_imports_from_sys_path(tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("ANSWER = 42")
    monkeypatch.syspath_prepend(tmp_path)
    assert evaluate("__import__('only_here').ANSWER") == 42


@pytest.mark.parametrize("start", [["main.py"], ["-m", "main"], ["-c", "import main"]])
def test_a_child_neither_imports_from_the_current_folder_nor_runs_main_again(tmp_path, start):
    (tmp_path / "main.py").write_text(
        f"{IMPORT}from importlib.util import find_spec\n"
        "print(bool(find_spec('main')))\n"
        "with ChildProcess('looks') as child:\n"
        "    print(child.call(find_spec, 'main'))\n"
    )
    assert python(*start, cwd=tmp_path).split() == ["True", "None"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_child_ends_with_its_parent(tmp_path, how):
    os.mkfifo(tmp_path / "held")
    busy = f"import time; held = open({str(tmp_path / 'held')!r}, 'w'); time.sleep(100)"
    script = (
        f"{IMPORT}import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"with ChildProcess('sleeps') as child: child.call(exec, {busy!r})"
    )
    with (
        subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL) as parent,
        (tmp_path / "held").open() as held,  # Opens once the child is at work.
    ):
        parent.send_signal(how)
        start = time.monotonic()
        held.read()  # Returns once the child is gone.
        assert time.monotonic() - start < 30


@pytest.mark.parametrize(
    ("line", "folder", "file"),
    [("0::", "", "memory.max"), ("4:memory:", "memory", "memory.limit_in_bytes")],
)
def test_a_job_has_the_limits_of_its_own_cgroup_and_those_above(tmp_path, line, folder, file):
    limits = {"": "9000", "slurm/job_7": "4000", "slurm/job_7/task": "max", "slurm/job_8": "1"}
    for group, limit in limits.items():
        (tmp_path / "sys/fs/cgroup" / folder / group).mkdir(parents=True, exist_ok=True)
        (tmp_path / "sys/fs/cgroup" / folder / group / file).write_text(f"{limit}\n")
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"5:cpu:/slurm/job_8\n{line}/slurm/job_7/task\n")
    assert list(cgroup_limits(tmp_path)) == [4000, 9000]
