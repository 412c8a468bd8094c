"""stolen_time.py, 50 calls deep, with a young collection COLLECTIONS_PER_S times a second.

Usage: collecting.py COLLECTIONS_PER_S
The collections count as stolen time, so what a profiler adds to them shows against a run without.
"""

import gc
import sys
import time

import stolen_time

period_ns = 10**9 // int(sys.argv[1])
due_ns = 0


def unit():
    global due_ns
    now_ns = time.perf_counter_ns()
    if now_ns >= due_ns:
        due_ns = now_ns + period_ns
        gc.collect(0)


gc.disable()
stolen_time.unit = unit
stolen_time.descend(50, stolen_time.serve)
