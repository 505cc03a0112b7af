"""Time a command in a process of its own, and run the benchmarks of a script."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

SAMPLE = Path(__file__).parent.parent / "examples/sample.yaml"


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float
    output: str
    cpu_seconds: float = 0

    @property
    def figures(self) -> list[float]:
        """What the command measured itself, and printed."""
        return list(map(float, self.output.split()))


def run_python(*arguments: object, **environment: str) -> Run:
    command = [sys.executable, *map(str, arguments)]
    # An install has its bytecode, and so must a checkout.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment
    start = time.perf_counter()
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process,
        ThreadPoolExecutor(1) as pool,
    ):
        ended = threading.Event()
        together = pool.submit(peak_of_tree, psutil.Process(process.pid), ended)
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        ended.set()
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    alone = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    peak_mb = max(alone, together.result()) / 1e6
    return Run(seconds, peak_mb, output, usage.ru_utime + usage.ru_stime)


def run_montok(*arguments: object, **environment: str) -> Run:
    return run_python("-m", "montok_publisher", *arguments, **environment)


def in_turns(repeats: int, *commands: Callable[[], Run]) -> list[Run]:
    """Each one's median time and highest memory. They take turns, so noise hits all alike."""
    rounds = [[command() for command in commands] for _ in range(repeats)]
    return [
        replace(
            sorted(runs, key=lambda run: run.seconds)[repeats // 2],
            peak_mb=max(run.peak_mb for run in runs),
        )
        for runs in zip(*rounds, strict=True)
    ]


def peak_of_tree(process: psutil.Process, ended: threading.Event) -> int:
    """Sampled, as the system records the peak of the largest process and not that of the sum."""
    peak = 0
    while not ended.wait(0.25):
        with suppress(psutil.Error):
            tree = [process, *process.children(recursive=True)]
            # A child that has yet to start its own program shows its parent's memory.
            own = [p for p in tree if p is process or p.cmdline() != p.parent().cmdline()]
            peak = max(peak, sum(p.memory_info().rss for p in own))
    return peak


def run_benchmarks(usage: str | None, *benchmarks: Callable[[Path, Path], None]) -> None:
    """Those that the command line names, or all. Each gets the corpora and a scratch folder."""
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    if "MONTOK_TEST_DATA" not in os.environ or not {*sys.argv[1:]} <= {*by_name}:
        sys.exit(usage)
    with tempfile.TemporaryDirectory() as folder:  # Compiles the kernels.
        run_montok("build", SAMPLE, "--out", folder)
    for name in sys.argv[1:] or by_name:
        with tempfile.TemporaryDirectory() as folder:
            by_name[name](Path(os.environ["MONTOK_TEST_DATA"]), Path(folder))


def flores(data: Path, lang: str) -> list[Path]:
    return [data / "flores" / part / f"{lang}.txt" for part in ("dev", "devtest")]
