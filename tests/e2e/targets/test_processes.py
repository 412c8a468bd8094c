"""Sampling follows fork, exec and exit."""

import json
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BINARY, WORKLOADS, interpreter, run, sweep
from profiles import Profile, names, total_ns
from sandbox import Recorder, Sandbox
from truth import approx_cpu_ns

FAMILIES = WORKLOADS / "families.py"


def cached(name):
    """An interpreter whose file is in memory. Ticks are lost while a new one is read from disk."""
    interpreter(name).read_bytes()
    return interpreter(name)


def said(profile):
    return [json.loads(line) for line in profile.stdout.splitlines()]


def assert_each_job_seen(profile, count):
    jobs = said(profile)
    assert len(jobs) == count
    for job in jobs:
        ids = (job["pid"], job["tid"])
        samples = [s for s in profile.under("job") if (s["pid"], s["tid"]) == ids]
        assert total_ns(samples) == approx_cpu_ns(job, rel=0.2), profile.stderr


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("kind", sweep(["pool"], ["pool", "executors"]))
def test_workers_of_50_ms_have_their_time_attributed(record, python, kind, method):
    profile = record("-s", "-r", 5000, "--", python, FAMILIES, kind, method, 12)
    assert_each_job_seen(profile, 12)
    assert len({job["pid"] for job in said(profile)}) == 12
    spent_ns = sum(job["cpu_ns"] for job in said(profile))
    assert total_ns(profile.under("job")) >= 0.98 * spent_ns, profile.stderr


def test_a_forked_child_is_sampled_on_every_version(record, each_python):
    profile = record("-s", "-r", 5000, "--", each_python, FAMILIES, "fork_from_thread")
    assert_each_job_seen(profile, 1)
    (job,) = said(profile)
    parent, child = profile.events["process"]
    assert (child["pid"], child["ppid"]) == (job["pid"], parent["pid"])
    assert all("in_child" in names(sample) for sample in profile.under("job"))


def test_children_are_left_out_unless_asked_for(record, python):
    profile = record("-r", 1000, "--", python, FAMILIES, "fork_from_thread")
    assert len(profile.events["process"]) == 1
    assert not profile.under("job")


@pytest.mark.parametrize("flags", [(), ("-s",)])
def test_exec_is_followed_from_a_shell_and_into_another_version(record, flags):
    first, second = ([cached(name), FAMILIES, "then_exec"] for name in ("3.11", "3.14"))
    profile = record(*flags, "-r", 1000, "--", "sh", "-c", 'exec "$@"', "sh", *first, *second)
    jobs = said(profile)
    assert [p["python"] for p in profile.events["process"]] == [job["python"] for job in jobs]
    assert total_ns(profile.under("job")) == approx_cpu_ns(*jobs, rel=0.08), profile.end


def test_a_wrapper_is_never_taken_for_the_python_that_it_execs(record, python):
    wrapped = f'for i in $(seq 150); do sh -c "exec {python} -SIc pass"; done'
    processes = record("-s", "-r", 2000, "--", "sh", "-c", wrapped).events["process"]
    pythons = [process["command"] for process in processes if process.get("python")]
    assert pythons == [f"{python} -SIc pass"] * 150


def test_a_process_is_followed_until_its_last_thread_ends(record, python):
    assert_each_job_seen(record("-s", "-r", 5000, "--", python, FAMILIES, "main_exits"), 2)


def test_a_daemon_is_followed_after_its_ancestors_have_gone(record, python):
    assert_each_job_seen(record("-s", "-r", 1000, "--", python, FAMILIES, "daemon"), 1)


def test_wall_mode_covers_each_process_of_a_tree(record, python):
    profile = record("-s", "--idle", "--", python, FAMILIES, "nappers")
    assert len(said(profile)) == 3
    for child in said(profile):
        samples = [s for s in profile.under("nap") if s["pid"] == child["pid"]]
        assert total_ns(samples) == pytest.approx(child["nap_ns"], rel=0.15)
        assert total_ns(s for s in samples if s["state"] == "sleep") > 0.25e9


def test_a_reused_pid_inherits_nothing(python, tmp_path):
    turns = ["fork", "fork", cached("3.11"), cached("3.14"), "fork", cached("3.11")]
    out = tmp_path / "out.jsonl"
    with Sandbox(tmp_path) as host:
        command = [BINARY, "record", "-s", "-r", 5000, "-o", out]
        stdout = host.start(*command, "--", python, FAMILIES, "reuse_pid", *turns).communicate()[0]
    profile = Profile(out.read_text(), stdout)
    jobs, spans = said(profile)[::2], said(profile)[1::2]
    assert [job["pid"] for job in jobs] == [500] * len(turns)
    for turn, (job, span) in enumerate(zip(jobs, spans, strict=True)):
        during = [
            s for s in profile.under("job") if span["start_ns"] < s["time_ns"] < span["end_ns"]
        ]
        assert {names(s)[names(s).index("job") - 1] for s in during} == {f"turn_{turn}"}
        assert total_ns(during) == approx_cpu_ns(job, rel=0.2)
    versions = [p["python"] for p in profile.events["process"] if p["pid"] == 500]
    assert [v for v in versions if v != jobs[0]["python"]] == [jobs[i]["python"] for i in (2, 3, 5)]


def test_several_pids_are_profiled_together(record, spawn, python):
    targets = [spawn(path, WORKLOADS / "spin.py") for path in (python, interpreter("3.11"), python)]
    for target in targets:
        target.stdout.readline()
    profile = record("-p", targets[0].pid, "-p", targets[1].pid, "-r", 1000, "-d", 0.5)
    assert {sample["pid"] for sample in profile.under("hot")} == {t.pid for t in targets[:2]}


def test_every_worker_of_a_server_that_recycles_them_appears_with_its_handlers(spawn):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = f"--plugin python3 --master --workers 2 --http-socket fd://{listener.fileno()}"
        options += " --max-requests 8 --min-worker-lifetime 0 --disable-logging --wsgi-file"
        app = WORKLOADS / "wsgi_app.py"
        server = spawn("uwsgi-core", *options.split(), app, pass_fds=[listener.fileno()])
        port = listener.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(handler):
        with opener.open(f"http://127.0.0.1:{port}/{handler}", timeout=30) as response:
            return int(response.read()), handler

    ask("search")
    # Recorder signals the child of what it starts.
    start = lambda *words, **pipes: spawn("timeout", 100, BINARY, *words, **pipes)  # noqa: E731
    recorder = Recorder(start, "-s", "-p", server.pid)
    recorder.wait_until_sampling()
    with ThreadPoolExecutor(4) as clients:
        served = set(clients.map(ask, ["search", "checkout"] * 24))
    profile = recorder.stop()
    assert len({pid for pid, _ in served}) >= 6
    assert {(s["pid"], h) for h in ("search", "checkout") for s in profile.under(h)} == served


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "is_added_up"), [("raw", True), ("chrometrace", False)])
def test_brief_processes_are_added_up_unless_they_need_tracks(python, kind, is_added_up):
    code = (
        "import os, time\n"
        "for index in range(4400):\n"
        "    if not os.fork():\n"
        "        while index > 4300 and time.process_time() < 0.005: pass\n"
        "        os._exit(0)\n"
        "    os.wait()"
    )
    text = run("record", "-s", "-r", 5000, "-f", kind, "-o", "-", "--", python, "-Sc", code).stdout
    assert ("brief processes>" in text) == is_added_up
