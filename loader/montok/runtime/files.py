"""Reading small local files, and the staged write that all of montok's output goes through.

A writer fills a hidden staging folder and then renames the result into place, so no file is ever
seen half-written. The writer holds a lock beside its staging folder. A staging folder whose lock is
free was therefore left by a killed process, and the next writer removes it.
"""

import glob
import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from montok_manifests.errors import InputError, MontokError

STAGING_PREFIX = ".montok-staging-"

_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html[ >])", re.IGNORECASE)
_PAUSES = (0.01, 0.03, 0.1, 0.3, 1.0)

T = TypeVar("T")


def read_if_present(path: Path) -> bytes | None:
    try:
        return _when_free(path.read_bytes)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_json(path: Path) -> dict[str, Any] | None:
    """The JSON object in a file, or None if the file does not exist."""
    content = read_if_present(path)
    return None if content is None else parse_json(content, path)


def parse_json(content: bytes, path: Path) -> dict[str, Any]:
    try:
        document, reason = json.loads(content), ""
        # JSON can escape a lone surrogate, which could never be written out again as UTF-8.
        json.dumps(document, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        document, reason = None, f" ({error})"
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a JSON object{reason}. Fix it, or download it again.")
    return document


def refuse_placeholder(name: str, start: bytes) -> None:
    """Refuse what a failed download leaves in a file's place. `start` is the file's first bytes."""
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer. `git lfs pull` fetches the file itself.")
    if _WEB_PAGE.match(start):
        raise InputError(
            f"{name} is a web page, which usually means that a download failed. Download the raw "
            "file again. If the page is meant, extract its text first."
        )


def output_folder(out: str | Path) -> Path:
    # An unset shell variable gives "", which as a path would mean the current folder.
    if not out:
        raise InputError("The output folder has no name. Give one with --out.")
    return Path(os.path.expanduser(out))


def check_writable(folder: Path, flag: str = "--out") -> None:
    """Fail now, and not after long work, if `folder` cannot be written. Creates nothing."""
    with _explaining_write_errors(folder, flag):
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"Cannot write {folder}: {nearest} is a file. Choose another {flag}.")
        # Not with `tempfile`, which on Windows takes a refusal for a taken name and tries for ever.
        probe = nearest / f"{STAGING_PREFIX}{os.urandom(8).hex()}"
        probe.mkdir()
        _remove_empty([probe])


def write_together(
    folder: Path, files: Mapping[str, bytes], remove: Iterable[str] = (), flag: str = "--out"
) -> None:
    """Like `staged`, for files that are in memory. They appear in the order given."""
    with staged(folder, last=list(files), remove=remove, flag=flag) as staging:
        for path, content in files.items():
            with _explaining_write_errors(folder / path, flag):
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
    exclusive: bool = False,
    flag: str = "--out",
) -> Iterator[Path]:
    """Give an empty folder to fill. If the block succeeds, move its files into `folder`.

    A `folder` that does not exist yet appears whole, in one rename. An existing one may be a mount
    point or have a read-only parent, so its files are staged inside it and renamed one by one:
    those in `last` go last, in that order, and only then are the files in `remove` deleted.

    An `exclusive` write replaces no file, and is refused while another exclusive write to the same
    folder runs. `flag` is the option that named the folder, for error messages.
    """
    with _explaining_write_errors(folder, flag):
        clear_leftovers(folder)
        clear_leftovers(folder.parent)
        home = folder if folder.exists() else folder.parent
        # Exclusive writers choose the same name, so that they compete for one lock.
        seed = os.fsencode(os.path.realpath(folder)) if exclusive else os.urandom(16)
        staging = home / f"{STAGING_PREFIX}{hashlib.sha256(seed).hexdigest()[:16]}"
        with created_on_trial(home), _locked_staging(staging, folder, flag):
            yield staging
            if home != folder:
                with suppress(OSError):  # Another writer has created the folder meanwhile.
                    staging.rename(folder)
                    return
            found = {p.relative_to(staging).as_posix() for p in staging.rglob("*") if p.is_file()}
            paths = [*sorted(found - set(last)), *last]
            if exclusive and any(os.path.lexists(folder / path) for path in paths):
                raise InputError(f"Another command has written to {folder}. Choose another {flag}.")
            _move_in(staging, folder, paths, set(remove) - found, flag)


def clear_leftovers(folder: Path) -> None:
    """Remove the staging folders that killed processes have left in `folder`."""
    from filelock import FileLock  # Imported late: it loads asyncio, which reading never needs.

    # This finds staging folders and their lock files, and nothing if `folder` cannot be read.
    names = glob.glob(f"{STAGING_PREFIX}*", root_dir=folder)
    for staging in {(folder / name).with_suffix("") for name in names}:
        # A live writer's lock gives a TimeoutError, which is an OSError.
        with suppress(OSError), FileLock(f"{staging}.lock", blocking=False):
            _discard(staging)


@contextmanager
def created_on_trial(folder: Path) -> Iterator[None]:
    """Create a folder with its parents, and remove again those that the block leaves empty."""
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
def _explaining_write_errors(path: Path, flag: str) -> Iterator[None]:
    try:
        yield
    except MontokError:  # An OfflineError is an OSError too.
        raise
    except OSError as error:
        raise cannot_write(path, error, flag) from None


def _when_free(action: Callable[[], T]) -> T:
    """Try for a moment: on Windows, readers and virus scanners briefly block a file's renaming."""
    for seconds in _PAUSES:
        with suppress(PermissionError):
            return action()
        time.sleep(seconds)
    return action()


def _move_in(staging: Path, folder: Path, paths: list[str], remove: set[str], flag: str) -> None:
    for path in paths:  # Creating a folder can fail, so do that before any file is replaced.
        with _explaining_write_errors(folder / path, flag):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
    for path in paths:
        with _explaining_write_errors(folder / path, flag):
            _when_free(partial((staging / path).replace, folder / path))
    for path in remove:
        with _explaining_write_errors(folder / path, flag):
            _when_free(partial((folder / path).unlink, missing_ok=True))
            _remove_empty(folder / parent for parent in Path(path).parents[:-1])


@contextmanager
def _locked_staging(staging: Path, folder: Path, flag: str) -> Iterator[None]:
    """Create a staging folder, and hold its lock from before it exists until it is gone."""
    from filelock import FileLock, Timeout

    with ExitStack() as stack:
        try:
            # The short wait outlasts a `clear_leftovers` that is trying the same lock.
            stack.enter_context(FileLock(f"{staging}.lock", timeout=1))
        except Timeout:
            raise InputError(
                f"Another command is writing to {folder}. Wait for it, or choose another {flag}."
            ) from None
        except OSError:
            pass  # The file system has no locks, so no other process can remove the folder either.
        stack.callback(_discard, staging)
        staging.mkdir(parents=True)
        yield


def _discard(staging: Path) -> None:
    shutil.rmtree(staging, ignore_errors=True)
    # filelock notices if the file that it waits for is deleted. Windows deletes the file by itself.
    with suppress(OSError):
        Path(f"{staging}.lock").unlink()


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
