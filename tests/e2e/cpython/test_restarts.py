"""Code keeps its own name in a program that calls Py_Finalize and Py_Initialize over and over."""

from itertools import groupby

import pytest

from harness import sweep
from profiles import names
from witnesses import embed, home

GENERATIONS = 12
# Scripts that differ only in a name put their code at the same addresses, with the same versions.
# With the collector off, no breakpoint sees an interpreter end.
SCRIPT = """
import gc, time
gc.disable()
def generation_{0:02}():
    end = time.thread_time() + 0.05
    while time.thread_time() < end:
        pass
generation_{0:02}()
"""


@pytest.mark.parametrize("backend", ["bpf", "read"])
@pytest.mark.parametrize("name", sweep(["3.12", "3.14"], ["3.12", "3.13", "3.14"]))
def test_each_generation_of_an_interpreter_has_its_own_names(record, tmp_path, name, backend):
    command = [embed(name, tmp_path / "host"), *map(SCRIPT.format, range(GENERATIONS))]
    profile = record("--rate", "500", "--backend", backend, "--", *command, env=home(name))
    tops = [names(sample)[-1] for sample in profile.samples]
    generations = [top for top, _ in groupby(top for top in tops if top.startswith("generation_"))]
    assert generations == [f"generation_{i:02}" for i in range(GENERATIONS)]


@pytest.mark.slow
def test_reading_goes_on_at_once_after_every_restart(record, tmp_path):
    # About one restart in 400 falls inside a listing of the threads.
    scripts = [SCRIPT.replace("0.05", "0.01").format(i) for i in range(1000)]
    command = [embed("3.14", tmp_path / "host"), *scripts]
    profile = record("--rate", "500", "--backend", "read", "--", *command, env=home("3.14"))
    tops = {names(sample)[-1] for sample in profile.samples}
    seen = "".join("x" if f"generation_{i:02}" in tops else "." for i in range(len(scripts)))
    assert "....." not in seen
