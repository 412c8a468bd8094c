"""Time in the garbage collector: how much, on which thread, and where in the stack."""

from itertools import product

import pytest

from harness import CORE, WORKLOADS, interpreter, sweep
from profiles import names, total_ns

# Each version collects in one of two ways that let another thread in, and two of their own accord.
SCENARIOS = sweep(
    [("3.11", "allocation"), ("3.12", "callback"), ("3.13", "finalizer")],
    list(product(CORE, ["allocation", "finalizer", "callback"])),
)


@pytest.mark.parametrize(("version", "scenario"), SCENARIOS)
def test_gc_time_matches_gc_callbacks_on_each_thread(record, version, scenario):
    command = [interpreter(version), WORKLOADS / "gc_threads.py", scenario, 0.8]
    profile = record("-r", 5000, "--", *command)
    measured = profile.truth["gc_ns"]
    by_thread = {
        name: [sample for sample in profile.samples if sample["tid"] == tid]
        for name, tid in profile.truth["tids"].items()
    }
    sampled = {name: total_ns(s for s in samples if s["gc"]) for name, samples in by_thread.items()}

    assert total_ns(by_thread["bystander"]) > 0.1 * measured["collector"]
    assert sampled == pytest.approx(measured, rel=0.07, abs=0.01 * measured["collector"])


def watched(profile, name):
    """The samples under `name` since the breakpoint was set. Earlier collections are inferred."""
    since_ns = min(pause["time_ns"] for pause in profile.events["gc"] if pause["exact"])
    return [sample for sample in profile.under(name) if sample["time_ns"] >= since_ns]


@pytest.fixture(scope="module")
def finalizers(record, each_python):
    return record("-r", 5000, "--", each_python, WORKLOADS / "gc_finalizer.py", 100)


def test_gc_frame_stands_between_the_trigger_and_a_finalizer(finalizers):
    samples = watched(finalizers, "clean_up")
    stacks = {tuple(name.removeprefix("Garbage.") for name in names(s)) for s in samples}
    assert stacks == {("<module>", "main", "trigger", "<GC>", "__del__", "clean_up")}


def test_gc_frame_is_the_top_while_the_collector_itself_runs(finalizers):
    stacks = {tuple(names(s)) for s in watched(finalizers, "trigger") if names(s)[-1] == "<GC>"}
    assert stacks == {("<module>", "main", "trigger", "<GC>")}


def test_a_sample_has_one_gc_frame_exactly_when_it_is_flagged(finalizers):
    marks = {(sample["gc"], names(sample).count("<GC>")) for sample in finalizers.samples}
    assert marks == {(False, 0), (True, 1)}


def test_a_stop_callback_is_none_of_the_collectors_time(record, python):
    code = (
        "import gc\n"
        "def export(phase, info):\n"
        "    if phase == 'stop': sum(range(500000))\n"
        "gc.callbacks.append(export)\n"
        "for _ in range(40): gc.collect(0)\n"
        "gc.callbacks.clear()"
    )
    exporting = watched(record("-r", 1000, "--", python, "-c", code), "export")
    assert len([sample for sample in exporting if sample["gc"]]) < 0.1 * len(exporting)
