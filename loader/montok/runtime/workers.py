"""Threads, processes and memory. None of them changes a result."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from montok.runtime.progress import Progress, silent

DEFAULT_MEMORY = 8 * 10**9
_MEMORY_PER_CHECKER = 2 * 10**9
"""One takes about a quarter of this at 262,144 entries. The rest is the trainers'."""

A = TypeVar("A")
R = TypeVar("R")


def available_cores() -> int:
    # A container or a batch job is often allowed fewer cores than the machine has.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Resources:
    threads: int | None = None
    """The default is all cores."""
    memory: int | None = None
    """The bytes within which work runs side by side. The default is 8 GB, or what there is."""
    progress: Progress = silent

    def memory_budget(self) -> int:
        limits = [DEFAULT_MEMORY]
        with suppress(AttributeError, OSError, ValueError):  # Windows has no sysconf.
            limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
            limits.append(int(Path("/sys/fs/cgroup/memory.max").read_bytes()))  # A container's.
        return self.memory or min(limits)

    def checkers(self) -> int:
        """How many files may be checked at once."""
        fit = self.memory_budget() // _MEMORY_PER_CHECKER
        return max(1, min(self.threads or available_cores(), fit))


def side_by_side(work: Callable[[A], R], items: Iterable[A], workers: int) -> Iterator[R]:
    """Like `map`, on threads, and never more than one result ahead of the caller."""
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
