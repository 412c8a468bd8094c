"""Under an async test, `pytest --pybpfprof` lists the lines at which that test's tasks awaited."""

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
