"""Profiles stay true when debug registers, or room in the tables, run out."""

from bisect import bisect

import harness
from profiles import names


def test_gc_is_inferred_and_marked_so_without_a_debug_register(python, spawn, record):
    target = spawn(python, harness.WORKLOADS / "no_debug_registers.py")
    assert target.stdout.readline() == "ready\n"
    assert "inferred from samples" in harness.run("doctor", "-p", target.pid).stdout

    profile = record("-p", target.pid, "-r", 1000, "-d", 1.5)
    collecting, computing = profile.under("collect"), profile.under("compute")
    marked = [sample for sample in collecting if sample["gc"]]
    assert len(marked) > max(20, 0.9 * len(collecting))
    assert all(sample["gc_inferred"] for sample in marked)
    assert {tuple(names(sample)) for sample in marked} == {("<module>", "collect", "<GC>")}
    assert computing
    assert not any(sample["gc"] for sample in computing)


def test_names_stay_right_across_epochs(python, record):
    profile = record("-r", 1000, "--", python, harness.WORKLOADS / "many_functions.py", 3000)
    began = profile.truth
    seen = set()
    for sample in profile.under("link"):
        chain = bisect(began, sample["time_ns"]) - 1
        called = [name for name in names(sample)[2:] if name != "<GC>"]
        assert called == [f"{chain}.{i}" for i in range(len(called))]
        seen.update(called)
    assert len(seen) > 50_000
    assert len(profile.events["process"]) > 1, "each epoch announces the process again"
