"""A launched command runs as it would without us, and is ended with care."""

import fcntl
import json
import os
import pwd
import resource
import signal
import termios
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import BINARY, WORKLOADS, interpreter, run, sweep
from profiles import Profile

# Reports each signal. It lingers after the first, so that a second would show.
REPORT_SIGNALS = """
import signal, sys
numbers = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print("ready", flush=True)
info = signal.sigwaitinfo(numbers)
while info:
    print(signal.Signals(info.si_signo).name, "sent" if info.si_pid else "typed", flush=True)
    info = signal.sigtimedwait(numbers, 1)
"""

pytestmark = pytest.mark.usefixtures("_in_empty_directory")


@pytest.fixture
def launch(spawn, python):
    """launch(*python_arguments) starts the profiler, and waits until its command is ready."""

    def start(*arguments, under=(), **options):
        command = (BINARY, "record", "-o", "out.jsonl", "--", python, *arguments)
        profiler = spawn(*under, *command, **options)
        assert profiler.stdout.readline() == "ready\n"
        return profiler

    return start


@pytest.fixture
def terminal():
    """The keyboard of a terminal, and the options that start a process on it."""
    keyboard, device = os.openpty()
    yield keyboard, {"stdin": device, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    os.close(keyboard)
    os.close(device)


def finish(profiler):
    """What the command printed, once the profiler has ended with a whole profile."""
    printed = profiler.stdout.read()
    assert profiler.wait(20) == 0, profiler.stderr.read()
    assert Profile(Path("out.jsonl").read_text()).events["process"]
    return printed


def test_the_command_keeps_its_arguments_and_streams(record, python):
    code = "import sys; print(input(), sys.argv[1:]); print('grumble', file=sys.stderr)"
    profile = record("--", python, "-c", code, "-o", "two words", "--", "", input="typed\n")
    assert profile.stdout == "typed ['-o', 'two words', '--', '']\n"
    assert profile.stderr.startswith("grumble\n")


def test_two_dashes_are_optional(record, python):
    assert record(python, WORKLOADS / "spin.py", "0.1", "-r", "1k").under("hot")


def test_the_command_inherits_nothing_of_ours(record, spawn, python):
    def prepare():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 4096))
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)

    script = "grep -E 'Sig(Ign|Blk)' /proc/self/status; cat /proc/self/limits; ls /proc/self/fd"
    command = ["sh", "-c", f'{script}; exec "$0" -c pass', python]
    alone = spawn(*command, preexec_fn=prepare).stdout.read()
    assert record("--", *command, preexec_fn=prepare).stdout == alone


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("no-such-python", "cannot run no-such-python: No such file or directory. It is not on"),
        ("./app.py", "Name the interpreter too"),
        ("./tool", "check the interpreter on its #! line"),
        ("python3 -V", "as separate words"),
    ],
)
def test_a_command_that_cannot_run_is_explained_and_leaves_no_file(command, message):
    Path("app.py").touch()
    Path("tool").write_text("#!/no/such/python\n")
    Path("tool").chmod(0o755)
    assert message in run("record", "--", command, status=1).stderr
    assert sorted(os.listdir()) == ["app.py", "tool"]


def test_a_command_that_never_runs_python_fails_and_leaves_no_file():
    result = run("record", "--", "sh", "-c", "exit 3", status=1)
    assert "Python" in result.stderr
    assert "sh exited with status 3" in result.stderr
    assert os.listdir() == []


def test_a_command_that_ends_while_it_is_examined_is_still_said_to_lack_cpython():
    # About one run in a hundred meets that moment.
    def message(_):
        return run(
            "record", "--backend", "read", "--jsonl", "-o", "-", "--", "true", status=1
        ).stderr

    with ThreadPoolExecutor(4) as pool:
        assert [text for text in pool.map(message, range(400)) if "CPython" not in text] == []


FAILURES = [
    ("raise SystemExit(7)", 7, "exited with status 7"),
    ("import os; os.kill(os.getpid(), 9)", 137, "died of a signal: Killed"),
]


@pytest.mark.parametrize(("code", "status", "message"), FAILURES)
def test_a_commands_failure_is_named_and_passed_on_only_if_asked(python, code, status, message):
    assert message in run("record", "--", python, "-c", code).stderr
    run("record", "--exit-status", "--", python, "-c", code, status=status)


def test_the_status_survives_an_inherited_sigchld_disposition(python):
    def ignore_children():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    command = (python, "-c", "raise SystemExit(7)")
    run("record", "--exit-status", "--", *command, status=7, preexec_fn=ignore_children)


def test_duration_interrupts_the_command_once(record, python):
    assert record("-d", "1", "--", python, "-c", REPORT_SIGNALS).stdout == "ready\nSIGINT sent\n"


def test_being_ended_by_duration_is_no_failure(record, python):
    profile = record("-d", "0.5", "--exit-status", "--", python, WORKLOADS / "spin.py")
    assert "died" not in profile.stderr


@pytest.mark.parametrize("ours", sweep(["SIGTERM"], ["SIGINT", "SIGTERM", "SIGHUP"]))
def test_a_signal_to_us_alone_interrupts_the_command_once(launch, ours):
    profiler = launch("-c", REPORT_SIGNALS)
    profiler.send_signal(signal.Signals[ours])
    assert finish(profiler) == "SIGINT sent\n"


def test_ctrl_c_reaches_the_command_once(launch, terminal):
    keyboard, options = terminal
    profiler = launch("-c", REPORT_SIGNALS, **options)
    os.write(keyboard, b"\x03")
    assert finish(profiler) == "SIGINT typed\n"


def test_ctrl_c_reaches_a_command_that_left_the_terminals_job(launch, terminal):
    keyboard, options = terminal
    profiler = launch("-c", "import os; os.setsid()" + REPORT_SIGNALS, **options)
    os.write(keyboard, b"\x03")
    assert finish(profiler) == "SIGINT sent\n"


def test_a_background_job_is_interrupted_too(launch):
    profiler = launch(
        "-c", REPORT_SIGNALS, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN)
    )
    profiler.send_signal(signal.SIGINT)
    assert finish(profiler) == "SIGINT sent\n"


def test_under_nohup_a_hangup_does_not_end_the_run(launch):
    profiler = launch("-c", REPORT_SIGNALS, under=["nohup"])
    profiler.send_signal(signal.SIGHUP)
    profiler.send_signal(signal.SIGINT)
    assert finish(profiler) == "SIGINT sent\n"


def test_sigterm_completes_the_profile_as_pid_1(launch):
    outer = launch("-c", REPORT_SIGNALS, under=["unshare", "--pid", "--fork", "--mount-proc"])
    profiler = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
    os.kill(profiler, signal.SIGTERM)
    assert finish(outer) == "SIGINT sent\n"


def test_under_sudo_the_command_runs_as_the_invoking_user(record):
    user = pwd.getpwnam("nobody")
    code = """
import json, os
names = [os.environ[name] for name in ("HOME", "USER", "LOGNAME")]
print(json.dumps([os.getresuid(), os.getresgid(), os.getgroups(), names]))
"""
    env = {**os.environ, "SUDO_UID": str(user.pw_uid), "SUDO_GID": str(user.pw_gid)}
    profile = record("--", interpreter("system"), "-I", "-c", code, env=env, extra_groups=[0])
    assert json.loads(profile.stdout) == [
        [user.pw_uid] * 3,
        [user.pw_gid] * 3,
        os.getgrouplist(user.pw_name, user.pw_gid),
        [user.pw_dir, user.pw_name, user.pw_name],
    ]
