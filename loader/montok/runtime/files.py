"""Local files, with errors that say what to do. A failed write of several leaves none of them."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from montok_manifests.errors import InputError, MontokError

STAGING_PREFIX = ".montok-staging-"

_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html[ >])", re.IGNORECASE)


def output_folder(out: str | Path) -> Path:
    # An unset shell variable gives "", which as a path would mean the current folder.
    if not out:
        raise InputError("The output folder has no name. Give one with --out.")
    return Path(os.path.expanduser(out))


def write_together(folder: Path, files: Mapping[str, bytes], remove: Iterable[str] = ()) -> None:
    """Write everything aside first, and only then rename the files into place, in the order given.

    A full disk strikes in the first phase, when nothing has changed yet. The files to
    `remove` go between the two phases.
    """
    with ExitStack() as stack:
        target = folder
        try:
            stack.enter_context(created_on_trial(folder))
            staging = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=folder))
            stack.callback(shutil.rmtree, staging, ignore_errors=True)
            for number, (path, content) in enumerate(files.items()):
                target = folder / path
                stack.enter_context(created_on_trial(target.parent))
                with (staging / str(number)).open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            for path in remove:
                target = folder / path
                target.unlink(missing_ok=True)
                _remove_empty(folder / parent for parent in Path(path).parents[:-1])
            for number, path in enumerate(files):
                target = folder / path
                target.parent.mkdir(parents=True, exist_ok=True)
                (staging / str(number)).replace(target)
        except OSError as error:
            raise cannot_write(target, error) from None


@contextmanager
def created_on_trial(folder: Path) -> Iterator[None]:
    """Create a folder with its parents, and remove those that the block leaves empty."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        _remove_empty(missing)


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def cannot_write(path: Path, error: OSError) -> MontokError:
    return MontokError(
        f"Cannot write {path}: {error.strerror}. Make room, or choose another --out, and run again."
    )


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
        json.dumps(document, ensure_ascii=False).encode()  # JSON can spell half a character.
    except (ValueError, RecursionError) as error:
        document, reason = None, f" ({error})"
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a JSON object{reason}. Mend it, or download it again.")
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


@contextmanager
def staged(folder: Path, last: str) -> Iterator[Path]:
    """A hidden folder to fill, which becomes `folder` if the block succeeds."""
    # An empty folder that exists may be a mount point, or the shell's, and cannot be replaced.
    exists = folder.is_dir()
    home = folder if exists else folder.parent
    try:
        with ExitStack() as stack:
            stack.enter_context(created_on_trial(home))
            hidden = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=home))
            stack.callback(shutil.rmtree, hidden, ignore_errors=True)
            staging = hidden / "model"  # Unlike `hidden`, it has the usual permissions.
            staging.mkdir()
            yield staging
            if exists:  # Nothing loads without `last`.
                for path in sorted(staging.iterdir(), key=lambda path: path.name == last):
                    path.rename(folder / path.name)
            else:
                staging.rename(folder)
    except OSError as error:
        raise cannot_write(folder, error) from None
