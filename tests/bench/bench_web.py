"""What profiling costs on a Django site under gunicorn, as a share of the site's own CPU."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import usage
from harness import ENVS, TARGET_CPU, WORKLOADS, Effort, print_table, print_targets, spread
from profilers import OURS, PY_SPY, Profiler, attached

RATE_HZ = 100
WORKERS = 2
CLIENTS = 3
PAGES = ("/", "/items/7")
LIMITS = {OURS.with_flags("-s"): 0.003, OURS.with_flags("-s", "--idle", "--native"): 0.02}
PEER = PY_SPY.with_flags("-s")


@dataclass(frozen=True)
class Site:
    pid: int
    port: int

    def browse(self, seconds: float) -> int:
        """Clients ask for page after page, so the site never rests. Returns how many they got."""
        with ThreadPoolExecutor(CLIENTS) as clients:
            return sum(clients.map(self.browse_until, [time.monotonic() + seconds] * CLIENTS))

    def browse_until(self, end: float) -> int:
        count = 0
        while time.monotonic() < end:
            connection = HTTPConnection("127.0.0.1", self.port)
            connection.request("GET", PAGES[count % len(PAGES)])
            response = connection.getresponse()
            if response.status != 200 or not response.read():
                raise RuntimeError(f"the site answered {response.status}")
            connection.close()
            count += 1
        return count

    def cpu_s(self) -> float:
        workers = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        return sum(usage.cpu_s(int(pid)) for pid in (str(self.pid), *workers))


@contextmanager
def serving() -> Iterator[Site]:
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as data:
        command = ["taskset", "-c", str(TARGET_CPU), str(ENVS / "web/bin/gunicorn"), "--preload"]
        command += ["-w", str(WORKERS), "-b", f"fd://{listener.fileno()}", "--log-level", "error"]
        command += ["--no-control-socket", "--chdir", str(WORKLOADS), "shop:application"]
        environment = {**os.environ, "SHOP_DATABASE": f"{data}/db", "PYTHONDONTWRITEBYTECODE": "1"}
        with subprocess.Popen(command, env=environment, pass_fds=[listener.fileno()]) as server:
            try:
                site = Site(server.pid, listener.getsockname()[1])
                site.browse(2)
                yield site
            finally:
                server.terminate()


@dataclass(frozen=True)
class Visit:
    """Shares are of the site's CPU time."""

    bpf_share: float
    cpu_share: float
    pages_per_s: float


def visits(profiler: Profiler, site: Site, effort: Effort) -> list[Visit]:
    window_s = 5 * effort.window_s
    results = []
    with attached(profiler, site.pid, RATE_HZ) as session:

        def clocks() -> tuple[float, float, float]:
            return usage.bpf_run_time_s(session.pid), usage.cpu_s(session.pid), site.cpu_s()

        site.browse(2 * window_s)
        for _ in range(effort.rounds):
            before = clocks()
            pages = site.browse(window_s)
            bpf_s, own_s, site_s = (now - then for now, then in zip(clocks(), before, strict=True))
            results.append(Visit(bpf_s / site_s, own_s / site_s, pages / window_s))
        session.stop()
        session.samples_in("catalogue")
    return results


def run(effort: Effort) -> None:
    with serving() as site, usage.bpf_statistics():
        results = {profiler: visits(profiler, site, effort) for profiler in (*LIMITS, PEER)}
    rows = [
        (
            profiler.name,
            spread((100 * v.bpf_share for v in windows), 2),
            spread((100 * v.cpu_share for v in windows), 2),
            spread((v.pages_per_s for v in windows), 0),
        )
        for profiler, windows in results.items()
    ]
    header = ("profiler", "BPF run time, %", "own CPU, %", "pages a second")
    print_table("On a Django site at 100 Hz", header, rows)
    shares = {p: median(v.bpf_share + v.cpu_share for v in results[p]) for p in LIMITS}
    print_targets(
        "Targets for a web application",
        (
            (
                f"{p.name}: under {limit:.1%} of the site's CPU",
                f"{shares[p]:.2%}",
                shares[p] < limit,
            )
            for p, limit in LIMITS.items()
        ),
    )
