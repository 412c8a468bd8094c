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


def _report(recording: str, *options: str) -> Iterator[bytes]:
    """The lines of its output."""
    command = [_program.path(), "report", recording, "--output=-", *options]
    none = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=none, stdout=subprocess.PIPE, stderr=none) as report:
        yield from report.stdout or ()


def _windows(recording: str, names: list[str]) -> dict[str, list[str]]:
    """For each test, the options of `report` that select its longest run."""
    lines = _report(recording, "--format=jsonl", *(f"--where=endpoint={name}" for name in names))
    zero_ns = json.loads(next(lines, b""))["time_ns"]
    runs = [json.loads(line) for line in lines if line.startswith(b'{"type":"request"')]
    windows = {}
    for run in sorted(runs, key=lambda run: run["duration_ns"]):
        start, length = (run["time_ns"] - zero_ns) / 1e9, run["duration_ns"] / 1e9
        times = f"--from={start:.6f}s", f"--to={start + length:.6f}s"
        windows[run["endpoint"]] = [f"--process={run['pid']}", *times]
    return windows


def tasks_by_test(recording: str, names: list[str]) -> dict[str, list[dict[str, Any]]]:
    """The `tasks` of the JSON summary, for each test that has one of these labels. Where the
    recording cannot be read, the rest of the summary still holds, so there are just none."""
    found = {}
    with contextlib.suppress(OSError, ValueError):
        for name, window in (_windows(recording, names) if names else {}).items():
            summary = json.loads(b"".join(_report(recording, "--format=json", *window)))
            found[name] = summary["tasks"] or []
    return found
