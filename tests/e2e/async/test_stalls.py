"""Stalls of event loops are found in real servers, and last as long as they measured themselves."""

import re
from itertools import pairwise
from pathlib import Path

import pytest

import harness
from profiles import io_calls, names, total_ns
from tasks import THRESHOLD_NS, assert_none_unless_delayed

SERVICE = harness.WORKLOADS / "stalling_service.py"
STEPS = harness.WORKLOADS / "task_steps.py"
OPTIONS = {"cpu": (), "wall": ("-i",), "gil": ("-g",), "read": ("--backend", "read")}


def async_python(version):
    return harness.interpreter(f"async/{version}")


def stalls_since(profile, time_ns):
    """A server may really stall as it starts, by importing in a task."""
    return [stall for stall in profile.events["stall"] if stall["time_ns"] > time_ns]


def assert_stall(profile, function, task):
    ((start_ns, end_ns),) = profile.truth["spans"][function]
    (stall,) = [stall for stall in profile.events["stall"] if function in names(stall)]
    assert stall["task"] == task
    assert stall["duration_ns"] == pytest.approx(end_ns - start_ns, rel=0.1)
    assert stall["time_ns"] == pytest.approx(start_ns, abs=0.1 * (end_ns - start_ns))


@pytest.fixture(
    scope="module",
    params=[
        "uvicorn 3.10 cpu",
        "uvloop 3.14 cpu",
        "uvloop 3.10 wall",
        "aiohttp 3.12 cpu",
        "gevent 3.10 read",
        "gevent 3.14 cpu",
    ],
)
def service(request, record, tmp_path_factory):
    server, version, way = request.param.split()
    command = (async_python(version), SERVICE, server, "/sleep", "/quick", "/compute")
    text = tmp_path_factory.mktemp("service") / "report.txt"
    profile = record("--async-aware", *OPTIONS[way], "-o", text, "--", *command)
    profile.text = text.read_text()
    profile.task = "" if server == "gevent" else "checkout"
    return profile


@pytest.mark.parametrize("function", ["blocking_driver", "crunch"])
def test_a_handler_that_blocks_or_computes_is_a_stall_of_its_true_length(service, function):
    assert_stall(service, function, service.task)


def test_the_summary_and_the_findings_name_the_task_and_the_line(service):
    line = SERVICE.read_text().splitlines().index("    time.sleep(STALL_S)") + 1
    task = f"task {service.task}, " if service.task else ""
    culprit = re.escape(f"{task}in blocking_driver, {SERVICE.name}:{line}")
    assert re.search(rf"\n  1 stall, \S+ m?s in all: {culprit}\n", service.text)
    findings = service.stderr.partition("\nFindings\n")[2].partition("\n\n")[0]
    findings = " ".join(findings.split())
    assert len(re.findall("blocking_driver", findings)) == 1
    assert re.search(rf"stalled once, for .* of the run: {culprit}", findings)


HEALTHY = ["uvicorn 3.14", "uvloop 3.10", "aiohttp 3.12", "gevent 3.14"]


@pytest.fixture(scope="module", params=harness.sweep(HEALTHY, [*HEALTHY, "hypercorn 3.14"]))
def healthy(request, record, tmp_path_factory):
    server, version = request.param.split()
    command = (async_python(version), SERVICE, server, *["/quick"] * 100)
    text = tmp_path_factory.mktemp("healthy") / "report.txt"
    profile = record("--async-aware", "-i", "-o", text, "--", *command)
    profile.text = text.read_text()
    return profile


def test_a_healthy_service_has_no_stall(healthy):
    stalls = stalls_since(healthy, healthy.truth["serving_ns"])
    assert_none_unless_delayed(stalls, healthy.truth["worst_lag_ns"])


def test_a_loop_or_hub_at_its_poll_is_idle(healthy):
    serving = [s for s in healthy.samples if s["time_ns"] > healthy.truth["serving_ns"]]
    polling = [sample for sample in io_calls(serving) if "handle" not in names(sample)]
    assert total_ns(polling) > 0.05e9
    assert not any("task" in sample for sample in polling)
    assert "blocked on I/O" not in healthy.text
    row = next(line for line in healthy.text.splitlines() if line.endswith("%  MainThread"))
    idle_ns = int(row.split()[-2].rstrip("%")) / 100 * total_ns(healthy.samples)
    assert idle_ns > 0.8 * total_ns(polling)


@pytest.fixture(
    scope="module", params=["asyncio cpu", *harness.sweep([], ["asyncio read", "uvloop cpu"])]
)
def busy(request, record):
    loop, way = request.param.split()
    scenes = ("spinner", "many_callbacks", "callback", "busy_stalls")
    return record("--async-aware", *OPTIONS[way], "--", async_python("3.12"), STEPS, loop, *scenes)


def test_a_task_that_steps_again_and_again_is_no_stall(busy):
    ((start_ns, end_ns),) = busy.truth["spans"]["longest_step"]
    stalls = [stall for stall in busy.events["stall"] if "spinner" in names(stall)]
    assert_none_unless_delayed(stalls, end_ns - start_ns)


def test_many_short_callbacks_between_two_polls_are_no_stall(busy):
    spans = busy.truth["spans"]["short"]
    stalls = [s for s in stalls_since(busy, spans[0][0] - 20e6) if s["time_ns"] < spans[-1][0]]
    longest_ns = max(after[1] - before[0] for before, after in pairwise(spans))
    # The next scene's stall follows at once, and its start is an estimate.
    stalls = [stall for stall in stalls if "slow_callback" not in names(stall)]
    assert [s for s in stalls if s["duration_ns"] >= longest_ns + 0.5 * THRESHOLD_NS] == []


def test_a_plain_callback_stalls_with_no_task(busy):
    assert_stall(busy, "slow_callback", "")


@pytest.mark.parametrize("task", ["sleeper", "cruncher"])
def test_a_stall_has_its_length_in_a_loop_that_is_never_idle(busy, task):
    assert_stall(busy, task, task)


@pytest.mark.parametrize("way", ["cpu", "wall", "read"])
def test_a_slow_exit_is_no_part_of_the_last_step(record, python, way):
    profile = record(
        "--async-aware", *OPTIONS[way], "--", python, harness.WORKLOADS / "last_step.py"
    )
    assert_stall(profile, "last_wait", "Task-1")


def test_the_threshold_is_the_users(record, python):
    profile = record("--stall", "5s", "--", python, STEPS, "asyncio", "sleeper")
    assert not profile.events["stall"]
    assert "Event loop stalls (over 5.00 s): none" in profile.stderr


@pytest.mark.parametrize("way", ["cpu", "wall", "gil", "read"])
def test_a_loop_that_hangs_throughout_is_a_stall_of_the_whole_run(record, spawn, python, way):
    target = spawn(python, STEPS, "asyncio", "hang")
    assert target.stdout.readline() == "ready\n"
    harness.wait_until(lambda: "sleep" in Path(f"/proc/{target.pid}/wchan").read_text())
    profile = record("--async-aware", *OPTIONS[way], "-d", 0.5, "-p", target.pid)
    (stall,) = profile.events["stall"]
    assert (stall["task"], names(stall)[-1]) == ("hung", "hang")
    assert stall["duration_ns"] > 0.7 * (profile.end["time_ns"] - profile.start["time_ns"])
    assert "task hung, in hang" in profile.stderr
    # Only wall mode samples a thread that sleeps.
    assert {sample["task"] for sample in profile.samples} == ({"hung"} if way == "wall" else set())


@pytest.mark.parametrize("way", ["cpu", "read"])
def test_a_handler_stalls_a_hub_that_is_never_seen(record, spawn, way):
    target = spawn(async_python("3.10"), SERVICE, "gevent", "/hang")
    assert target.stdout.readline() == "ready\n"
    profile = record("--async-aware", *OPTIONS[way], "-d", 0.3, "-p", target.pid)
    (stall,) = profile.events["stall"]
    assert names(stall)[-1] == "hang"


def test_top_counts_stalls_and_names_the_last(python):
    text = harness.run("top", "--stall", "200ms", "--", python, STEPS, "asyncio", "sleeper").stdout
    assert re.search(r"Stalls: 1, last \S+ m?s in timed \(task_steps.py:\d+\)", text)


@pytest.mark.parametrize("value", ["50", "0", "soon"])
def test_an_unclear_threshold_is_refused(value):
    assert "--stall" in harness.run("record", "--stall", value, "--", "true", status=2).stderr
