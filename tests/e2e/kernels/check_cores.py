"""The core that another machine's kernel writes, on either CPU, is read here given its root."""

import base64
import json
import zlib

import pytest

from cores import PARKED, dump, essence, gcore, park
from guest import guest_with_python, kernels, matrix
from harness import interpreter, run

CRASH = """
import base64, os, resource, signal, subprocess, sys, zlib
resource.setrlimit(resource.RLIMIT_CORE, (-1, -1))
target = subprocess.Popen(
    [sys.executable, "-Sc", sys.argv[1]], stdout=subprocess.PIPE, env={"MALLOC_ARENA_MAX": "1"})
target.stdout.readline()
dump = ["pybpfprof", "dump", "--json", "--locals", "-p", str(target.pid)]
while (alive := subprocess.check_output(dump, text=True)).count('"lock_wait"') < 2:
    pass
target.send_signal(signal.SIGABRT)
target.wait()
print(alive, "=====", base64.encodebytes(zlib.compress(open("core", "rb").read())).decode())
"""


def waits(text):
    return [(t["wait"]["state"], t["wait"]["call"], t["wait"]["lock"]) for t in json.loads(text)]


@pytest.fixture(scope="module", params=matrix(), ids=lambda kernel: kernel.name)
def crash(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("guest")
    guest = guest_with_python(directory, request.param)
    result = guest.run(request.param, ["python3", "-Sc", CRASH, PARKED], seconds=230)
    assert result.returncode == 0, result.stderr
    alive, packed = result.stdout.split("=====")
    (directory / "core").write_bytes(zlib.decompress(base64.b64decode(packed)))
    line = ["dump", "--json", "--locals", "--core", directory / "core", "--sysroot", guest.root]
    return alive, run(*line).stdout


def test_the_core_has_the_threads_frames_and_variables_of_its_process(crash):
    alive, dead = crash
    assert "swordfish" in alive
    assert essence(dead) == essence(alive)


def test_the_core_has_its_waits(crash):
    alive, dead = crash
    assert waits(dead) == waits(alive)


def test_the_arm64_program_reads_a_core_of_this_machine(spawn, tmp_path):
    python = interpreter("system").resolve()
    core = gcore(park(spawn, python, "-c").pid, tmp_path)
    kernel = kernels("aarch64")[0]
    guest = guest_with_python(tmp_path / "guest", kernel)
    guest.add(core, "/core")
    guest.add(python, "/copy/python")
    line = ["dump", "--json", "--locals", "--core", "/core", "-e", "/copy/python"]
    result = guest.run(kernel, ["pybpfprof", *line])
    assert result.returncode == 0, result.stderr
    assert essence(result.stdout) == dump("--core", core)
    assert waits(result.stdout) == waits(run("dump", "--json", "--locals", "--core", core).stdout)
