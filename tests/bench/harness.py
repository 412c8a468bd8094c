"""What all benchmarks share: where things are, child processes, and the printing of results."""

import os
import statistics
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORKLOADS = ROOT / "tests/workloads"
PYBPFPROF = Path(os.environ.get("PYBPFPROF", ROOT / "build/pybpfprof"))
TOOLS = PYBPFPROF.parent / "bench"
ENVS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pybpfprof/envs"

# The target has a CPU to itself, so that a profiler's own work never counts as taken from it.
*OTHER_CPUS, TARGET_CPU = sorted(os.sched_getaffinity(0))

Command = Sequence[object]
Verdict = tuple[str, str, bool]  # a target's claim, what was measured, and whether that meets it


@dataclass(frozen=True)
class Effort:
    rounds: int
    window_s: float


FULL = Effort(rounds=7, window_s=0.4)
QUICK = Effort(rounds=1, window_s=0.15)


def python(version: str) -> Path:
    return ENVS / version / "bin/python"


class Target:
    """A workload that prints a line when it is ready, and then talks in lines."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.pid = process.pid

    def send(self, line: object) -> None:
        print(line, file=self.process.stdin, flush=True)

    def receive(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"the workload ended early: {self.process.args!r}")
        return line


@contextmanager
def running(command: Command) -> Iterator[Target]:
    words = ["taskset", "-c", str(TARGET_CPU), *map(str, command)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        try:
            target = Target(child)
            target.receive()
            yield target
        finally:
            child.kill()


def spread(values: Iterable[float], digits: int = 1) -> str:
    """The median, then the quartiles."""
    data = list(values)
    if len(data) == 1:
        return f"{data[0]:,.{digits}f}"
    low, middle, high = statistics.quantiles(data, method="inclusive")
    return f"{middle:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def at_most(claim: str, ratios: Sequence[float], limit: float) -> Verdict:
    return f"{claim}: at most {limit:g}", spread(ratios, 2), statistics.median(ratios) <= limit


def hertz(rate_hz: int) -> str:
    return f"{rate_hz // 1000} kHz" if rate_hz >= 1000 else f"{rate_hz} Hz"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |", flush=True)


def print_targets(title: str, targets: Iterable[Verdict]) -> None:
    rows = [(claim, measured, "met" if met else "**missed**") for claim, measured, met in targets]
    print_table(title, ("target", "measured", "result"), rows)
