"""The BPF programs load and sample on other kernels than the host's, whose verifiers differ."""

import pytest

from guest import Guest, kernels
from harness import BINARY, WORKLOADS, interpreter
from profiles import Profile, names

KERNELS = kernels()


def test_there_is_a_kernel_to_boot():
    assert KERNELS, "run `make setup`"


@pytest.fixture(scope="module", params=KERNELS, ids=lambda kernel: kernel.name)
def profile(request, tmp_path_factory):
    guest = Guest(tmp_path_factory.mktemp("guest"))
    guest.add_program(BINARY, "/bin/pybpfprof")
    guest.add(WORKLOADS / "gc_finalizer.py", "/workload.py")
    python = guest.add_python(interpreter("system"))
    result = guest.run(
        request.param,
        ["pybpfprof", "record", "-o", "out.jsonl", "--", python, "-S", "/workload.py", 40],
        ["cat", "out.jsonl"],
    )
    assert result.returncode == 0, result.stderr
    return Profile(result.stdout, stderr=result.stderr)


def test_bpf_samples_the_hot_function(profile):
    assert profile.start["backend"] == "bpf"
    assert len(profile.under("clean_up")) > max(20, len(profile.under("main")) / 2), profile.stderr


def test_gc_frames_stand_above_the_trigger(profile):
    stacks = {tuple(names(sample)[:4]) for sample in profile.under("clean_up")}
    assert stacks == {("<module>", "main", "trigger", "<GC>")}
