"""Keeps a CPU busy under names that would break a careless writer, and reports those names.

Usage: hostile_names.py SECONDS_EACH [IGNORED...]
Each name is given to a function, to its file (with ".py") and to the thread that runs it.
"""

import sys
import threading
import types

from measure import report, thread_cpu_ns

NAMES = (
    "semi;colon",
    "both \"kinds\" of 'quote'",
    "new\nline\rfn=forged",
    "</script><script>alert(1)</script>&amp;",
    "\x1b[2J\x1b]0;title\x07\x9b31m",
    "trailing 123",
    "lone \ud800 surrogate",
    b"not utf-8 \xff\xfe".decode("utf-8", "surrogateescape"),
    "(7) back\\slash %s {0} \\",
    "caf\xe9 \u51fd\u6570 \U0001f525 \u2028",
)


def burn(seconds):
    end_ns = thread_cpu_ns() + seconds * 1e9
    while thread_cpu_ns() < end_ns:
        for _ in range(2000):
            pass


def renamed(function, name):
    """Needs CPython 3.8."""
    changes = {"co_name": name, "co_filename": name.replace("/", "|") + ".py"}
    if sys.version_info >= (3, 11):
        changes["co_qualname"] = name
    return types.FunctionType(function.__code__.replace(**changes), globals())


def main(seconds):
    threads = [
        threading.Thread(target=renamed(burn, name), args=(seconds,), name=name) for name in NAMES
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    report(names=NAMES)


if __name__ == "__main__":
    main(float(sys.argv[1]))
