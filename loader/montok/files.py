"""Local files, with errors that say what to do. A failed write of several leaves none of them."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from montok_manifests.errors import InputError, MontokError

STAGING_PREFIX = ".montok-staging-"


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
