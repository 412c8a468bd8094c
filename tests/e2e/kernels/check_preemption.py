"""From Linux 7.0 a tracepoint's program can be preempted, and is then skipped for other tasks.

A program and its backup can both be skipped, so the counts are not exact. Emulation makes the
programs slow, and so makes that far likelier than on a real CPU.
"""

import shutil

import pytest

from guest import guest_with_python, kernels, skips_programs
from harness import WORKLOADS
from profiles import Profile

WORKERS = 8


def record(directory, options, job, repeats):
    *_, kernel = filter(skips_programs, kernels())
    guest = guest_with_python(directory, kernel)
    guest.add(WORKLOADS / "crowded.py", "/crowded.py")
    command = ["pybpfprof", "record", "--backend", "bpf", "-s", *options, "-o", "/out.jsonl"]
    command += ["--", "python3", "-S", "/crowded.py", job, WORKERS, repeats]
    result = guest.run(kernel, command, ["cat", "/out.jsonl"])
    shutil.rmtree(guest.directory)
    assert result.returncode == 0, result.stderr
    return Profile(result.stdout)


def test_children_are_followed_while_their_parents_preempt_each_other(tmp_path):
    profile = record(tmp_path, ["-r", 1000], "fork", 150)
    pids = {process["pid"] for process in profile.events["process"]}
    print(len(pids))
    # With no backup, about 30 are lost.
    assert len(pids) == pytest.approx(1 + WORKERS * (1 + 150), abs=9)


def test_a_tree_is_seen_to_end_although_exits_were_missed(tmp_path):
    assert len(record(tmp_path, [], "flood", 300).events["end"]) == 1


def test_round_trips_are_counted_while_their_senders_preempt_each_other(tmp_path):
    profile = record(tmp_path, ["--requests"], "query", 1000)
    count = sum(event["count"] for event in profile.events["round_trips"])
    print(count)
    # With no backup, about a sixth are lost.
    assert count == pytest.approx(WORKERS * 1000, rel=0.05)
