"""The process that looks after `pytest --pybpfprof`: it runs the profiler, and watches for hangs.

It is apart from pytest, so that it works while a test holds the GIL and after pytest is killed.
It is the ancestor of every `record` and `dump`, since Yama lets a process name only one reader.

It talks with pytest in lines of JSON, on stdin and stdout:

    {"pid": N}                        its own id
        {"start": Settings}
    {"error": TEXT or null}           sampling has begun, or cannot
        {"ended": WORKER}             any number of times
        {"stop": [[ID, SECONDS, SECONDS IN FIXTURES], ...]}    with the slowest tests
    {"lines": [TEXT, ...]}            for the terminal summary

If stdin ends before "stop", pytest has died, and those lines go to stderr.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import shutil
import signal
import sys
import threading
from typing import Any, NamedTuple

from pybpfprof import _block, _program
from pybpfprof._pytest_hangs import Hangs, say
from pybpfprof._pytest_summary import Duration, closing_lines, slowest_lines

POLL_SECONDS = 0.1
_PR_SET_CHILD_SUBREAPER = 36


class Settings(NamedTuple):
    pid: int
    directory: str  # for working files; we remove it
    outputs: list[str]
    options: list[str]
    watches_hangs: bool


class _Recorder:
    def __init__(self, settings: Settings) -> None:
        """Returns once sampling has begun."""
        self._summary = os.path.join(settings.directory, "summary.json")
        recordings = [path for path in settings.outputs if path.endswith(".pybpf")]
        self._recording = [*recordings, os.path.join(settings.directory, "run.pybpf")][0]
        self._working_files = [self._summary] if recordings else [self._summary, self._recording]
        command = [_program.path(), "record", "--for-block=pytest", f"--pid={settings.pid}"]
        command += ["--requests", "--subprocesses", *settings.options]
        command += [f"--output={path}" for path in (*settings.outputs, *self._working_files)]
        self._profiler = _block.Profiler()
        try:
            self._profiler.start(command)
        except _program.Error:
            self._profiler.close()
            raise

    def finish(self, slowest: list[Duration]) -> list[str]:
        """Completes the outputs, and returns what to say."""
        failure = []
        try:
            self._profiler.stop()
        except _program.Error as error:
            failure = f"The profiler failed: {error}".splitlines()
        written = self._profiler.replies("wrote")
        summary: dict[str, Any] = {"endpoints": []}
        lines = []
        if self._summary in written:
            with open(self._summary, encoding="utf-8") as file:
                summary = json.load(file)
            lines = slowest_lines(slowest, summary, self._recording)
        outputs = [path for path in written if path not in self._working_files]
        return lines + failure + closing_lines(outputs, slowest, summary)


class _Pytest:
    """The other end of stdin and stdout."""

    def __init__(self) -> None:
        self._replies = os.dup(1)
        os.dup2(2, 1)  # for the programs that we start
        self._messages: queue.Queue[dict[str, Any]] = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        with open(0, "rb", closefd=False) as file:
            for line in file:
                self._messages.put(message := json.loads(line))
                if "stop" in message:
                    return
        self._messages.put({"stop": None})

    def receive(self, seconds: float | None = None) -> dict[str, Any]:
        try:
            return self._messages.get(timeout=seconds)
        except queue.Empty:
            return {}

    def send(self, **message: object) -> bool:
        try:
            with open(self._replies, "w", encoding="ascii", closefd=False) as file:
                print(json.dumps(message), file=file)
        except OSError:
            return False
        return True


def _detach() -> None:
    """As pytest's child, we would be profiled, and found by tests that wait for any child."""
    if sys.platform != "win32" and os.fork():
        os._exit(0)
    # A CI runner may signal every process. We end when pytest has.
    signal.signal(signal.SIGTERM, lambda *_: None)
    if sys.platform == "linux":
        with contextlib.suppress(ImportError):
            import ctypes

            # The profiler detaches too, and must stay our descendant.
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _watch(pytest: _Pytest, settings: Settings) -> list[Duration] | None:
    """Returns at the end of the run, with its slowest tests unless pytest has died."""
    hangs = Hangs(settings.directory)
    while "stop" not in (message := pytest.receive(POLL_SECONDS)):
        if "ended" in message:
            hangs.end_worker(message["ended"])
        elif settings.watches_hangs:
            hangs.poll()
    hangs.end_all()
    return None if message["stop"] is None else [Duration(*each) for each in message["stop"]]


def _run(pytest: _Pytest, settings: Settings) -> list[str] | None:
    """Returns the lines for pytest's summary, or None if pytest has died."""
    recorder = None
    try:
        recorder = _Recorder(settings)
        pytest.send(error=None)
    except _program.Error as error:
        pytest.send(error=str(error))
    slowest = _watch(pytest, settings)
    lines = recorder.finish(slowest or []) if recorder else []
    if slowest is None and lines:
        say("\n".join(["", "pybpfprof: pytest ended before its summary.", *lines]))
    return None if slowest is None else lines


def main() -> None:
    _detach()
    pytest = _Pytest()
    pytest.send(pid=os.getpid())
    message = pytest.receive()
    if "start" not in message:
        return
    settings = Settings(*message["start"])
    try:
        lines = _run(pytest, settings)
    finally:
        shutil.rmtree(settings.directory, ignore_errors=True)
    if lines is not None and not pytest.send(lines=lines):
        say("\n".join(lines))
