"""Local files, with errors that say what to do, and the staged write that all output goes through.

A writer fills a hidden folder within the destination, and then renames the files into place. All
the while it holds a lock beside that folder, so a folder whose lock is free is a dead writer's.
"""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from montok_manifests.errors import InputError, MontokError

STAGING_PREFIX = ".montok-staging-"

_ADDED = "added.json"
"""In a hidden folder while its files are being renamed, if none of them replaces another."""
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html[ >])", re.IGNORECASE)


def read_if_present(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_json(path: Path) -> dict[str, Any] | None:
    content = read_if_present(path)
    return None if content is None else parse_json(content, path)


def parse_json(content: bytes, path: Path) -> dict[str, Any]:
    try:
        document, reason = json.loads(content), ""
        json.dumps(document, ensure_ascii=False).encode()  # JSON can encode half a character.
    except (ValueError, RecursionError) as error:
        document, reason = None, f" ({error})"
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a JSON object{reason}. Fix it, or download it again.")
    return document


def refuse_placeholder(name: str, start: bytes) -> None:
    """`start` is the file's content, or its first hundred bytes or more."""
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer. `git lfs pull` fetches the file itself.")
    if _WEB_PAGE.match(start) and not name.lower().endswith((".html", ".htm")):
        raise InputError(
            f"{name} is a web page, as a failed download leaves. Fetch the raw file again, or if "
            "the page is meant, give it the suffix .html."
        )


def output_folder(out: str | Path) -> Path:
    # An unset shell variable gives "", which as a path would mean the current folder.
    if not out:
        raise InputError("The output folder has no name. Give one with --out.")
    return Path(os.path.expanduser(out))


def check_writable(folder: Path, flag: str = "--out") -> None:
    """Call this before long work. It leaves nothing behind."""
    with _writing(folder, flag):
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()


def write_together(
    folder: Path, files: Mapping[str, bytes], remove: Iterable[str] = (), flag: str = "--out"
) -> None:
    """`staged`, for files that are in memory. They appear in the order given."""
    with staged(folder, last=list(files), remove=remove, flag=flag) as staging:
        for path, content in files.items():
            with _writing(folder / path, flag):
                (staging / path).parent.mkdir(parents=True, exist_ok=True)
                with (staging / path).open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())


@contextmanager
def staged(
    folder: Path,
    *,
    last: Sequence[str] = (),
    remove: Iterable[str] = (),
    at_once: bool = False,
    flag: str = "--out",
) -> Iterator[Path]:
    """An empty folder to fill. If the block succeeds, its files move into `folder`.

    A full disk strikes within the block, when nothing has changed yet. The files to `remove` go
    before any arrives, and those in `last` arrive last, in that order. With `at_once`, a `folder`
    that does not exist is staged beside its place, and appears whole. An error advises another
    `flag`, which is the option that named the place.
    """
    with _writing(folder, flag):
        # An empty folder that exists may be a mount point, or the shell's, and cannot be replaced.
        home = folder.parent if at_once and not folder.exists() else folder
        for place in {folder, folder.parent if at_once else folder}:
            clear_leftovers(place)
        hidden = home / f"{STAGING_PREFIX}{os.urandom(8).hex()}"
        with created_on_trial(home), _owned(hidden):
            staging = hidden / "files"
            staging.mkdir(parents=True)
            yield staging
            if home == folder:
                _move_in(staging, last, list(remove), flag)
            else:
                staging.rename(folder)


def undo_killed_writes(folder: Path) -> None:
    """Call this before refusing a folder for what it holds, so that a killed command can rerun.

    A writer that died between two renames left half a result. Its files go again, unless they have
    changed since. A write that replaced files cannot be undone, but its rerun may replace them too.
    """
    for hidden in _abandoned(folder):
        _take_back(hidden)


def clear_leftovers(folder: Path) -> None:
    """Remove the hidden folders of dead writers, as every write does."""
    for _ in _abandoned(folder):
        pass


@contextmanager
def created_on_trial(folder: Path) -> Iterator[None]:
    """Create a folder with its parents, and remove those that the block leaves empty."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        _remove_empty(missing)


def cannot_write(path: Path, error: OSError, flag: str = "--out") -> MontokError:
    return MontokError(
        f"Cannot write {path}: {error.strerror}. "
        f"Make room, or choose another {flag}, and run again."
    )


@contextmanager
def _writing(path: Path, flag: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_write(path, error, flag) from None


def _move_in(staging: Path, last: Sequence[str], remove: Sequence[str], flag: str) -> None:
    hidden, folder = staging.parents[:2]
    found = {path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file()}
    paths = [*sorted(found - set(last)), *last]
    with ExitStack() as stack:
        for path in paths:  # What can fail comes before the first change.
            with _writing(folder / path, flag):
                stack.enter_context(created_on_trial((folder / path).parent))
        if not any(os.path.lexists(folder / path) for path in (*paths, *remove)):
            added = {path: _identity(staging / path) for path in paths}
            (hidden / _ADDED).write_bytes(json.dumps(added).encode())
            stack.callback(_take_back, hidden)  # After an error or Ctrl-C.
        for path in remove:
            with _writing(folder / path, flag):
                (folder / path).unlink(missing_ok=True)
                _remove_empty(folder / parent for parent in Path(path).parents[:-1])
        for path in paths:
            with _writing(folder / path, flag):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (staging / path).replace(folder / path)
        (hidden / _ADDED).unlink(missing_ok=True)


def _take_back(hidden: Path) -> None:
    """Remove the files that an unfinished write has added, the latest first."""
    try:
        added = read_json(hidden / _ADDED) or {}
    except InputError:  # The list was cut short, so no file had moved yet.
        return
    for path, identity in reversed(added.items()):
        with suppress(OSError):
            if _identity(hidden.parent / path) == identity:
                (hidden.parent / path).unlink()
        _remove_empty(hidden.parent / parent for parent in Path(path).parents[:-1])


def _identity(file: Path) -> list[int]:
    """What a rename keeps, and an edit or another file does not."""
    status = file.lstat()
    return [status.st_ino, status.st_size, status.st_mtime_ns]


@contextmanager
def _owned(hidden: Path) -> Iterator[None]:
    """Mark a hidden folder as in use, from before it exists until it has been removed."""
    from filelock import FileLock  # It imports asyncio, which reading has no need of.

    with ExitStack() as stack:
        # Where the file system has no locks, nobody can take this one to remove the folder either.
        with suppress(OSError):
            stack.enter_context(FileLock(f"{hidden}.lock"))
        stack.callback(_discard, hidden)
        yield


def _abandoned(folder: Path) -> Iterator[Path]:
    """Each hidden folder that no writer owns. It is removed when the caller moves on."""
    from filelock import FileLock

    try:
        names = {p.stem for p in folder.iterdir() if p.name.startswith(STAGING_PREFIX)}
    except OSError:
        return
    for hidden in (folder / name for name in names):
        # A live writer's lock gives a TimeoutError, which is an OSError.
        with suppress(OSError), FileLock(f"{hidden}.lock", blocking=False):
            yield hidden
            _discard(hidden)


def _discard(hidden: Path) -> None:
    shutil.rmtree(hidden, ignore_errors=True)
    # A waiter sees that its file is gone and starts again. Windows removes it by itself.
    with suppress(OSError):
        Path(f"{hidden}.lock").unlink()


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
