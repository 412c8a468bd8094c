"""Turns a profiler on and off for a running service, with all that it costs.

Each runs on the service's own CPU, as it would on a host with none to spare.
"""

import ctypes
import errno
import fcntl
import os
import re
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import TARGET_CPU, TOOLS, WORKLOADS
from profilers import FLOOR, Profiler, Session, attached
from services import CLIENTS, Service
from usage import cpu_s

RATE_HZ = 100
# A profiler reads the names of code, its source and its symbols in its first seconds.
WARM_UP_S = 4
PEER_WARM_UP_S = 0.5
SYS_PIDFD_OPEN, SYS_PIDFD_GETFD = 434, 438
PERF_ENABLE, PERF_DISABLE = 0x2400, 0x2401
RAW_TRACEPOINT = 17
SCHEDULER = "sched_switch", "sched_waking"
RETURN_ZERO = bytes.fromhex("b700000000000000 9500000000000000")


@dataclass(frozen=True)
class Switch:
    turned_on: Callable[[], AbstractContextManager[object]]
    window_s: float
    own_cpu_s: Callable[[], float] | None = None  # of a process that runs on while it is off


NONE = Switch(nullcontext, 0.02)


def on_service_cpu(profiler: Profiler, *variables: str) -> Profiler:
    before = ("taskset", "-c", TARGET_CPU, "env", *variables)
    return replace(profiler, command=lambda *given: [*before, *profiler.command(*given)])


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


class Attachments:
    """The timers and breakpoints of a process, and the programs to put on tracepoints with them."""

    def __init__(self, session: Session, service: Service, stack: ExitStack) -> None:
        self.service = service
        self.pool = stack.enter_context(ThreadPoolExecutor(1))
        self.pid = session.pid
        self.stack = stack
        self.libbpf = ctypes.CDLL("libbpf.so", use_errno=True)
        self.pidfd = self.keep(self.libbpf.syscall(SYS_PIDFD_OPEN, session.pid, 0))
        # detached.so prints these, and each knows its own tracepoint.
        numbers = re.findall(r"^detached (\d+)$", session.log.read_text(), re.M)
        self.programs: list[tuple[bytes | None, int]] = [
            (None, self.keep(self.borrow(int(number)))) for number in numbers
        ]
        self.set_perf_events(PERF_DISABLE)

    def keep(self, fd: int) -> int:
        self.stack.callback(os.close, checked(fd))
        return fd

    def borrow(self, number: int) -> int:
        return checked(self.libbpf.syscall(SYS_PIDFD_GETFD, self.pidfd, number, 0))

    def add_empty_program(self, tracepoint: str) -> None:
        count = ctypes.c_size_t(len(RETURN_ZERO) // 8)
        fd = self.libbpf.bpf_prog_load(RAW_TRACEPOINT, b"empty", b"GPL", RETURN_ZERO, count, None)
        self.programs.append((tracepoint.encode(), self.keep(fd)))

    def set_perf_events(self, request: int) -> None:
        for path in Path(f"/proc/{self.pid}/fd").iterdir():
            try:
                if "[perf_event]" in os.readlink(path):
                    with open(self.borrow(int(path.name)), "rb", buffering=0) as event:
                        fcntl.ioctl(event, request)
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.EBADF):  # it has just been closed
                    raise

    def attach(self, links: ExitStack) -> None:
        for program in self.programs:
            links.callback(os.close, checked(self.libbpf.bpf_raw_tracepoint_open(*program)))

    def while_busy(self, change: Callable[[], None]) -> None:
        """A change of tracepoints can wait for an RCU grace period, and a service that has rested
        for so long is slower afterwards."""
        if not self.programs:
            return
        changed = self.pool.submit(change)
        while not changed.done():
            self.service.work(CLIENTS)
        changed.result()

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as links:
            self.while_busy(lambda: self.attach(links))
            self.set_perf_events(PERF_ENABLE)
            yield
            self.set_perf_events(PERF_DISABLE)
            self.while_busy(links.close)


@contextmanager
def ours(profiler: Profiler, service: Service) -> Iterator[tuple[Switch, Session]]:
    """It takes too long to start for each window. So while it is off, its timers and breakpoints
    are disabled and its tracepoints are detached. Its process runs on."""
    preloaded = on_service_cpu(profiler, f"LD_PRELOAD={TOOLS / 'detached.so'}")
    with attached(preloaded, service.pid, RATE_HZ) as session, ExitStack() as stack:
        service.work_for(WARM_UP_S / 8)
        attachments = Attachments(session, service, stack)
        if "--idle" in profiler.name and not attachments.programs:
            raise session.failure("did not let its tracepoints be detached")
        with attachments.running():
            service.work_for(WARM_UP_S)
        yield Switch(attachments.running, NONE.window_s, lambda: cpu_s(session.pid)), session


@dataclass(frozen=True)
class Floor:
    """Empty BPF programs on our timers, and on these too."""

    name: str
    tracepoints: tuple[str, ...] = ()
    has_breakpoint: bool = False

    @contextmanager
    def switch(self, service: Service) -> Iterator[Switch]:
        watched = map(str, service.workers() if self.has_breakpoint else [])
        with attached(FLOOR.with_flags(*watched), 0, RATE_HZ) as session, ExitStack() as stack:
            attachments = Attachments(session, service, stack)
            for tracepoint in self.tracepoints:
                attachments.add_empty_program(tracepoint)
            yield Switch(attachments.running, NONE.window_s)


def bare_walks(name: str, depth: str, service: Service) -> Profiler:
    """A floor to pass to ours(). bare_walks.c says what it does."""
    command = [TOOLS / "bare_walks", TOOLS / "bare_walks.o", depth, *service.workers()]
    return Profiler(name, lambda *_: command, "attached", takes_samples=False)


def peer(profiler: Profiler, service: Service) -> Switch:
    """A stopped peer would hurry to catch up, so each window has a new one for each worker.
    Its start and the writing of its output are outside the window."""

    @contextmanager
    def turned_on() -> Iterator[None]:
        warm = replace(on_service_cpu(profiler), warm_up_s=0)
        with ExitStack() as stack:
            sessions = [
                stack.enter_context(attached(warm, pid, RATE_HZ)) for pid in service.workers()
            ]
            service.work_for(PEER_WARM_UP_S)
            yield
            for session in sessions:
                session.stop()
                session.samples_in("")

    return Switch(turned_on, 0.2)


class Pyroscope(ThreadingHTTPServer):
    """Stands in for its server. A service with `variables` has its profiler, turned off."""

    uploads = 0

    class Handler(BaseHTTPRequestHandler):
        server: "Pyroscope"

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.server.uploads += 1
            self.send_response_only(200)
            self.end_headers()

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.variables = {
            "PYTHONPATH": str(WORKLOADS / "with_pyroscope"),
            "PYROSCOPE_URL": f"http://127.0.0.1:{self.server_port}",
        }
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def switch(self, service: Service) -> Switch:
        def toggle() -> None:
            for worker in service.workers():
                os.kill(worker, signal.SIGRTMIN)
                service.server.receive()

        @contextmanager
        def turned_on() -> Iterator[None]:
            uploads = self.uploads
            toggle()
            service.work_for(PEER_WARM_UP_S)
            yield
            toggle()
            if self.uploads == uploads:
                raise RuntimeError("Pyroscope uploaded nothing, so it may not have been profiling")

        return Switch(turned_on, 0.2)
