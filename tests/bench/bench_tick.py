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
    floor_us, ours_us = [], []
    with busy_target(version, shape=shape) as target:
        for _ in range(effort.rounds):
            floor_us.append(1e6 * measure(FLOOR, target, RATE_HZ, window_s).stolen_share / RATE_HZ)
            ours_us.append(1e6 * measure(OURS, target, RATE_HZ, window_s).stolen_share / RATE_HZ)
        with bpf_statistics():
            timed = [measure(OURS, target, RATE_HZ, window_s) for _ in range(effort.rounds)]
    return [
        version,
        shape,
        spread(floor_us),
        spread(ours_us),
        f"{median(ours_us) / median(floor_us):.2f}",
        spread(1e6 * w.bpf_share / w.achieved_hz for w in timed),
    ]


def run(effort: Effort) -> None:
    print_table(
        "One sample at 10 kHz",
        ("CPython", "stack", "empty program, µs", "pybpfprof, µs", "ratio", "BPF run time, µs"),
        [measure_row(version, shape, effort) for version in VERSIONS for shape in SHAPES],
    )
