"""Profiles set against what workloads know and measure of themselves."""

import bisect
import itertools
import os
from collections import Counter

import pytest

from harness import CORE, MATRIX, UNLIKE, WORKLOADS, interpreter, sweep
from profiles import names, total_ns
from truth import (
    CALL_CHAIN,
    CALLERS,
    approx_cpu_ns,
    call_chain_stacks,
    percentages,
    stolen_ns,
    torn,
)
from working import profile_work


class TestCallChain:
    RATE = 20_000
    MARGIN = 1.25
    AT_LENGTH = sweep(["3.13"], [name for name in CORE if name != "system"])

    @pytest.fixture(scope="class", params=sweep([*UNLIKE, "3.12", "3.14"], MATRIX))
    @classmethod
    def name(cls, request):
        return request.param

    @pytest.fixture(scope="class")
    @classmethod
    def wanted(cls, name):
        """How many samples to check. Starting and exiting can take 900 ticks without a stack."""
        return 100_000 if name in cls.AT_LENGTH else 50_000

    @pytest.fixture(scope="class")
    @classmethod
    def profile(cls, record, name, wanted):
        cpu_seconds = cls.MARGIN * wanted / cls.RATE
        return record("-r", cls.RATE, "--no-gc", "--", interpreter(name), CALL_CHAIN, cpu_seconds)

    @pytest.fixture(scope="class")
    @classmethod
    def stacks(cls, profile):
        return call_chain_stacks(profile.samples)

    def test_no_stack_is_torn(self, stacks, wanted):
        assert stacks.total() >= wanted
        assert {name for stack in stacks for name, _ in stack} >= CALLERS.keys()
        assert torn(stacks) == {}

    def test_each_caller_is_on_the_line_of_its_call(self, stacks):
        source = ["", *CALL_CHAIN.read_text().splitlines()]
        calls = {(a, b) for stack in stacks for a, (b, _) in itertools.pairwise(stack)}
        assert calls
        assert {
            (caller, callee) for caller, callee in calls if callee not in source[caller[1]]
        } == set()

    def test_nearly_every_tick_becomes_a_sample(self, profile, wanted):
        assert len(profile.samples) >= 0.95 * profile.delivered_ticks, profile.end["lost"]
        assert profile.ticks >= 0.95 * self.MARGIN * wanted, profile.end["lost"]


def assert_shares_are_true(profile):
    measured = profile.truth["cpu_ns"]
    sampled = {name: total_ns(profile.under(name)) for name in measured}
    assert percentages(sampled) == pytest.approx(percentages(measured), abs=1.5)


@pytest.mark.parametrize("version", sweep(["3.14"], CORE))
def test_shares_match_the_cpu_time_that_functions_measured(record, version):
    assert_shares_are_true(
        record("-r", 5000, "--", interpreter(version), WORKLOADS / "shares.py", 2, 37_000_000)
    )


# Two interleaved timers make the ticks, so a program can also keep step with each of them alone.
@pytest.mark.parametrize("periods", sweep([1], [1, 2]))
def test_shares_hold_when_the_program_keeps_step_with_the_tick(record, python, periods):
    assert_shares_are_true(
        record("-r", 2000, "--", python, WORKLOADS / "shares.py", 6, periods * 500_000)
    )


@pytest.mark.parametrize("phase", ["add", "join", "collect"])
def test_each_sample_is_stamped_inside_the_phase_that_it_shows(phases, phase):
    spans = phases.truth["spans"][phase]
    starts = [start for start, _ in spans]

    def is_inside(time_ns):
        start, end = spans[bisect.bisect(starts, time_ns) - 1]
        return start <= time_ns <= end

    samples = [s for s in phases.samples if names(s)[:3] == ["<module>", "main", phase]]
    assert len(samples) > 100
    assert any(sample["gc"] for sample in samples) or phase != "collect"
    assert [sample for sample in samples if not is_inside(sample["time_ns"])] == []


@pytest.fixture(scope="module")
def phases(record, python):
    return record("-r", 5000, "--", python, WORKLOADS / "phases.py", 200)


@pytest.mark.parametrize("rate", sweep([10_000], [1000, 10_000]))
def test_ticks_add_up_to_cpu_time_times_rate(record, python, rate):
    stolen_before_ns = stolen_ns()
    profile = record("-r", rate, "--", python, WORKLOADS / "spin.py", 3)
    spun = {"cpu_ns": 3e9, "stolen_ns": stolen_ns() - stolen_before_ns}
    assert profile.end["samples"] == len(profile.samples)
    assert profile.ticks * 1e9 / rate == approx_cpu_ns(spun, rel=0.04), profile.end
    assert total_ns(profile.samples) == pytest.approx(len(profile.samples) * 1e9 / rate, rel=0.005)


def test_cpu_mode_counts_work_done_without_the_gil(record, python):
    profile = record("-r", 5000, "--", python, WORKLOADS / "gil_released.py", 1)
    for name in ("holding", "released"):
        assert total_ns(profile.under(name)) == approx_cpu_ns(profile.truth[name], rel=0.07)


@pytest.mark.parametrize("version", sweep(["3.14"], CORE))
def test_gil_mode_leaves_out_work_done_without_the_gil(record, version):
    command = [interpreter(version), WORKLOADS / "gil_released.py", 1]
    profile = record("-r", 5000, "--mode", "gil", "--", *command)
    measured = profile.truth
    assert all(sample["gil"] for sample in profile.samples)
    assert total_ns(profile.under("holding")) == approx_cpu_ns(measured["holding"], rel=0.07)
    assert total_ns(profile.under("released")) < 0.02 * measured["released"]["cpu_ns"]


def test_attaching_finds_the_running_function(spawn, each_python):
    target = spawn(each_python, WORKLOADS / "spin.py")
    assert target.stdout.readline() == "ready\n"
    profile = profile_work([target.pid], "-r", 1000, seconds=0.25)
    stacks = Counter(tuple(names(sample)) for sample in profile.samples)
    assert {sample["pid"] for sample in profile.samples} == {target.pid}
    assert stacks["<module>", "main", "outer", "hot"] > max(50, 0.9 * profile.delivered_ticks)


# About 20 ms of work, all on line 1. With -S -I, it starts a few milliseconds after the exec.
FIRST_LINE = (
    "import time; start = time.process_time(); sum(range(1500000)); "
    "print(time.process_time() - start)"
)

LAUNCHERS = {
    "directly": [],
    "through_a_shell": ["/bin/sh", "-c", 'exec "$@"', "sh"],
    "through_another_python": [
        interpreter("system"),
        "-c",
        "import os, sys; os.execv(sys.argv[1], sys.argv[1:])",
    ],
}


def outrank_other_tests():
    """A command runs on while its interpreter is sought, so the profiler must not queue for a CPU.
    The command does not inherit the priority. With a higher one, loading the BPF programs would
    keep another test's profiler off its CPU for up to 100 ms."""
    os.sched_setscheduler(0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))
    os.setpriority(os.PRIO_PROCESS, 0, -5)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_program_is_profiled_from_its_first_line(record, each_python, launcher, tmp_path):
    script = tmp_path / "brief.py"
    script.write_text(FIRST_LINE)
    command = [*LAUNCHERS[launcher], each_python, "-S", "-I", script]

    def share_seen():
        profile = record("-r", 10_000, "--", *command, preexec_fn=outrank_other_tests)
        on_first_line = [
            sample
            for sample in profile.under("<module>")
            if sample["stack"][0]["file"].endswith(script.name) and sample["stack"][0]["line"] == 1
        ]
        return total_ns(on_first_line) / (profile.truth * 1e9)

    # No priority helps when a hypervisor holds up a CPU, and 2 ms of that is the whole margin.
    shares = [share_seen() for _ in range(3)]
    assert max(shares) >= 0.9
