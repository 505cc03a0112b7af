"""Threads and memory limits. Neither changes a result."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

from montok.runtime.progress import Progress, silent

DEFAULT_MEMORY = 8 * 10**9
_MEMORY_PER_CHECKER = 2 * 10**9
"""Validating a file of 262,144 entries takes a quarter of this. The rest is left for training."""
_CGROUP_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # Versions 2 and 1.

MUST_FINISH = threading.RLock()
"""Hold this during a clean-up that Ctrl-C must wait for."""

A = TypeVar("A")
R = TypeVar("R")


def available_cores() -> int:
    # A container or a batch job is often allowed fewer cores than the machine has.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """Yield the memory limits of this process's cgroup and its parents, as in a container."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text(encoding="utf-8").splitlines():
            _, controllers, group = line.split(":", 2)
            if file := _CGROUP_FILES.get(controllers):
                own = Path(group.lstrip("/"))
                for folder in (own, *own.parents):
                    with suppress(OSError, ValueError):  # No limit is written as `max`.
                        yield int(
                            (root / "sys/fs/cgroup" / controllers / folder / file).read_bytes()
                        )


@cache
def _machine_memory() -> int:
    if sys.platform == "win32":
        import psutil  # Elsewhere sysconf saves the time that this import takes.

        return int(psutil.virtual_memory().total)
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *cgroup_limits()])


@dataclass(frozen=True)
class Resources:
    threads: int | None = None
    """The number of threads. The default is one for each core."""
    memory: int | None = None
    """The most bytes to use. By default a job may use all memory, and parallel work 8 GB."""
    progress: Progress = silent
    worker_memory: int | None = None
    """The memory limit that a scheduler has set for this worker."""

    @property
    def cores(self) -> int:
        return self.threads or available_cores()

    def memory_limit(self) -> int:
        return min(filter(None, (_machine_memory(), self.memory, self.worker_memory)))

    def memory_budget(self) -> int:
        """Return the memory that work may fill by running in parallel."""
        return min(self.memory or DEFAULT_MEMORY, self.memory_limit())

    def checkers(self) -> int:
        """Return how many files may be validated at once."""
        return max(1, min(self.cores, self.memory_budget() // _MEMORY_PER_CHECKER))


def side_by_side(
    work: Callable[[A], R], items: Iterable[A], workers: int, queued: int = 0
) -> Iterator[R]:
    """Like `map`, on threads. Items are read only as results are taken, which bounds the memory.

    Up to `queued` more items wait for a thread, so that no thread idles behind a slow item.
    Ctrl-C does not wait for the work that has begun, so that work must not write files.
    """
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers + queued:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)
