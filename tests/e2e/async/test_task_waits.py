"""Suspended tasks in wall mode, against the time that they say they waited."""

import json
import re

import pytest

from harness import WORKLOADS, interpreter, run, sweep
from profiles import Profile, names, parse_folded, total_ns

TASK_WAITS = WORKLOADS / "task_waits.py"
RUNS = [
    *sweep([], [("bpf", "3.9")]),
    ("bpf", "3.14"),
    ("read", "3.12"),
    ("bpf", "async/3.12", "gevent"),
]


@pytest.fixture(scope="module", params=RUNS, ids="-".join)
def recorded(request, tmp_path_factory):
    """A profile, and the path of its recording."""
    backend, name, *arguments = request.param
    stem = tmp_path_factory.mktemp("tasks") / "run"
    result = run(
        *("record", "--async-aware", "--idle", "--backend", backend),
        *("-o", f"{stem}.jsonl", "-o", f"{stem}.pybpf"),
        *("--", interpreter(name), TASK_WAITS, *arguments),
    )
    text = stem.with_suffix(".jsonl").read_text()
    return Profile(text, result.stdout, result.stderr), f"{stem}.pybpf"


def functions(event):
    return [name.split(".")[-1] for name in names(event)]


def waits_in(profile, function):
    return [event for event in profile.events["task"] if function in functions(event)]


def task_seconds(events):
    return sum(event["count"] * event["duration_ns"] for event in events) / 1e9


def test_tasks_wait_for_as_long_as_they_measured(recorded):
    profile, _ = recorded
    for function in ("query", "lookup"):
        measured = profile.truth[function]
        assert task_seconds(waits_in(profile, function)) == pytest.approx(measured, rel=0.15)


def test_like_tasks_are_one_event_with_their_whole_chain(recorded):
    profile, _ = recorded
    events = waits_in(profile, "query")
    assert len(events) < 15
    longest = max(events, key=lambda event: event["duration_ns"])
    assert (longest["count"], functions(longest)) == (30, ["handle", "query", "sleep"])
    assert longest["task"] in ("Task-*", "Greenlet")


def test_they_are_no_part_of_the_threads_time(recorded):
    profile, _ = recorded
    assert total_ns(profile.samples) <= 1.1 * (profile.end["time_ns"] - profile.start["time_ns"])


def test_the_summary_ranks_what_they_wait_for(recorded):
    profile, _ = recorded
    first, second = profile.stderr.split("What tasks wait for")[1].splitlines()[1:3]
    assert re.search(r"query \(task_waits.py:\d+\) calling sleep, in ", first)
    assert re.search(r"lookup \(task_waits.py:\d+\) calling sleep, in ", second)


def test_folded_stacks_have_them_only_with_tasks_and_then_no_threads(recorded):
    profile, recording = recorded
    threads = parse_folded(run("report", recording, "-f", "raw", "-o", "-").stdout)
    tasks = parse_folded(run("report", recording, "--tasks", "-f", "raw", "-o", "-").stdout)
    assert sum(threads.values()) == pytest.approx(total_ns(profile.samples) / 1e7, abs=2)
    assert sum(tasks.values()) == pytest.approx(task_seconds(profile.events["task"]) * 100, abs=2)
    assert {stack[0].startswith("<task ") for stack in tasks} == {True}


def test_tasks_is_all_that_record_needs_to_draw_them(python, tmp_path):
    run("record", "--tasks", "-o", tmp_path / "tasks.svg", "--", python, TASK_WAITS)
    picture = (tmp_path / "tasks.svg").read_text()
    assert "suspended tasks" in picture
    assert "query (task_waits.py:" in picture


def test_tasks_is_refused_in_a_mode_that_has_none(python, tmp_path):
    arguments = ("--tasks", "--mode", "cpu", "-o", tmp_path / "tasks.svg", "--", python, "-V")
    assert "wall mode" in run("record", *arguments, status=2).stderr


def test_each_process_of_a_tree_has_its_own(record, python, tmp_path):
    script = 'for _ in 1 2; do sh -c \'exec "$@" >$$.json\' sh "$@" & done; wait'
    command = ("sh", "-c", script, "sh", python, TASK_WAITS)
    events = waits_in(
        record("--async-aware", "--idle", "-s", "--", *command, cwd=tmp_path), "query"
    )
    measured = {int(p.stem): json.loads(p.read_text())["query"] for p in tmp_path.glob("*.json")}
    pids = {event["pid"] for event in events}
    seconds = {pid: task_seconds(event for event in events if event["pid"] == pid) for pid in pids}
    assert len(measured) == 2
    assert seconds == pytest.approx(measured, rel=0.15)
