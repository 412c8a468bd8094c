"""Words pytest's terminal summary, from pytest's durations and the program's JSON summary."""

from __future__ import annotations

import os
import shlex
from typing import Any, NamedTuple

from pybpfprof._pytest_tasks import tasks_by_test

LEAST_SECONDS = 0.05  # a shorter test has too few samples to explain it
NOTABLE_PERCENT = 10
MAX_PLACES = 3
MAX_NAME_BYTES = 252  # the program cuts a longer id

_DEEDS = {
    "running": "ran",
    "gc": "collected garbage",
    "lock_wait": "waited for a lock",
    "suspended": "awaited",
    "sleep": "slept",
    "io_wait": "waited for I/O",
    "command": "waited for a child process",
    "workers": "waited for another thread or process",
}
_IN_LOOP = "waited in an event loop"
_DELAYS = {"gil_wait": "waited for the GIL", "runnable": "waited for a CPU"}


class Duration(NamedTuple):
    """A test's, as pytest measured it."""

    name: str
    seconds: float
    fixture_seconds: float


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def recorded_name(name: str) -> str:
    """The label of the test with this id. CPython stores a character in 1, 2 or 4 bytes."""
    widest = ord(max(name, default=" "))
    width = 1 if widest < 0x100 else 2 if widest < 0x10000 else 4
    return name if len(name) * width < MAX_NAME_BYTES + 4 else name[: MAX_NAME_BYTES // width]


def _reason(place: dict[str, Any]) -> str:
    if place["state"] in _DELAYS:
        return _DELAYS[place["state"]]
    if place["waits_for"] == "tasks":
        return _IN_LOOP
    deed = _DEEDS.get(place["waits_for"] or place["state"], "waited")
    if place["peer"]:
        deed = f"waited for {printable(place['peer'])}"
    return f"{deed} in {place['text']}" if place["place"] else deed


def _main_places(endpoint: dict[str, Any]) -> list[dict[str, Any]]:
    places = endpoint["places"][:MAX_PLACES]
    # On a busy machine, a wait for a CPU can dwarf every line.
    top_line = next((each for each in places if each["place"]), None)
    return [each for each in places if each is top_line or each["percent"] >= NOTABLE_PERCENT]


def _shares(endpoint: dict[str, Any]) -> list[tuple[float, str]]:
    """Percentages with their reasons: the main places, then work that is spread over many."""
    places = _main_places(endpoint)
    shares = [(each["percent"], _reason(each)) for each in places]
    for state in ("running", "gc"):
        named = sum(each["percent"] for each in places if each["state"] == state)
        rest = endpoint["shares_percent"][state] - named
        if rest >= NOTABLE_PERCENT:
            shares.append((rest, f"{_DEEDS[state]} in other lines"))
    return shares


def _explain(
    test: Duration, endpoint: dict[str, Any] | None, tasks: list[dict[str, Any]]
) -> list[str]:
    heading = f"{test.seconds:6.2f} s  {printable(test.name)}"
    if 100 * test.fixture_seconds >= NOTABLE_PERCENT * test.seconds:
        heading += f"  ({test.fixture_seconds:.2f} s in fixtures)"
    if not endpoint or not endpoint["places"]:
        return [heading, "          was not sampled"]
    if endpoint["name"] != test.name and endpoint["count"] > 1:
        return [
            heading,
            "          has a long id that begins like another's, so they were added up",
        ]
    lines = [heading]
    for percent, reason in _shares(endpoint):
        lines.append(f"{percent:13.0f}%  {reason}")
        if reason == _IN_LOOP and tasks:
            lines += _task_lines(test, tasks)
            tasks = []
    return lines


def _place_text(place: dict[str, Any]) -> str:
    text = f"{place['function']} ({os.path.basename(place['file'])}:{place['line']})"
    return printable(f"{text} calling {place['calls']}" if place["calls"] else text)


def _task_lines(test: Duration, tasks: list[dict[str, Any]]) -> list[str]:
    tasks = [each for each in tasks if each["place"]]
    least_seconds = test.seconds * NOTABLE_PERCENT / 100
    # A plugin that runs async tests has a task of its own, which only waits for the test.
    own = [each for each in tasks if "-packages" + os.sep not in each["place"]["file"]]
    if sum(each["time_s"] for each in own) >= least_seconds:
        tasks = own
    main = tasks[:1] + [each for each in tasks[1:MAX_PLACES] if each["time_s"] >= least_seconds]
    waits = [(each["time_s"], _place_text(each["place"])) for each in main]
    rest_seconds = sum(each["time_s"] for each in tasks[len(main) :])
    if rest_seconds >= least_seconds:
        waits.append((rest_seconds, "other lines"))
    return [f"{'':16}tasks awaited for {seconds:.2f} s in {text}" for seconds, text in waits]


def _awaits_tasks(endpoint: dict[str, Any]) -> bool:
    return any(each["waits_for"] == "tasks" for each in _main_places(endpoint))


def slowest_lines(slowest: list[Duration], summary: dict[str, Any], recording: str) -> list[str]:
    tests = [test for test in slowest if test.seconds >= LEAST_SECONDS]
    if not tests:
        return [f"No test that finished took {LEAST_SECONDS} s or more."] if slowest else []
    endpoints = {each["name"]: each for each in summary["endpoints"]}
    names = [recorded_name(test.name) for test in tests]
    tasks = tasks_by_test(
        recording, [name for name in names if name in endpoints and _awaits_tasks(endpoints[name])]
    )
    lines = ["Slowest tests, and where their time went:"]
    for test in tests:
        name = recorded_name(test.name)
        lines += _explain(test, endpoints.get(name), tasks.get(name, []))
    return [*lines, ""]


def closing_lines(
    outputs: list[str], slowest: list[Duration], summary: dict[str, Any]
) -> list[str]:
    """Names the outputs, and gives a command that shows the slowest test alone."""
    lines = [f"Wrote {printable(os.path.abspath(path))}" for path in outputs]
    recordings = [path for path in outputs if path.endswith(".pybpf")]
    name = recorded_name(slowest[0].name) if slowest else ""
    was_sampled = any(each["name"] == name for each in summary["endpoints"])
    if recordings and was_sampled and name.isprintable():
        command = ["pybpfprof", "report", recordings[0], "--where", f"endpoint={name}"]
        lines.append(f"Look closer: {shlex.join(command)}")
    return lines
