"""The `peer` label and round trips, against servers that count the queries they answer."""

import json
import os
import tempfile

import pytest

from harness import BINARY, run, wait_until
from peers import (
    BLOCKED,
    OPTIONS,
    WORKLOAD,
    answered,
    expected_peers,
    longest_waits,
    peer_of,
    round_trips,
)
from profiles import Profile, io_calls, names, total_ns


def leave_network():
    os.unshare(os.CLONE_NEWNET)


def join_network(pid):
    os.setns(os.open(f"/proc/{pid}/ns/net", os.O_RDONLY))


@pytest.fixture(scope="module")
def new_directory():
    """Under /tmp, whose files all have one name, and short enough for a socket's path."""
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:
        yield lambda: tempfile.mkdtemp(dir=parent)


@pytest.fixture(scope="module")
def talk(record, python, new_directory):
    def start(*options):
        directory = new_directory()
        profile = record(*options, "--", python, WORKLOAD, directory, preexec_fn=leave_network)
        return profile, expected_peers(profile.truth, directory)

    return start


@pytest.fixture(scope="module")
def talked(talk):
    return talk(*OPTIONS)


def has_waited(output, function):
    return any(function in line and "io_wait" in line for line in output.read_text().splitlines())


def dumped_peers(pid, functions):
    threads = json.loads(run("dump", "--requests", "--json", "-p", pid).stdout)
    return {
        frame["name"]: thread["wait"]["peer"]
        for thread in threads
        for frame in thread["frames"]
        if frame["name"] in functions and thread["wait"] and thread["wait"]["call"] != "futex"
    }


@pytest.fixture
def held(spawn, python, new_directory):
    """A process with a thread blocked in each function, and the peers to expect."""
    directory = new_directory()
    process = spawn(python, WORKLOAD, directory, "hold", preexec_fn=leave_network)
    expected = expected_peers(json.loads(process.stdout.readline()), directory)
    wait_until(lambda: dumped_peers(process.pid, expected) == expected)
    return process, expected


def test_each_wait_is_labelled_with_its_peer(talked):
    profile, expected = talked
    assert longest_waits(profile, expected) == expected


def test_no_wait_has_the_peer_of_another(talked):
    profile, expected = talked
    for function, peer in expected.items():
        waits = [sample for sample in profile.under(function) if sample["state"] in BLOCKED]
        # A wait for a page of memory has no descriptor.
        assert {peer_of(wait) for wait in waits} <= {peer, None}


def test_a_client_and_the_name_of_an_upload_are_nowhere(talked):
    profile, expected = talked
    events = profile.samples + profile.events["round_trips"]
    functions = {*expected, "rapid"}
    seen = {peer_of(event) for event in events if functions & set(names(event))}
    assert seen <= set(expected.values())


def test_short_waits_keep_their_peer_when_they_are_added_up(talked):
    profile, expected = talked
    waits = io_calls(profile.under("rapid"))
    assert {peer_of(wait) for wait in waits} == {expected["blocking"]}


def test_waiting_for_a_cpu_after_an_answer_is_not_the_peers_time(talked):
    profile, _ = talked
    woken = [sample for sample in profile.under("locking_upload") if sample["state"] == "runnable"]
    assert total_ns(woken) > 0
    assert {peer_of(sample) for sample in woken} == {None}


def test_round_trips_are_the_queries_that_the_servers_answered(talked):
    profile, _ = talked
    assert round_trips(profile) == answered(profile.truth)


def test_round_trips_are_counted_outside_wall_mode_too(talk):
    profile, _ = talk("--requests", "--mode", "cpu")
    assert round_trips(profile) == answered(profile.truth)


def test_there_are_no_peers_unless_requests_are_asked_for(talk):
    profile, _ = talk("--mode", "wall")
    assert {peer_of(sample) for sample in profile.samples} == {None}
    assert not profile.events["round_trips"]


def test_the_read_backend_finds_connections_that_are_newer_than_its_tables(held, spawn, tmp_path):
    process, expected = held
    output = tmp_path / "out.jsonl"
    command = (BINARY, "record", *OPTIONS, "--backend", "read", "-o", "-", "-p", process.pid)
    with output.open("w") as out:
        profiler = spawn(*command, "-f", "jsonl", stdout=out)
    wait_until(lambda: expected["blocking"] in output.read_text())
    print(file=process.stdin, flush=True)
    wait_until(lambda: has_waited(output, "exchange_late"))
    profiler.terminate()
    profiler.wait()
    found = longest_waits(Profile(output.read_text()), ["exchange_late"])
    assert found == {"exchange_late": expected["blocking"]}


@pytest.mark.parametrize("backend", ["bpf", "read"])
def test_threads_that_were_asleep_from_the_start_have_peers(record, held, backend):
    process, expected = held
    pid = process.pid
    profile = record(
        *OPTIONS, "--backend", backend, "-d", "0.3", "-p", pid, preexec_fn=lambda: join_network(pid)
    )
    assert longest_waits(profile, expected) == expected


def test_dump_names_the_peer_under_the_call(held):
    process, expected = held
    pid = process.pid
    lines = run("dump", "--requests", "-p", pid).stdout.splitlines()
    named = [line.removeprefix("  peer: ") for line in lines if line.startswith("  peer: ")]
    assert sorted(named) == sorted(filter(None, expected.values()))
