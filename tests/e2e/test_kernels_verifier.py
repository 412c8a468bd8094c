"""Every BPF program loads and samples on each kernel, well within what its verifier allows.

Options reach the programs as constants, so each set of them leaves other code to verify.
"""

import json
import re

import pytest

from guest import ALL_KERNELS, guest_with_python, matrix
from harness import ROOT, WORKLOADS

VERIFIER_LIMIT = 1_000_000

# With any extra, the larger of the two builds is loaded.
EXTRAS = "--native --kernel --opcodes --async-aware"
WAYS = ["--mode wall", f"--mode wall --all {EXTRAS}", "--mode memory --subprocesses --native"]
if ALL_KERNELS:
    WAYS += [f"--mode {mode}" for mode in ("cpu", "gil", "memory", "exception")]
    WAYS += [f"--mode {mode} --all {EXTRAS}" for mode in ("cpu", "gil", "exception")]
    WAYS += [f"--mode wall {EXTRAS}", "--mode wall --all", "--mode memory --all --native --opcodes"]

SECONDS = 70 * len(WAYS)
pytestmark = pytest.mark.timeout(SECONDS + 30)


@pytest.fixture(scope="module", params=matrix(), ids=lambda kernel: kernel.name)
def kernel(request):
    return request.param


@pytest.fixture(scope="module")
def runs(kernel, tmp_path_factory):
    guest = guest_with_python(tmp_path_factory.mktemp("guest"), kernel)
    guest.add(WORKLOADS / "verified.py", "/verified.py")
    command = ["python3", "-S", "/verified.py", "pybpfprof", *WAYS]
    result = guest.run(kernel, command, seconds=SECONDS)
    assert result.returncode == 0, result.stderr
    runs = [json.loads(line) for line in result.stdout.splitlines()]
    assert [run["options"] for run in runs if run["status"] == 0] == WAYS, result.stderr
    return runs


def test_every_program_is_loaded(kernel, runs):
    source = "".join(path.read_text() for path in ROOT.glob("bpf/*.bpf.c"))
    written = re.findall(r"^SEC\(.*\)\nint (?:BPF_PROG\()?(\w+)", source, re.MULTILINE)
    assert len(written) == source.count("\nSEC(")
    # From Linux 6.2 a thread has no count of pages of its own to follow.
    unneeded = set() if kernel.name.startswith("vmlinuz-6.1.") else {"on_mmap_unlock"}
    # The kernel keeps 15 characters of a name.
    expected = {name[:15] for name in set(written) - unneeded}
    assert {name for run in runs for name in run["programs"]} == expected


def test_every_program_stays_under_half_of_the_verifiers_limit(kernel, runs):
    counts = [(n, name, run["options"]) for run in runs for name, n in run["programs"].items()]
    most = {name: (count, options) for count, name, options in sorted(counts)}
    print(kernel.name, *(f"{n:9,} {name:15} {way}" for name, (n, way) in most.items()), sep="\n")
    assert not [row for row in counts if not 0 < row[0] < VERIFIER_LIMIT / 2]


def test_each_way_of_recording_finds_the_function_at_work(runs):
    assert not [run["options"] for run in runs if run["samples"] < 3]
