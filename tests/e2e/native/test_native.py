"""--native: whole stacks in true order, and real libraries."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, OTHER_BUILDS, WORKLOADS, interpreter, run, sweep, wait_until
from natives import GAP, LAYERS, build_layers, has_in_order, line_of, python_names, share
from profiles import Profile, names, parse_folded, total_ns

LIBRARIES = WORKLOADS / "libraries.py"
ORDER = ("<module>", "main", "py_outer", "c_outer", "c_middle", "py_inner", "c_leaf", "hidden_spin")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_layers(tmp_path_factory.mktemp("layers"))


# 3.13, which `scenes` runs, stands for the versions beside it.
@pytest.mark.parametrize(
    "version",
    sweep(["3.15"], ["3.9", "3.12", "3.14", "3.14t", "3.15", "system", *OTHER_BUILDS]),
)
def test_python_and_c_frames_of_a_library_loaded_later_are_in_order(spawn, library, version):
    target = spawn(interpreter(version), LAYERS, library, 2, "py_outer")
    target.stdout.readline()
    profiler = spawn(BINARY, "record", "-nr", 300, "-p", target.pid, "-f", "jsonl", "-o", "-")
    first_line = profiler.stdout.readline()
    print(file=target.stdin, flush=True)
    samples = Profile(first_line + profiler.stdout.read()).under("py_outer")
    assert share(samples, lambda s: has_in_order(s, *ORDER) and GAP not in names(s)) >= 0.97


@pytest.fixture(scope="module")
def scenes(tmp_path_factory, python, library):
    """A recording of several scenes, and a function that reports on it."""
    path = tmp_path_factory.mktemp("scenes") / "scenes.pybpf"
    command = [python, LAYERS, library, 0.4, "py_outer", "signalled", "clocked"]
    run("record", "--native", "-r", 500, "-o", path, "--", *command, input="")
    return lambda *flags: run("report", path, "-o", "-", *flags).stdout


def test_ctypes_calls_are_unwound_through_libffi(scenes):
    samples = Profile(scenes("-f", "jsonl")).under("c_leaf")
    order = ("py_outer", "ffi_call", "c_outer", "py_inner", "ffi_call", "c_leaf")
    assert share(samples, lambda s: has_in_order(s, *order)) >= 0.97


def test_a_signal_handler_stands_on_the_code_that_it_interrupted(scenes):
    samples = Profile(scenes("-f", "jsonl")).under("signalled")
    # Raising the signal takes a few percent of the time. A gap may hide the handler, so it counts.
    handled = [s for s in samples if {"on_signal", "hidden_spin", GAP} & set(names(s))]
    assert len(handled) > 0.8 * len(samples)
    order = ("signalled", "c_raise", "on_signal", "hidden_spin")
    assert share(handled, lambda s: has_in_order(s, *order) and GAP not in names(s)) >= 0.97


def test_raising_a_signal_keeps_its_c_frames(scenes):
    samples = Profile(scenes("-f", "jsonl")).under("signalled")
    assert share(samples, lambda s: "c_raise" in names(s) and GAP not in names(s)) >= 0.95


def test_the_vdso_is_unwound(scenes):
    samples = Profile(scenes("-f", "jsonl")).under("clocked")
    inside = [sample for sample in samples if sample["stack"][-1]["file"] == "[vdso]"]
    assert share(inside, lambda s: "c_clock" in names(s) and GAP not in names(s)) >= 0.97


def test_the_interpreters_c_frames_are_hidden_unless_all_is_asked_for(scenes):
    internals = {
        "__libc_start_main",
        "Py_BytesMain",
        "_PyEval_EvalFrameDefault",
        "_PyObject_MakeTpCall",
    }
    samples = Profile(scenes("-f", "jsonl")).under("c_leaf")
    assert samples
    for sample in samples:
        assert names(sample)[:3] == ["<module>", "main", "py_outer"]
        assert not internals & set(names(sample))
    everything = Profile(scenes("-f", "jsonl", "--native=all")).under("c_leaf")
    assert share(everything, lambda s: internals <= set(names(s))) >= 0.97


def test_offsets_within_a_function_are_one_frame_in_py_spys_form(scenes):
    text = scenes("-f", "raw")
    hot = [
        s for s in parse_folded(text) if s[-2:] == ("c_leaf (layers.so)", "hidden_spin (layers.so)")
    ]
    whole = [stack for stack in hot if GAP not in stack]
    assert len(whole) == 1
    assert text.count(";".join(whole[0]) + " ") == 1


def test_a_failed_unwind_leaves_the_python_stack_whole_and_marks_the_gap(record, python, tmp_path):
    bare = build_layers(tmp_path, "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
    profile = record("-nr", 500, "--", python, LAYERS, bare, 0.5, "py_outer", input="")
    samples = profile.under("hidden_spin")
    assert share(samples, lambda s: GAP in names(s)) == 1
    assert {tuple(python_names(s)) for s in samples} == {
        ("<module>", "main", "py_outer", "py_inner")
    }


def test_a_waiting_thread_has_its_c_frames(record, python, library):
    profile = record("-n", "--idle", "--", python, LAYERS, library, 1, "waiting", input="")
    waits = [sample for sample in profile.under("waiter") if sample["state"] == "io_wait"]
    whole = [
        s for s in waits if has_in_order(s, "waiter", "c_wait", "read") and GAP not in names(s)
    ]
    assert total_ns(whole) >= 0.75 * total_ns(waits) > 0.2e9


def test_a_thread_asleep_since_before_the_attach_has_its_c_frames(record, spawn, python, library):
    target = spawn(python, LAYERS, library, 1, "stuck", stdin=subprocess.DEVNULL)
    assert [target.stdout.readline() for _ in range(2)] == ["ready\n", "stuck\n"]
    tasks = list(Path(f"/proc/{target.pid}/task").iterdir())
    wait_until(lambda: any("pipe" in (task / "wchan").read_text() for task in tasks))
    waits = record("-n", "--idle", "-d", 0.3, "-p", target.pid).under("waiter")
    assert waits
    assert all(has_in_order(sample, "waiter", "c_wait", "read") for sample in waits)


@pytest.fixture(scope="module")
def real(record):
    scenes = ["compress", "query", "search", "sort", "draw", "multiply"]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "2"}
    return record(
        "-nr", 500, "--", interpreter("science"), LIBRARIES, 0.4, *scenes, env=environment
    )


def at_line(profile, scene, text):
    """The samples whose top Python frame is the line of `scene` that has `text`."""
    place = (scene, line_of(LIBRARIES, text))
    tops = (([f for f in s["stack"] if f["kind"] == "python"][-1], s) for s in profile.under(scene))
    return [sample for top, sample in tops if (top["name"], top["line"]) == place]


@pytest.mark.parametrize(
    ("scene", "text", "function"),
    [
        ("compress", "zlib.compress", r"deflate"),
        ("query", "database.execute", r"sqlite3_step"),
        ("search", "pattern.search", r"sre_ucs1_(match|search)"),
        ("sort", "sorted(", r"list_sort_impl"),
        ("draw", "generator.normal", r"numpy\.random\._generator\.Generator\.normal"),
        ("multiply", "matrix @", r"cblas_dgemm|dgemm_\w+|libopenblas.*\+0x\w+"),
    ],
)
def test_a_librarys_time_is_under_its_function_and_the_calling_line(real, scene, text, function):
    def has_function(sample):
        return any(
            re.fullmatch(function, name) for name in names(sample)[names(sample).index(scene) :]
        )

    assert share(at_line(real, scene, text), has_function) >= 0.75


def test_a_blas_worker_is_a_thread_of_its_own_in_the_dgemm_kernel(real):
    (process,) = real.events["process"]
    workers = [sample for sample in real.samples if sample["tid"] != process["pid"]]
    kernels = [s for s in workers if re.match(r"dgemm_kernel|libopenblas.*\+0x", names(s)[-1])]
    assert share(kernels, lambda sample: not python_names(sample)) == 1
    named = {thread["tid"] for thread in real.events["thread"] if thread["name"]}
    assert {sample["tid"] for sample in kernels} <= named


def test_a_stripped_interpreter_shows_offsets_only_above_the_top_python_frame(record, tmp_path):
    # Without a build id, no debug file on this machine can be taken for its own.
    stripped = tmp_path / "python3"
    objcopy = ["objcopy", "-R", ".note.gnu.build-id", interpreter("system"), stripped]
    subprocess.run(objcopy, check=True)
    samples = record("-nr", 500, "--", stripped, LIBRARIES, 0.4, "sort").under("sort")
    assert share(samples, lambda s: re.fullmatch(r"python3[.\d]*\+0x\w+", names(s)[-1])) >= 0.5
    assert (
        share(samples, lambda s: not any("+0x" in n for n in names(s)[: names(s).index("sort")]))
        == 1
    )


@pytest.mark.parametrize("flags", [[], ["--native", "--kernel"]])
def test_the_summary_splits_a_hot_line_by_whose_code_ran(record, python, flags):
    command = [python, LIBRARIES, 0.4, "compress", "read_zeros", "count"]
    summary = record("-r", 500, *flags, "--", *command).stderr
    splits = {
        name: {whose: int(share) for share, whose in re.findall(r"(\d+)% (native|kernel)", rest)}
        for name, rest in reversed(re.findall(r"s  (\w+) \(libraries.py:\d+\)(.*)", summary))
    }
    assert splits["compress"]["native"] >= 85
    assert splits["read_zeros"]["kernel"] >= 85
    assert sum(splits["count"].values()) <= 15
    assert ("The busiest C functions" in summary) == bool(flags)


def test_the_wall_summary_names_python_lines_beneath_c_frames(record, python, library):
    profile = record("-n", "--idle", "--", python, LAYERS, library, 0.4, "py_outer", input="")
    places = profile.stderr.partition("Where the time went")[2].partition("\n\n")[0]
    assert f"py_inner (layers.py:{line_of(LAYERS, 'library.c_leaf')})" in places
    assert "hidden_spin" not in places
