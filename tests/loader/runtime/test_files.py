import errno
import subprocess
import sys
import threading
from pathlib import Path

import filelock
import pytest

from montok.runtime.files import staged, write_together
from montok.runtime.workers import side_by_side
from montok_manifests.errors import InputError, MontokError

FILES = {"b": b"1", "deep/a": b"2", "a": b"3"}
KILLED_WRITER = f"""
import os, sys
from pathlib import Path
from montok.runtime.files import write_together

left, replace = int(sys.argv[2]), Path.replace
def replace_or_die(source, target):
    global left
    if (left := left - 1) < 0:
        os._exit(9)  # Like a kill, this runs no clean-up.
    replace(source, target)
Path.replace = replace_or_die
write_together(Path(sys.argv[1]), {FILES}, remove=["notes"])
"""


def kill_a_writer(folder, renames):
    done = subprocess.run([sys.executable, "-c", KILLED_WRITER, folder, str(renames)])
    assert done.returncode == 9


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def held(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_files_arrive_in_order_before_any_is_removed(tmp_path, monkeypatch):
    write_together(tmp_path, {"old/x": b"", "b": b"old"})
    arrived, replace = [], Path.replace

    def note(source, target):
        assert (tmp_path / "old/x").exists()
        arrived.append(target)
        replace(source, target)

    monkeypatch.setattr(Path, "replace", note)
    write_together(tmp_path, FILES, remove=["old/x"])
    assert arrived == [tmp_path / path for path in FILES]
    assert (held(tmp_path), names_in(tmp_path)) == (FILES, ["a", "b", "deep"])


def test_an_error_leaves_nothing_and_names_the_callers_flag(tmp_path):
    with (
        pytest.raises(MontokError, match=r"new.out: No space\. .* another --html,"),
        staged(tmp_path / "new/out", flag="--html") as staging,
    ):
        (staging / "page").touch()
        raise OSError(errno.ENOSPC, "No space")
    assert not any(tmp_path.iterdir())


def test_a_write_waits_for_a_reader_to_close_the_file(tmp_path):
    write_together(tmp_path, {"a": b"old"})
    closing = threading.Timer(0.05, (tmp_path / "a").open("rb").close)
    closing.start()
    write_together(tmp_path, FILES)
    closing.join()
    assert held(tmp_path) == FILES


def test_a_new_folder_appears_in_one_rename(tmp_path, monkeypatch):
    monkeypatch.delattr(Path, "replace")
    write_together(tmp_path / "new/out", FILES)
    assert (held(tmp_path / "new/out"), names_in(tmp_path / "new")) == (FILES, ["out"])


def test_the_next_write_removes_what_a_killed_writer_staged(tmp_path):
    kill_a_writer(tmp_path, renames=1)
    write_together(tmp_path, {"c": b""})
    assert names_in(tmp_path) == ["b", "c", "deep"]


def test_a_live_writers_files_stay(tmp_path):
    other = "from montok.runtime.files import *; write_together(Path(), {'process': b''})"
    with staged(tmp_path) as staging:
        (staging / "mine").touch()
        subprocess.run([sys.executable, "-c", other], cwd=tmp_path, check=True)
        write_together(tmp_path, {"thread": b""})
    assert names_in(tmp_path) == ["mine", "process", "thread"]


def test_many_writers_share_a_new_folder(tmp_path):
    names = [str(number) for number in range(100)]
    list(side_by_side(lambda name: write_together(tmp_path / "new", {name: b""}), names, 8))
    assert names_in(tmp_path / "new") == sorted(names)


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_a_kill_leaves_each_file_old_or_new_and_removes_none(tmp_path, renames):
    old = dict.fromkeys([*FILES, "notes"], b"old")
    write_together(tmp_path, old)
    kill_a_writer(tmp_path, renames)
    write_together(tmp_path, {})
    assert held(tmp_path) == old | dict(list(FILES.items())[:renames])


@pytest.mark.parametrize("name", ["new", "."])
def test_a_second_exclusive_writer_is_refused_before_it_works(tmp_path, name):
    with staged(tmp_path / name, exclusive=True) as staging:
        (staging / "mine").touch()
        with (
            pytest.raises(InputError, match="Another command is writing"),
            staged(tmp_path / name, exclusive=True),
        ):
            pytest.fail("The second writer began.")
    assert names_in(tmp_path / name) == ["mine"]


def test_an_exclusive_writer_replaces_nothing(tmp_path):
    with (
        pytest.raises(InputError, match="Another command has written"),
        staged(tmp_path / "new", exclusive=True) as staging,
    ):
        (staging / "a").touch()
        write_together(tmp_path / "new", FILES)
    assert held(tmp_path / "new") == FILES


def test_without_locks_writing_works_and_removes_nobodys_folder(tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    with staged(tmp_path) as staging:
        (staging / "c").touch()
        write_together(tmp_path, FILES)
    assert held(tmp_path) == FILES | {"c": b""}
