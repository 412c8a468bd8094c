"""Sets off collections of every generation on two threads, and lists them with gc.callbacks.

Usage: gc_pauses.py [ROWS]
"""

import gc
import json
import os
import sys
import threading
import time

from measure import thread_cpu_ns

ROWS = int(sys.argv[1]) if sys.argv[1:] else 400000
collections = []
local = threading.local()


def note(phase, info):
    now_ns = int(time.monotonic() * 1e9)
    if phase == "start":
        collections.append([local.tid, info["generation"], now_ns, 0, thread_cpu_ns()])
    else:
        collections[-1][3] = now_ns
        collections[-1][4] = thread_cpu_ns() - collections[-1][4]


def load_rows():
    return [[i] for i in range(ROWS)]


def collect_by_hand():
    for generation in (0, 1, 2, 2, 2):
        gc.collect(generation)


def work():
    local.tid = int(os.path.basename(os.readlink("/proc/thread-self")))
    gc.callbacks.append(note)
    rows = load_rows()
    collect_by_hand()
    gc.callbacks.remove(note)
    return rows


time.sleep(0.2)  # for the profiler to set its breakpoint, which a target cannot see
work()
thread = threading.Thread(target=work)
thread.start()
thread.join()
keys = ("tid", "generation", "start_ns", "end_ns", "cpu_ns")
print(json.dumps([dict(zip(keys, collection)) for collection in collections]), flush=True)
os._exit(0)  # a normal exit would collect a few more times
