"""Requests that wait in a task, or hand work to other tasks and threads, against their own log."""

import contextlib
import json
import socket
import socketserver
import statistics
import threading
import time
from collections import Counter
from dataclasses import dataclass

import pytest

import harness
from harness import WORKLOADS, wait_until
from postgres import free_port
from profiles import Profile, names, total_ns
from request_truth import is_close, label
from store import Site, environment, read_profile, record_load, recording, running

PEER_DELAY_S = 0.02
PATHS = ["only_sleep", "gather", "wait_for", "wait", "executor", "pool", "query"]
PATHS += ["in/child_work", "in/pool"]
# CPython lists its tasks in a set up to 3.13, where 10,000 are too many to go through.
RUNS = {
    "3.14-asyncio": ("newest", "asyncio", 10_000, [*PATHS, "task_group"]),
    "3.13-uvloop": ("uwsgi", "uvloop", 0, [*PATHS, "task_group"]),
    "3.13-crowded": ("uwsgi", "asyncio", 10_000, PATHS),
    "3.8-asyncio": ("oldest", "asyncio", 0, PATHS),
}


class SlowPeer(socketserver.StreamRequestHandler):
    def handle(self):
        self.rfile.readline()
        time.sleep(PEER_DELAY_S)
        self.wfile.write(b"!\n")


@dataclass
class Run:
    profile: Profile
    log: list
    attached_ns: int
    peer: str

    def __post_init__(self):
        self.log = [line for line in self.log if line[1] >= self.attached_ns]
        self.records = [
            r for r in self.profile.events["request"] if r["time_ns"] >= self.attached_ns
        ]
        ids = {str(record["id"]) for record in self.records}
        self.times = self.profile.samples + self.profile.events["task"]
        self.of_records = [event for event in self.times if label(event, "request") in ids]


@contextlib.contextmanager
def serving(directory, release, loop, parked):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), SlowPeer) as peer:
        threading.Thread(target=peer.serve_forever, args=(0.02,), daemon=True).start()
        port, peer_port = free_port(), peer.server_address[1]
        words = [environment(release) / "bin/python", WORKLOADS / "handoffs.py"]
        command = list(map(str, [*words, port, loop, parked, peer_port]))

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        with running(command, directory, "") as process:
            wait_until(listens, 60)
            yield Site(process.pid, port, keeps_alive=True), f"127.0.0.1:{peer_port}"
        peer.shutdown()


def record_paths(directory, release, loop, parked, paths, flags=("--requests",), clients=6):
    requests, path = [f"GET /{each}" for each in paths], directory / "run.pybpf"
    # Where tasks cannot be listed, some are missed by chance, so a share takes more requests.
    seconds = 6 if parked > 448 and release != "newest" else 2
    with serving(directory, release, loop, parked) as (site, peer):
        attached_ns = record_load(site, requests, path, *flags, seconds=seconds, clients=clients)
        with site.connect() as connection:
            connection.request("GET", "/log")
            log = json.load(connection.getresponse())
    return Run(read_profile(path), log, attached_ns, peer)


@pytest.fixture(
    scope="module", params=harness.sweep(["3.14-asyncio", "3.13-uvloop", "3.8-asyncio"], RUNS)
)
def run(request, tmp_path_factory):
    return record_paths(tmp_path_factory.mktemp("handoffs"), *RUNS[request.param])


def test_95_percent_of_requests_are_found_with_their_start_and_duration(run):
    unmatched, found = list(run.records), 0
    for endpoint, start_ns, end_ns in run.log:
        alike = [record for record in unmatched if record["endpoint"] == endpoint]
        nearest = min(alike, key=lambda record: abs(record["time_ns"] - start_ns), default=None)
        if nearest and abs(nearest["time_ns"] - start_ns) < 5_000_000:
            found += is_close(nearest["duration_ns"], end_ns - start_ns)
            unmatched.remove(nearest)
    assert found >= 0.95 * len(run.log) > 100
    assert len(unmatched) <= 0.05 * len(run.log)


def test_each_endpoints_parts_add_up_to_its_duration_though_children_wait_side_by_side(run):
    # A request that was under way at the first census has a guessed start, and says so.
    whole = {str(record["id"]): record for record in run.records if not record.get("partial")}
    assert len(whole) > 0.8 * len(run.records)
    durations, parts = Counter(), Counter()
    for record in whole.values():
        durations[record["endpoint"]] += record["duration_ns"]
    for event in run.of_records:
        if label(event, "request") in whole:
            parts[label(event, "endpoint")] += event["duration_ns"]
    assert set(parts) == {endpoint for endpoint, _, _ in run.log}
    assert dict(parts) == pytest.approx(dict(durations), rel=0.05)


def test_work_in_a_child_task_or_a_pool_thread_is_its_requests(run):
    def endpoints_in(function):
        events = [event for event in run.of_records if function in names(event)]
        assert total_ns(events) > 0.6 * sum(
            record["duration_ns"]
            for record in run.records
            if record["endpoint"] in {label(event, "endpoint") for event in events}
        )
        return {label(event, "endpoint").removeprefix("GET /") for event in events}

    assert endpoints_in("blocking_work") == {"executor", "pool", "in/pool"}
    children = endpoints_in("child_work") - {"task_group"}
    assert children == {"gather", "wait_for", "wait", "in/child_work"}


def test_a_childs_wait_is_shown_under_the_line_that_waits_for_it(run):
    waits = [event for event in run.of_records if label(event, "endpoint") == "GET /gather"]
    stacks = [names(event) for event in waits if event["type"] == "task"]
    assert {"gather" in stack for stack in stacks if "child_work" in stack} == {True}


def test_the_wait_for_a_reply_has_its_peer_and_the_sleep_after_it_has_none(run):
    waits = [e for e in run.of_records if e["type"] == "task" and "query" in names(e)]
    reading = [
        event
        for event in waits
        if "StreamReader.readline" in names(event) or "readline" in names(event)
    ]
    with_peer = [event for event in reading if label(event, "peer") == run.peer]
    assert total_ns(with_peer) > 0.9 * total_ns(reading)
    assert {label(event, "peer") for event in waits if "sleep" in names(event)} == {None}


def test_a_stall_names_the_request_that_held_the_loop(tmp_path):
    run = record_paths(tmp_path, "newest", "uvloop", 0, ["stall", "only_sleep"], clients=2)
    stalls = [stall for stall in run.profile.events["stall"] if stall["time_ns"] > run.attached_ns]
    assert {label(stall, "endpoint") for stall in stalls} == {"GET /stall"}


def test_each_request_of_a_loop_that_never_rests_has_its_own_round_trip(tmp_path):
    run = record_paths(tmp_path, "newest", "asyncio", 0, ["notify"])
    counts = Counter()
    for event in run.profile.events["round_trips"]:
        counts[label(event, "request")] += event["count"]
    since_ns = run.attached_ns + 3e8
    with_one = [r for r in run.records if r["time_ns"] > since_ns and counts[str(r["id"])] == 1]
    assert len(with_one) >= 0.99 * sum(start_ns > since_ns for _, start_ns, _ in run.log) > 200


def test_a_wait_counts_once_when_all_tasks_are_listed_too(tmp_path):
    flags = ("--requests", "--async-aware")
    run = record_paths(tmp_path, "newest", "asyncio", 3, ["only_sleep"], flags)
    tasks = run.profile.events["task"]
    waits = [event for event in tasks if "only_sleep" in names(event)]
    assert total_ns([event for event in waits if not label(event, "request")]) < 0.05 * total_ns(
        waits
    )
    assert any(event["count"] == 3 and names(event) == ["sleep"] for event in tasks)


@pytest.fixture(scope="module")
def quiet(tmp_path_factory):
    """With so few clients, a pool's thread is often asleep before the loop has left its CPU."""
    paths = ["executor", "pool", "background", "legacy/plain", "legacy/admin/plain"]
    return record_paths(tmp_path_factory.mktemp("quiet"), "newest", "asyncio", 0, paths, clients=2)


def test_99_percent_of_the_work_in_pools_is_labelled(quiet):
    jobs = [
        e for e in quiet.profile.under("blocking_work") if e["time_ns"] > quiet.attached_ns + 1e8
    ]
    assert total_ns([job for job in jobs if label(job, "request")]) >= 0.99 * total_ns(jobs) > 0


@pytest.mark.parametrize("release", harness.sweep(["uwsgi"], ["uwsgi", "newest"]))
def test_waits_that_are_too_many_to_walk_keep_their_own_request(tmp_path, release):
    run = record_paths(tmp_path, release, "asyncio", 0, ["naps", "naps_in_thread"], clients=2)
    naps = [e for e in run.profile.under("nap_often") if e["time_ns"] > run.attached_ns + 1e8]
    own = [
        nap
        for nap in naps
        if label(nap, "endpoint")
        == ("GET /naps" if "naps" in names(nap) else "GET /naps_in_thread")
    ]
    assert total_ns(own) >= 0.99 * total_ns(naps) > 0


def test_a_mounted_wsgi_application_has_one_endpoint_with_every_prefix(quiet):
    assert {r["endpoint"] for r in quiet.records} == {endpoint for endpoint, _, _ in quiet.log}


def test_a_background_task_is_no_part_of_its_request(quiet):
    times = [r["duration_ns"] for r in quiet.records if r["endpoint"] == "GET /background"]
    assert 40e6 < statistics.median(times) < 80e6


@pytest.fixture(scope="module")
def stuck(tmp_path_factory):
    """The pid of a service that has one request, which is asleep in a pool's thread."""
    with (
        serving(tmp_path_factory.mktemp("stuck"), "newest", "asyncio", 0) as (site, _),
        site.connect() as connection,
    ):
        connection.request("GET", "/stuck")
        wait_until(lambda: "<lambda>" in harness.run("dump", "-p", site.pid).stdout)
        yield site.pid


def test_dump_names_the_request_of_a_pools_thread_and_of_its_task(stuck):
    text = harness.run("dump", "--async-aware", "-p", stuck).stdout
    threads, tasks = text.split("\nTasks: ")
    assert threads.count("  serves GET /stuck\n") == tasks.count("  serves GET /stuck\n") == 1


def test_a_job_that_began_before_the_recording_is_its_requests(stuck, tmp_path):
    with recording(stuck, tmp_path / "stuck.pybpf", "--requests"):
        time.sleep(0.5)
    waits = read_profile(tmp_path / "stuck.pybpf").under("<lambda>")
    assert {label(wait, "endpoint") for wait in waits} == {"GET /stuck"}
