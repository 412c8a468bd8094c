"""Faults that change the whole machine, and so are made in a guest. They share one boot."""

import json
from types import SimpleNamespace

import pytest

from guest import Guest, kernels
from harness import BINARY, WORKLOADS, interpreter
from profiles import Profile, total_ns


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    guest = Guest(tmp_path_factory.mktemp("guest"))
    guest.add_program(BINARY, "/bin/pybpfprof")
    guest.add(WORKLOADS / "changing_machine.py", "/changes.py")
    python = guest.add_python(interpreter("system"))
    result = guest.run(kernels()[0], [python, "-S", "/changes.py", "pybpfprof"])
    assert result.returncode == 0, result.stderr
    seen = SimpleNamespace(**json.loads(result.stdout))
    seen.profile = Profile(seen.profile)
    return seen


def sampled_share(seen, function):
    return total_ns(seen.profile.under(function)) / (seen.seconds[function] * 1e9)


def test_hidden_kernel_addresses_stop_only_kernel_frames(seen):
    status, message = seen.with_kernel
    assert status == 1
    assert "kernel.kptr_restrict" in message
    assert seen.profile.under("work")


def test_a_rate_above_the_kernels_limit_is_lowered_with_a_message(seen):
    assert "sampling at 1000 Hz, the kernel's limit" in seen.said
    assert seen.profile.start["rate"] == 1000


def test_durations_stay_true_when_the_limit_falls_during_a_run(seen):
    assert "sampling at 250 Hz, the kernel's limit" in seen.said
    assert {sample["duration_ns"] for sample in seen.profile.under("work")} == {4_000_000}
    assert sampled_share(seen, "at_the_lower_rate") == pytest.approx(1, abs=0.4)


def test_a_cpu_that_comes_back_online_is_sampled_again(seen):
    assert "CPU 1 has come online" in seen.said
    assert sampled_share(seen, "on_the_cpu_that_came_back") == pytest.approx(1, abs=0.4)
