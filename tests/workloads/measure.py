"""The clocks with which workloads measure themselves, spelled so that CPython 3.6 has them."""

import json
import os
import time


def now_ns():
    return int(time.monotonic() * 1e9)


def thread_cpu_ns():
    return int(time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID) * 1e9)


def thread_id():
    return int(os.path.basename(os.readlink("/proc/thread-self")))


def report(**truth):
    print(json.dumps(truth), flush=True)
