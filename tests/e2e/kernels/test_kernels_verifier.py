"""Every BPF program loads and samples on each kernel, well within what its verifier allows.

Options reach the programs as constants, so each set of them leaves other code to verify.
"""

import functools
import json
import re
import shutil

import pytest

from guest import ALL_KERNELS, guest_with_python, matrix, oldest
from harness import ROOT, WORKLOADS

# The verifier gives up at 1,000,000. Its work is also most of the time that we take to start.
MAX_INSTRUCTIONS = 50_000

# With any extra, the larger of the two builds is loaded.
EXTRAS = "--native --kernel --opcodes --async-aware --requests"
# Each group takes a boot. The first has every program, and both builds.
GROUPS = {
    "widest": [
        "--mode wall",
        f"--mode wall --all {EXTRAS}",
        "--mode memory --subprocesses --native",
    ],
    "plain": [f"--mode {mode}" for mode in ("cpu", "gil", "memory")] + ["--async-aware"],
    "host": [f"--mode {mode} --all {EXTRAS}" for mode in ("cpu", "gil", "exception")],
    "mixed": [
        "--mode exception",
        f"--mode wall {EXTRAS}",
        "--mode memory --all --native --opcodes",
    ],
}


def series(kernel):
    return re.search(r"\d+\.\d+", kernel.name)[0]


KERNELS = list(dict.fromkeys([oldest(), *matrix()]))
each_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
each_group = pytest.mark.parametrize("group", GROUPS if ALL_KERNELS else ["widest"])


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    @functools.cache
    def boot(kernel, group):
        guest = guest_with_python(tmp_path_factory.mktemp("guest"), kernel)
        guest.add(WORKLOADS / "verified.py", "/verified.py")
        result = guest.run(kernel, ["python3", "-S", "/verified.py", "pybpfprof", *GROUPS[group]])
        shutil.rmtree(guest.directory)
        return result

    def parse(kernel, group):
        result = boot(kernel, group)
        runs = [json.loads(line) for line in result.stdout.splitlines()]
        assert [run["options"] for run in runs if not run["status"]] == GROUPS[group], result.stderr
        return runs

    return parse


@each_kernel
def test_every_program_is_loaded(kernel, runs):
    source = "".join(path.read_text() for path in ROOT.glob("bpf/*.bpf.c"))
    written = re.findall(r"^SEC\(.*\)\nint (?:BPF_PROG\()?(\w+)", source, re.MULTILINE)
    assert len(written) == source.count("\nSEC(")
    # Linux 5.11 has a tracepoint for the mmap lock, from 6.2 a thread has no count of pages of its
    # own to follow, and from 6.3 sockets have tracepoints.
    unneeded = {
        "5.10": {"on_send", "on_receive", "on_mmap_unlock"},
        "6.1": {"on_send", "on_receive", "on_page_fault"},
    }.get(series(kernel), {"on_mmap_unlock", "on_page_fault", "on_system_call"})
    if float(series(kernel)) < 7:
        unneeded |= {name for name in written if name.endswith("_backup")}
    # The kernel keeps 15 characters of a name.
    expected = {name[:15] for name in set(written) - unneeded}
    assert {name for run in runs(kernel, "widest") for name in run["programs"]} == expected


# Linux 5.10 does not tell how many instructions it has verified.
@pytest.mark.parametrize(
    "kernel", [each for each in KERNELS if series(each) != "5.10"], ids=lambda kernel: kernel.name
)
@each_group
def test_every_program_stays_far_under_the_verifiers_limit(kernel, group, runs):
    for run in runs(kernel, group):
        print(kernel.name, run["options"], run["programs"])
        assert min(run["programs"].values()) > 0
        assert max(run["programs"].values()) < MAX_INSTRUCTIONS


@each_kernel
@each_group
def test_each_way_of_recording_finds_the_function_at_work(kernel, group, runs):
    assert not [run["options"] for run in runs(kernel, group) if run["samples"] < 3]


@each_kernel
@each_group
def test_round_trips_are_counted_wherever_they_are_asked_for(kernel, group, runs):
    for run in runs(kernel, group):
        assert run["round_trips"] == ({"@verified": 7} if "--requests" in run["options"] else {})
