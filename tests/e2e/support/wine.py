"""Runs a Windows program: under Wine on Linux, and directly elsewhere."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

from harness import CACHE

UNDER_WINE = sys.platform == "linux"
# Debian's Wine has no preloader to reserve Windows's fixed addresses. A randomised heap lands on
# one of them once in a few thousand starts, and Wine then exits at once.
WINE = ["setarch", "--addr-no-randomize", "wine"]
WINE_SETTINGS = {"WINEPREFIX": str(CACHE / "wine"), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}


def spell(word):
    is_foreign = UNDER_WINE and isinstance(word, Path)
    return "Z:" + str(word).replace("/", "\\") if is_foreign else str(word)


@contextlib.contextmanager
def started(*command, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    words = WINE * UNDER_WINE + list(map(spell, command))
    options = {**pipes, "encoding": "utf-8", "env": os.environ | WINE_SETTINGS, **options}
    # Linux shares the CPUs out by session, so the profiler need not queue behind its target.
    with subprocess.Popen(words, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def run(*command, status=0, **options):
    with started(*command, **options) as process:
        stdout, stderr = process.communicate(timeout=120)
    assert process.returncode == status, f"status {process.returncode}: {stderr}"
    return stdout, stderr
