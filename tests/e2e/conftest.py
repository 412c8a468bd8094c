import gc
import itertools
import os
import shutil
import signal

import pytest
from selenium import webdriver

import harness
from profiles import Profile

# Some distributions set this for every shell, and `report` would then ask their server.
os.environ.pop("DEBUGINFOD_URLS", None)

# Workloads run alike on every machine. PYTHONUNBUFFERED, which many images set, would hide a
# missing flush, and have print() write a line and its end apart.
for variable in [name for name in os.environ if name.startswith("PYTHON")]:
    del os.environ[variable]
os.environ["PYTHONDONTWRITEBYTECODE"] = "1"

# A parsed profile is up to a million objects, and collecting among them slows the parsing.
gc.set_threshold(200_000)

# nohup and a shell's `&` have these ignored, which every program that we start would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="module", params=harness.MATRIX)
def matrix_python(request):
    """Repeats the test on every interpreter."""
    return harness.interpreter(request.param)


@pytest.fixture(scope="module", params=harness.sweep(harness.UNLIKE, harness.MATRIX))
def unlike_python(request):
    """Repeats a slow test on the interpreters that differ most, or in `make test-e2e` on all."""
    return harness.interpreter(request.param)


@pytest.fixture(scope="module", params=harness.CORE)
def each_python(request):
    """Repeats the test on the core interpreters."""
    return harness.interpreter(request.param)


@pytest.fixture(scope="module", params=[name for name in harness.CORE if name[-1] != "t"])
def each_python_with_gil(request):
    """Repeats the test on the core interpreters that have a GIL."""
    return harness.interpreter(request.param)


@pytest.fixture(scope="session")
def python():
    """One interpreter, for claims that do not depend on the version."""
    return harness.interpreter("3.13")


@pytest.fixture
def _in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def spawn():
    """A harness.spawner() whose processes end with the test."""
    with harness.spawner() as start:
        yield start


@pytest.fixture(scope="session")
def record(tmp_path_factory):
    """record(*arguments, **run_options) runs `pybpfprof record` and returns its Profile."""
    directory = tmp_path_factory.mktemp("profiles")
    numbers = itertools.count()

    def run(*args, **options):
        path = directory / f"{next(numbers)}.jsonl"
        result = harness.run("record", "-o", path, *args, **options)
        text = path.read_text()
        path.unlink()
        return Profile(text, result.stdout, result.stderr)

    return run


@pytest.fixture(scope="module")
def browser():
    driver = shutil.which("chromedriver")
    assert driver, "chromedriver is missing: run `make setup`"
    options = webdriver.ChromeOptions()
    # Chromium's sandbox cannot start as root. The page needs no host, so none resolves.
    for flag in ("--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(flag)
    # WebGL, without a graphics card.
    options.add_argument("--use-angle=swiftshader")
    options.add_argument("--enable-unsafe-swiftshader")
    # The rest of a page would be drawn that way too, which is slow.
    options.add_argument("--disable-gpu-compositing")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium
