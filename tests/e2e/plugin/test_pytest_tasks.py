"""Under an async test, `pytest --pybpfprof` lists the lines at which that test's tasks awaited."""

import importlib
import json
import re

import pytest

import harness
from pytest_runs import PYTEST, Project


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("awaiting"), "awaiting")
    with harness.spawner() as spawn:
        status = project.run(spawn, PYTEST, "--pybpfprof-slowest=20", "--pybpfprof")
    assert status == 0, project.output
    return project


def awaited(project, test_pattern):
    """The first words of the places under the tests whose names match."""
    entries = re.findall(
        rf"s  tests/test_it.py::{test_pattern}.*\n((?: {{8}}.*\n)+)", project.output
    )
    return set(re.findall(r"tasks awaited for [\d.]+ s in (\S+)", "".join(entries)))


@pytest.mark.parametrize(("own", "before"), [("even", "odd"), ("odd", "even")])
def test_a_short_test_has_its_own_line_and_not_that_of_the_test_before(project, own, before):
    assert awaited(project, rf"test_short\[\d-{own}\]") & {own, before} == {own}, project.output


def test_waits_that_are_spread_thinly_are_shown_instead_of_the_runner_s(project):
    assert awaited(project, "test_spread") - {"test_spread"} == {"steps", "other"}, project.output


def test_tests_that_wait_at_one_line_in_a_row_each_have_it(project):
    found = [awaited(project, rf"test_same_line\[{turn}\]") for turn in range(1, 4)]
    assert all("same" in each for each in found), project.output


def test_a_tiny_wait_of_the_test_s_own_does_not_hide_a_long_one_in_a_library(project):
    assert "fetch" in awaited(project, "test_library"), project.output


@pytest.fixture
def module(monkeypatch):
    """For what depends on the instant of a scan, which no real run can choose."""
    monkeypatch.syspath_prepend(harness.ROOT / "python")
    return importlib.import_module("pybpfprof._pytest_tasks")


def test_a_wait_that_a_scan_finds_ended_in_the_last_instant_is_the_test_s(module, monkeypatch):
    run = {"pid": 1, "time_ns": 10**9, "duration_ns": 400_000_000}
    wait = {"type": "task", "pid": 1, "task": "same", "count": 1, "stack": []}
    wait |= {"time_ns": 10**9 - 1000, "duration_ns": 399_000_000}
    line = json.dumps(wait, separators=(",", ":")).encode()
    monkeypatch.setattr(module, "_report", lambda *_: [line])
    assert module._first_scan_ns("", 0, run) == run["time_ns"]


def test_a_window_with_no_sample_does_not_cost_later_tests_their_lines(
    module, monkeypatch, project
):
    (recording,) = project.path.glob("*.pybpf")
    windows = [("empty", ["--where=endpoint=none"]), ("whole", [])]
    monkeypatch.setattr(module, "_windows", lambda *_: windows)
    assert list(module.tasks_by_test(str(recording), ["empty", "whole"])) == ["whole"]
