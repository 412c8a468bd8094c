"""What a run takes when no mode is given, and what it says of the parts that it did not see."""

import os
import shlex
import signal
from pathlib import Path

import pytest

import harness

pytestmark = pytest.mark.usefixtures("_in_empty_directory")
each_backend = pytest.mark.parametrize(
    "backend", harness.sweep(["--backend=bpf"], ["--backend=bpf", "--backend=read"])
)

DAEMON = harness.WORKLOADS / "first_answer/daemon.py"
SLEEP = "import time; time.sleep(1)"


def advice_in(text):
    """The words of the command that a notice advises, after `record`."""
    line = next(line for line in text.splitlines() if line.startswith("  Run: "))
    return shlex.split(line)[3:]


@pytest.mark.parametrize(
    ("options", "mode"),
    [
        ("-o a.html -o a.txt", "wall"),
        ("-o a.html -o a.svg", "cpu"),
        ("-o a.pybpf", "cpu"),
        ("--cpu -o a.txt", "cpu"),
        ("--wall --children -o a.svg", "wall"),
    ],
)
def test_only_our_own_views_change_the_default_mode(python, options, mode):
    assert f"{mode} mode" in harness.run("record", *options.split(), python, DAEMON).stderr


@each_backend
def test_a_stray_process_that_is_not_python_does_not_hold_the_run(python, backend):
    script = f"sleep 600 >/dev/null 2>&1 & echo $!; {python} {DAEMON}"
    result = harness.run("record", backend, "--", "sh", "-c", script, timeout=60)
    os.kill(int(result.stdout), signal.SIGKILL)
    assert "crunch" in result.stderr


@each_backend
def test_python_that_a_shell_leaves_in_the_background_is_followed(python, backend):
    result = harness.run("record", backend, "--", "sh", "-c", f"{python} {DAEMON} &")
    assert "crunch" in result.stderr


@each_backend
def test_exit_status_does_not_wait_for_a_daemon(python, backend):
    result = harness.run(
        "record", backend, "--exit-status", "--", python, DAEMON, "--detach", status=7
    )
    assert advice_in(result.stderr)[0] == "-s"


@each_backend
def test_a_wrapper_with_python_below_is_attached_to_without_a_message(spawn, python, backend):
    shell = spawn("sh", "-c", f"{python} -uc 'print(); input()'; true")
    shell.stdout.readline()
    said = harness.run("record", backend, "-p", shell.pid, "-d", "0.5").stderr
    assert said.startswith("Profiled ")
    assert "CPython 3.13" in said


def test_children_that_were_followed_are_not_advised():
    said = harness.run("record", "--", "sleep", "0.5", status=1).stderr
    assert "(sleep) is not running CPython. No child of it is either" in said


def test_an_interpreter_too_old_for_tasks_gets_no_message():
    said = harness.run("record", "--", harness.interpreter("3.6"), "-c", SLEEP).stderr
    assert said.startswith("Profiled ")


@pytest.mark.parametrize(
    ("given", "kept"),
    harness.sweep(
        [("", ""), ("-gt", "-t")],
        [("", ""), ("--mode cpu", ""), ("--mode=gil -t", "-t"), ("-gt", "-t")],
    ),
)
def test_the_advice_on_waits_replaces_the_mode(python, given, kept):
    rest = ["-o", "a b.svg", "--", str(python), "-c", SLEEP, "", "it's", "-g"]
    said = harness.run("record", *given.split(), *rest).stderr
    assert advice_in(said) == ["-i", *kept.split(), *rest]


def test_the_advice_has_no_secret_and_outlasts_the_run(python):
    command = ["--", str(python), "-c", SLEEP, "--password"]
    harness.run("record", "-o", "a.pybpf", "-o", "a.txt", *command, "two words", "last")
    advice = advice_in(harness.run("report", "a.pybpf").stdout)
    assert advice == ["-i", "-o", "a.pybpf", "-o", "a.txt", *command, "***", "last"]
    assert "two words" not in Path("a.txt").read_text()


def test_a_part_of_a_recording_gets_no_advice(python):
    harness.run("record", "-o", "a.pybpf", "--", python, "-c", f"sum(range(10**7)); {SLEEP}")
    assert "Not seen" not in harness.run("report", "a.pybpf", "--state", "running").stdout


@pytest.mark.parametrize("typed", ["--al", "--alll", "--allow", "--call"])
def test_a_slip_is_never_answered_with_a_risky_option(typed):
    assert "Did you mean" not in harness.run("record", typed, "--", "true", status=2).stderr


def test_an_option_of_another_command_is_called_so():
    assert "It goes with record" in harness.run("report", "a.pybpf", "--wall", status=2).stderr


@pytest.mark.parametrize(
    ("options", "ignored"),
    [("-n", "--native"), ("--limit 3 -o a.svg", "--limit"), ("-F -o b.pybpf", "--function")],
)
def test_report_names_an_option_that_has_no_effect(python, options, ignored):
    harness.run("record", "-o", "a.pybpf", "--", python, "-c", "sum(range(10**7))")
    assert f"{ignored} has no effect" in harness.run("report", "a.pybpf", *options.split()).stderr
