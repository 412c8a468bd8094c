"""Finds where the tasks of an async test awaited.

A task does not have its test's label. So these are the tasks of the test's process while it ran.
"""

from __future__ import annotations

import json
import subprocess
from typing import Any

from pybpfprof import _program


def _report(recording: str, *options: str) -> list[str]:
    """The lines of its output, or none if it fails."""
    command = [_program.path(), "report", recording, "--output=-", *options]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    return [line.decode() for line in result.stdout.splitlines()] if not result.returncode else []


def tasks_by_test(recording: str, names: list[str]) -> dict[str, list[dict[str, Any]]]:
    """The `tasks` of the JSON summary, for each test that has one of these labels."""
    if not names:
        return {}
    wheres = [f"--where=endpoint={name}" for name in names]
    events = [json.loads(line) for line in _report(recording, "--format=jsonl", *wheres)]
    runs = sorted((e for e in events if e["type"] == "request"), key=lambda e: e["duration_ns"])
    found = {}
    for name, run in {run["endpoint"]: run for run in runs}.items():
        start_ns = run["time_ns"] - events[0]["time_ns"]
        end_ns = start_ns + run["duration_ns"]
        window = f"--from={start_ns / 1e9:.6f}s", f"--to={end_ns / 1e9:.6f}s"
        lines = _report(recording, "--format=json", f"--process={run['pid']}", *window)
        found[name] = (lines and json.loads("\n".join(lines))["tasks"]) or []
    return found
