"""The size of the HTML report, and how fast it opens and redraws in Chromium."""

import os
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from selenium import webdriver

from harness import FULL, OTHER_CPUS, PYBPFPROF, TARGET_CPU, TOOLS, Effort, print_targets

THREADS = 64
STACKS = 10_000

# Both end once the frame with the change in it has been painted.
PAINTED = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));"
OPEN = f"""
    while (!document.getElementById("flame")) await new Promise((done) => setTimeout(done, 5));
    {PAINTED}
    return performance.now();"""
REDRAW = f"""
    const started = performance.now();
    history.pushState(null, "", arguments[0]);
    dispatchEvent(new Event("popstate"));
    {PAINTED}
    return performance.now() - started;"""


def make_page(directory: Path, samples: int) -> Path:
    recording, page = directory / "long.pybpf", directory / "long.html"
    with recording.open("wb") as file:
        sizes = map(str, (samples, STACKS, THREADS))
        subprocess.run([TOOLS / "long_recording", *sizes], stdout=file, check=True)
    subprocess.run([PYBPFPROF, "report", recording, "-o", page], check=True, capture_output=True)
    return page


def time_page(page: Path, samples: int, rounds: int) -> tuple[float, dict[str, float]]:
    """Median milliseconds to open it, and to redraw each view for most of the run."""
    options = webdriver.ChromeOptions()
    for flag in ("--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(flag)
    opens: list[float] = []
    redraws: dict[str, list[float]] = {"flame": [], "functions": [], "source": []}
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as browser:
        browser.set_window_size(1400, 1000)
        for turn in range(rounds):
            browser.get("about:blank")
            browser.get(page.as_uri())
            opens.append(browser.execute_script(OPEN))
            for view, times in redraws.items():
                fragment = f"#view={view}&range={samples * (10 + turn)}_{samples * 900}"
                times.append(browser.execute_script(REDRAW, fragment))
    return statistics.median(opens), {view: statistics.median(ms) for view, ms in redraws.items()}


def run(effort: Effort) -> None:
    samples = 1_000_000 if effort == FULL else 10_000
    with tempfile.TemporaryDirectory() as directory:
        page = make_page(Path(directory), samples)
        size_mb = page.stat().st_size / 1e6
        # There is no target to keep a CPU for, and the browser paints in a process of its own.
        os.sched_setaffinity(0, [*OTHER_CPUS, TARGET_CPU])
        open_ms, redraws = time_page(page, samples, effort.rounds)
        os.sched_setaffinity(0, OTHER_CPUS)
    claim = f"{samples:,} samples of {STACKS:,} stacks in {THREADS} threads: under 10 MB"
    print_targets(
        "Targets for the HTML report",
        [
            (claim, f"{size_mb:.1f} MB", size_mb < 10),
            ("it opens within 2 s", f"{open_ms / 1000:.2f} s", open_ms < 2000),
            *(
                (f"a selection redraws the {view} view within 200 ms", f"{ms:.0f} ms", ms < 200)
                for view, ms in redraws.items()
            ),
        ],
    )
