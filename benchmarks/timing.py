"""Time a command in a process of its own, and run the benchmarks of a script."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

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
    start = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Run(seconds, peak_mb, output, usage.ru_utime + usage.ru_stime)


def run_benchmarks(usage: str | None, *benchmarks: Callable[[Path, Path], None]) -> None:
    """Those that the command line names, or all. Each gets the corpora and a scratch folder."""
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    if "MONTOK_TEST_DATA" not in os.environ or not {*sys.argv[1:]} <= {*by_name}:
        sys.exit(usage)
    with tempfile.TemporaryDirectory() as folder:  # Compiles the kernels.
        run_python("-m", "montok_publisher", "build", SAMPLE, "--out", folder)
    for name in sys.argv[1:] or by_name:
        with tempfile.TemporaryDirectory() as folder:
            by_name[name](Path(os.environ["MONTOK_TEST_DATA"]), Path(folder))


def flores(data: Path, lang: str) -> list[Path]:
    return [data / "flores" / part / f"{lang}.txt" for part in ("dev", "devtest")]
