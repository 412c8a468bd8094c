"""Finds where the tasks of an async test awaited.

A task does not have its test's label. So these are the tasks of the test's process while it ran.
"""

from __future__ import annotations

import contextlib
import json
import subprocess
from collections.abc import Iterator
from typing import Any

from pybpfprof import _program

USUAL_LONGEST_SCAN_GAP_NS = 250_000_000
LONGEST_SCAN_GAP_NS = 500_000_000  # unless a test run has many thousands of tasks
ROUNDING_NS = 1000  # of the times in options


def _report(recording: str, *options: str) -> Iterator[bytes]:
    """The lines of its output."""
    command = [_program.path(), "report", recording, "--output=-", *options]
    none = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=none, stdout=subprocess.PIPE, stderr=none) as report:
        yield from report.stdout or ()


def _times(zero_ns: int, from_ns: int, to_ns: int) -> list[str]:
    return [f"--from={(from_ns - zero_ns) / 1e9:.6f}s", f"--to={(to_ns - zero_ns) / 1e9:.6f}s"]


def _first_scan_ns(recording: str, zero_ns: int, run: dict[str, Any]) -> int:
    """When a scan first changed the waits in this run of a test. Until then, the recording still
    has the waits that the last scan found, which are those of the test before."""
    start_ns: int = run["time_ns"]
    limit_ns: int = start_ns + min(run["duration_ns"], LONGEST_SCAN_GAP_NS)
    lines = _report(recording, "--format=jsonl", *_times(zero_ns, start_ns - ROUNDING_NS, limit_ns))
    # Where a wait goes on in another event, the end of one and the start of the next cancel out.
    starts: set[tuple[int, str]] = set()
    ends: set[tuple[int, str]] = set()
    for event in (json.loads(line) for line in lines if line.startswith(b'{"type":"task"')):
        if event["pid"] == run["pid"]:
            wait = str((event["task"], event["count"], event["stack"]))
            starts.add((event["time_ns"], wait))
            ends.add((event["time_ns"] + event["duration_ns"], wait))
    # A wait that lasts through the first scans, and then just ends, was this test's own.
    early_ends = {end for end in ends - starts if end[0] < start_ns + USUAL_LONGEST_SCAN_GAP_NS}
    edges = (starts - ends) | early_ends
    changes = [time_ns for time_ns, _ in edges if start_ns <= time_ns < limit_ns - ROUNDING_NS]
    # If there were scans and they changed nothing, this test waits where the one before did.
    was_scanned = run["duration_ns"] >= USUAL_LONGEST_SCAN_GAP_NS
    return min(changes, default=start_ns if was_scanned else limit_ns)


def _windows(recording: str, names: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each test, with the options of `report` that select what scans found in its longest run."""
    lines = _report(recording, "--format=jsonl", *(f"--where=endpoint={name}" for name in names))
    zero_ns = json.loads(next(lines, b""))["time_ns"]
    runs = [json.loads(line) for line in lines if line.startswith(b'{"type":"request"')]
    longest = {run["endpoint"]: run for run in sorted(runs, key=lambda run: run["duration_ns"])}
    for name, run in longest.items():
        from_ns = _first_scan_ns(recording, zero_ns, run) + ROUNDING_NS
        to_ns = run["time_ns"] + run["duration_ns"]
        if from_ns < to_ns:
            yield name, [f"--process={run['pid']}", *_times(zero_ns, from_ns, to_ns)]


def tasks_by_test(recording: str, names: list[str]) -> dict[str, list[dict[str, Any]]]:
    """The `tasks` of the JSON summary, for each test that has one of these labels. Where the
    recording cannot be read, the rest of the summary still holds, so there are just none."""
    found = {}
    with contextlib.suppress(OSError, ValueError):
        for name, window in _windows(recording, names) if names else ():
            # It is empty if the window is too short to have a sample.
            summary = b"".join(_report(recording, "--format=json", "--limit=0", *window))
            if summary:
                found[name] = json.loads(summary)["tasks"] or []
    return found
