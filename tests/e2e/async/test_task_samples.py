"""With --async-aware a sample names its task, and stands under the tasks that await it."""

import subprocess

import pytest

import harness
from profiles import names
from tasks import UNKNOWN, chains, short_names

STEPS = harness.WORKLOADS / "task_steps.py"
VERSIONS = ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"]
UNLIKE = ["3.8", "3.11", "3.12", "3.14t", "3.15"]


@pytest.fixture(
    scope="module",
    params=[
        *(f"{version} asyncio bpf" for version in harness.sweep(UNLIKE, VERSIONS)),
        "async/3.12 uvloop bpf",
        "3.9 asyncio read",
        "async/3.14 uvloop read",
    ],
)
def profile(request, record):
    version, loop, backend = request.param.split()
    command = (harness.interpreter(version), STEPS, loop, "family", "short_tasks", "two_loops")
    return record("--async-aware", "-r", 1000, "--backend", backend, "--", *command)


def running(profile, function):
    """The samples of the task whose own coroutine is `function`, by their stacks alone."""
    found = [sample for sample in profile.under("spin") if function in short_names(sample)]
    assert len(found) > 3
    return found


def test_a_sample_names_its_task(profile):
    assert {sample["task"] for sample in running(profile, "left")} == {"l\xe9ft \u51fd"}
    (default,) = {sample["task"] for sample in running(profile, "right")}
    assert default == profile.truth["names"]["right"]


def test_a_task_stands_under_those_that_await_it_through_gather(profile):
    awaiters = ("<task main>", "main", "family", "<task parent>", "fan_out")
    assert chains(running(profile, "right")) == {
        (*awaiters, "<task Task-*>", "right", "work", "spin")
    }


@pytest.mark.parametrize("task", ["even", "odd"])
def test_a_task_that_is_gone_at_once_has_its_own_name(profile, task):
    samples = running(profile, task)
    assert {sample["task"] for sample in samples} == {task}
    assert {short_names(sample)[-4] for sample in samples} <= {"short_tasks", UNKNOWN}


def test_an_awaiter_that_is_resumed_as_it_is_read_is_not_cut_short(record):
    command = (harness.interpreter("3.9"), STEPS, "asyncio", "tiny_tasks")
    profile = record("--async-aware", "-r", 1000, "--backend", "read", "--", *command)
    assert "main" not in {short_names(sample)[-4] for sample in running(profile, "tiny")}


@pytest.mark.parametrize("task", ["in_east", "in_west"])
def test_each_threads_loop_has_its_own_task(profile, task):
    assert {sample["task"] for sample in running(profile, task)} == {task}


def test_a_subtask_of_a_task_group_stands_under_its_owner(record, python):
    profile = record("--async-aware", "-r", 1000, "--", python, STEPS, "asyncio", "group")
    subtasks = running(profile, "subtask")
    assert {sample["task"] for sample in subtasks} == {"subtask-7"}
    owner = ("<task main>", "main", "group", "__aexit__", "_aexit")
    assert chains(subtasks) == {(*owner, "<task subtask-*>", "subtask", "work", "spin")}


def test_a_wait_inside_a_step_names_its_task(record, python):
    profile = record("--async-aware", "-i", "--", python, STEPS, "asyncio", "sleeper")
    asleep = [sample for sample in profile.under("timed") if sample["state"] == "sleep"]
    assert {sample["task"] for sample in asleep} == {"main"}


def test_memory_is_charged_to_its_task(record, python):
    profile = record("--async-aware", "--mode", "memory", "--", python, STEPS, "asyncio", "hoard")
    assert {sample.get("task") for sample in profile.under("hoard")[-3:]} == {"main"}


def test_without_the_option_there_are_no_tasks(record, python):
    profile = record("-r", 1000, "--", python, STEPS, "asyncio", "subtask")
    assert profile.under("subtask")
    assert not any("task" in sample or "<task" in str(names(sample)) for sample in profile.samples)


@pytest.mark.parametrize("version", ["3.10", "3.12", "3.14"])
def test_at_every_instruction_of_a_switch_a_stack_is_one_greenlets_own_and_whole(version):
    python = harness.interpreter(f"async/{version}")
    command = (harness.BINARY.parent / "tools/step_walker", python)
    output = subprocess.check_output(
        [*command, harness.WORKLOADS / "greenlet_switches.py"], text=True
    )
    stacks = {
        " ".join(frame.partition(":")[0] for frame in line.split(" ", 1)[1].split(";"))
        for line in output.splitlines()
        if line and not line.endswith(" -")
    }
    assert stacks == {
        *("<module> one_round", "<module> one_round home_inner"),
        "<module> one_round toggle_stepping",
        *("ping", "ping ping_inner", "pong", "pong pong_generator", "brief"),
    }
