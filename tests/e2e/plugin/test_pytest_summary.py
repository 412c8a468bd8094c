"""`pytest --pybpfprof` records a run, and gives the reason for each slow test."""

import json
import re
import shlex

import pytest

import harness
from pytest_runs import PYTEST, UNPRIVILEGED, Project, line_of

COMMANDS = {
    "bpf": [PYTEST, "-p", "no:xdist"],
    "read": [*UNPRIVILEGED, PYTEST, "-n2"],
}
REASONS = {
    "runs": "ran",
    "sleeps": "slept",
    "locks": "waited for a lock",
    "asks": r"waited for 127\.0\.0\.1:\d+",
    "spawns": "waited for a child process",
    "collects": "collected garbage",
    "prepares": "slept",
}


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    directories = {backend: tmp_path_factory.mktemp("slow") for backend in COMMANDS}

    def run(backend):
        project = Project(directories[backend], "slow")
        project.backend = backend
        (project.path / "test_elsewhere.py").write_text("def test_elsewhere(): pass")
        (project.path / "pybpfprof-tests.html").write_text("<!doctype html>the last run's")
        options = ["--pybpfprof-slowest=20", "--pybpfprof", "tests/"]
        with harness.spawner() as spawn:
            project.status = project.run(spawn, *COMMANDS[backend], *options)
        return project

    return harness.side_by_side(run, list(COMMANDS), apart_seconds=0)


@pytest.fixture(scope="module", params=COMMANDS)
def project(request, projects):
    return projects(request.param)


@pytest.fixture(scope="module")
def recorded(project):
    report = harness.run("report", project.path / "pybpfprof-tests.pybpf", "-f", "json", "-o", "-")
    return json.loads(report.stdout)


def entry(project, name):
    """The test's heading in the summary, and the lines under it."""
    found = re.search(
        rf"^ *[\d.]+ s  tests/test_it.py::{name}.*\n( {{8}}.*\n)+", project.output, re.M
    )
    assert found, project.output
    return found[0]


def test_the_same_tests_pass_and_the_path_is_not_taken_for_a_value(project):
    assert project.status == 1
    assert " 1 failed, 12 passed in " in project.output


@pytest.mark.parametrize("name", REASONS)
def test_a_slow_test_has_its_reason_and_its_line(project, name):
    pattern = rf"%  {REASONS[name]} in \w+ \({line_of('slow', name)}\)"
    assert re.search(pattern, entry(project, f"test_{name}")), project.output


@pytest.mark.parametrize(("name", "function"), [("awaits", "fetch"), ("polls", "poll")])
def test_an_async_test_has_the_line_that_its_own_task_awaited(project, name, function):
    first = re.search(
        r"in an event loop\n +tasks awaited .* s in (.*)", entry(project, f"test_{name}")
    )
    assert first, project.output
    assert first[1] == f"{function} ({line_of('slow', name)}) calling sleep"


def test_time_in_fixtures_is_pointed_out(project):
    assert "s in fixtures)" in entry(project, "test_prepares")


@pytest.mark.parametrize("name", ['it\'s a "b" $c, d=e', "x" * 300], ids=["odd", "long"])
def test_a_test_with_an_unusual_id_is_explained(project, name):
    assert line_of("slow", "odd") in entry(project, re.escape(f"test_odd[{name}]"))


def test_one_recording_has_the_tests_of_every_worker(recorded):
    names = {each["name"] for each in recorded["endpoints"]}
    assert names >= {f"tests/test_it.py::test_{name}" for name in REASONS}


def test_bpf_is_taken_where_it_may_be(project, recorded):
    assert recorded["profiled"]["backend"] == project.backend


def test_the_report_replaces_that_of_the_last_run(project):
    report = project.path / "pybpfprof-tests.html"
    assert f"Wrote {report}\n" in project.output
    assert "the last run's" not in report.read_text()


def test_the_command_that_it_offers_shows_the_slowest_test(project):
    command = shlex.split(re.search(r"^Look closer: pybpfprof (.*)", project.output, re.M)[1])
    slowest = re.search(r"^ *[\d.]+ s  tests/test_it.py::(\w+)", project.output, re.M)[1]
    assert slowest in harness.run(*command, cwd=project.path).stdout


def test_no_working_file_is_left(project):
    assert not list(project.temporary.glob("pybpfprof*"))
