"""Peers rest on the kernel's own structs, and round trips on other programs before Linux 6.3."""

import shutil

import pytest

from guest import guest_with_python, matrix, skips_programs
from peers import OPTIONS, WORKLOAD, answered, expected_peers, longest_waits, round_trips
from profiles import Profile

# From Linux 7.0 the count is exact only if no thread preempts another in a BPF program, which
# emulation makes likely. check_preemption.py has the case where they do.
IN_TURNS = """
import os, sys
os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
os.execvp(sys.argv[1], sys.argv[1:])
"""


@pytest.mark.parametrize("kernel", matrix(), ids=lambda kernel: kernel.name)
def test_peers_and_round_trips_are_the_same_on_other_kernels(kernel, tmp_path):
    guest = guest_with_python(tmp_path, kernel)
    guest.add(WORKLOAD, "/peers.py")
    (guest.root / "tmp/peers").mkdir(parents=True)
    command = ["pybpfprof", "record", *OPTIONS, "--backend", "bpf", "-o", "/out.jsonl", "--"]
    command += ["python3", "-S", "/peers.py", "/tmp/peers"]
    if skips_programs(kernel):
        command = ["python3", "-Sc", IN_TURNS, *command]
    result = guest.run(kernel, command, ["cat", "/out.jsonl"])
    shutil.rmtree(guest.directory)
    assert result.returncode == 0, result.stderr
    truth, _, events = result.stdout.partition("\n")
    profile = Profile(events, truth)
    expected = expected_peers(profile.truth, "/tmp/peers")
    assert longest_waits(profile, expected) == expected
    assert round_trips(profile) == answered(profile.truth)
