"""Threads, processes and memory. None of them changes a result."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import IO, ParamSpec, Self, TypeVar, cast

from montok.runtime.progress import Progress, silent
from montok_manifests.errors import MontokError

DEFAULT_MEMORY = 8 * 10**9
_MEMORY_PER_CHECKER = 2 * 10**9
"""One takes about a quarter of this at 262,144 entries. The rest is the trainers'."""
_CGROUP_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # Versions 2 and 1.

A = TypeVar("A")
R = TypeVar("R")
P = ParamSpec("P")


def available_cores() -> int:
    # A container or a batch job is often allowed fewer cores than the machine has.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """The memory limits of a container or a batch job: its own cgroup's, and those above that."""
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


@dataclass(frozen=True)
class Resources:
    threads: int | None = None
    """The default is all cores."""
    memory: int | None = None
    """The bytes that work may take. The default is all, but 8 GB for work side by side."""
    progress: Progress = silent
    worker_memory: int | None = None
    """The limit that a scheduler has set."""

    @property
    def cores(self) -> int:
        return self.threads or available_cores()

    def memory_limit(self) -> int:
        limits = [sys.maxsize, *cgroup_limits(), *filter(None, (self.memory, self.worker_memory))]
        with suppress(AttributeError, OSError, ValueError):  # Windows has no sysconf.
            limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        return min(limits)

    def memory_budget(self) -> int:
        """Within which work runs side by side."""
        return min(self.memory or DEFAULT_MEMORY, self.memory_limit())

    def checkers(self) -> int:
        """How many files may be checked at once."""
        fit = self.memory_budget() // _MEMORY_PER_CHECKER
        return max(1, min(self.cores, fit))


def side_by_side(
    work: Callable[[A], R], items: Iterable[A], workers: int, queued: int = 0
) -> Iterator[R]:
    """Like `map`, on threads. Items are taken only as results are, so neither fills the memory.

    Up to `queued` further items wait for a thread, so that none idles behind a slow item.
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
        pool.shutdown(cancel_futures=True)


class ChildProcess:
    """A Python process that starts now, answers calls in turn, and ends with the `with` block.

    >>> with ChildProcess("sorts the words", "Try fewer.") as child:
    ...     child.call(sorted, ["b", "a"])

    It runs `prepare` while this process goes on. Functions travel by name, so they must be at the
    top of a module, and not in `__main__`. If the child fails, `call` raises a MontokError made of
    its `task`, its last words and the `advice`.

    multiprocessing and loky would not do: their helper processes import from the current folder,
    and they refuse to start in a daemon, which a Dask worker is.
    """

    def __init__(
        self, task: str, advice: str = "", prepare: Callable[[], object] | None = None
    ) -> None:
        self.task, self._advice = task, advice
        with ExitStack() as stack:
            try:
                self._log = stack.enter_context(tempfile.TemporaryFile())
                self._process = stack.enter_context(_start_python(self._log))
            except OSError as error:
                raise self._failure(f"cannot start: {error.strerror}") from None
            stack.callback(self._kill)
            self._send(prepare)
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        self._send((function, args, kwargs))
        try:
            result: R = pickle.load(cast(IO[bytes], self._process.stdout))
        except (EOFError, pickle.UnpicklingError):
            raise self._failure(self._ending()) from None
        return result

    def _send(self, message: object) -> None:
        pipe = cast(IO[bytes], self._process.stdin)
        with suppress(OSError):  # The child is dead, which `call` reports.
            # Twice, so that the child can receive it without importing what it names.
            pickle.dump(pickle.dumps(message), pipe)
            pipe.flush()

    def _kill(self) -> None:
        self._process.kill()
        with suppress(OSError):  # Closing sends what a dead child left unread.
            cast(IO[bytes], self._process.stdin).close()

    def _ending(self) -> str:
        status = self._process.wait()
        if status < 0:
            return f"was killed by signal {-status}"
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return f"ended with {lines[-1].rstrip('.') if lines else f'status {status}'}"

    def _failure(self, what: str) -> MontokError:
        return MontokError(f"The process that {self.task} {what}. {self._advice}".rstrip())


def _start_python(log: IO[bytes]) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        # Without -P, Python would put the current folder on the import path.
        [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(_import_path())},
    )


def _import_path() -> list[str]:
    """`sys.path` without the current folder, which may be a downloaded model's.

    It stays only if montok itself was imported from there.
    """
    ours = [module for name, module in sys.modules.copy().items() if name.startswith("montok")]
    homes = {Path(path).resolve().parent for m in ours for path in getattr(m, "__path__", ())}
    path = [entry for entry in sys.path if isinstance(entry, str)]
    try:
        here = Path.cwd().resolve()
    except FileNotFoundError:  # It has been deleted.
        return list(filter(os.path.isabs, path))
    folders = (Path(entry).resolve() for entry in path)
    return [str(folder) for folder in folders if folder != here or here in homes]


def _serve() -> None:
    """The life of a child."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints goes to the log.
    messages: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=[messages], daemon=True).start()
    if prepare := pickle.loads(messages.get()):
        prepare()
    while True:
        function, args, kwargs = pickle.loads(messages.get())
        pickle.dump(function(*args, **kwargs), answers)
        answers.flush()


def _listen(messages: SimpleQueue[bytes]) -> None:
    """The pipe closes however the parent ends, and then the child ends too."""
    with suppress(EOFError, pickle.UnpicklingError), open(0, "rb") as pipe:
        while True:
            messages.put(pickle.load(pipe))
    os._exit(1)
