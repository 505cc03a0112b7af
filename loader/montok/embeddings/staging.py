"""A new folder that appears whole or not at all, with its large files written in the background."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from montok.embeddings.shards import Copied
from montok.runtime.files import STAGING_PREFIX, cannot_write, output_folder
from montok.runtime.progress import Progress
from montok_manifests.errors import InputError

_WRITERS = 2


def vacant_folder(out: str | Path, source: Path) -> Path:
    folder = output_folder(out)
    if Path(os.path.realpath(folder)).is_relative_to(source.resolve()):
        raise InputError(f"{folder} is in the model's own folder. Choose an --out beside it.")
    try:
        taken = os.path.lexists(folder) and not (
            folder.is_dir() and all(p.name.startswith(STAGING_PREFIX) for p in folder.iterdir())
        )
    except OSError as error:
        raise cannot_write(folder, error) from None
    if taken:
        # Old shards beside new ones could be loaded in their place, and may be the only copy.
        raise InputError(f"{folder} exists and is not an empty folder. Choose another --out.")
    return folder


@contextmanager
def in_background(
    tasks: Sequence[Callable[[Copied], None]], size: int, progress: Progress
) -> Iterator[None]:
    """Copy `size` bytes while the block runs, and then wait. An error stops the copying."""
    stopped, waiting, lock = threading.Event(), threading.Event(), threading.Lock()
    done = 0

    def copied(step: int) -> None:
        nonlocal done
        if stopped.is_set():
            raise CancelledError
        with lock:
            done += step
        if waiting.is_set():  # Until then, the block reports its own progress.
            progress("Writing the shards (MB)", done // 10**6, size // 10**6)

    with ThreadPoolExecutor(_WRITERS) as pool:
        try:
            futures = [pool.submit(task, copied) for task in tasks]
            yield
            waiting.set()
            copied(0)
            for future in futures:
                future.result()
        finally:
            stopped.set()
