"""What one sample costs at 10 kHz and depth 50, by version and shape of stack."""

from statistics import median

from harness import Effort, print_table, spread
from profilers import FLOOR, OURS
from usage import bpf_statistics
from windows import busy_target, measure

RATE_HZ = 10_000
VERSIONS = ("3.11", "3.12", "3.13", "3.14")
SHAPES = ("recursive", "distinct")


def measure_row(version: str, shape: str, effort: Effort) -> list[str]:
    window_s = effort.window_s / 2  # thousands of ticks, at this rate
    floor, ours = [], []
    with busy_target(version, shape=shape) as target:
        for _ in range(effort.rounds):
            floor.append(measure(FLOOR, target, RATE_HZ, window_s))
            ours.append(measure(OURS, target, RATE_HZ, window_s))
        with bpf_statistics():
            timed = [measure(OURS, target, RATE_HZ, window_s) for _ in range(effort.rounds)]
    floor_us = [1e6 * w.stolen_share / RATE_HZ for w in floor]
    ours_us = [1e6 * w.stolen_share / RATE_HZ for w in ours]
    return [
        version,
        shape,
        spread(floor_us),
        spread(ours_us),
        f"{median(ours_us) / median(floor_us):.2f}",
        f"{median(w.achieved_hz for w in ours):,.0f}",
        spread(1e6 * w.bpf_share / w.achieved_hz for w in timed),
    ]


def run(effort: Effort) -> None:
    header = ["CPython", "stack", "empty program, µs", "pybpfprof, µs", "ratio"]
    header += ["rate achieved, Hz", "BPF run time, µs"]
    rows = [measure_row(version, shape, effort) for version in VERSIONS for shape in SHAPES]
    print_table("Taken from the target by one tick at 10 kHz", header, rows)
