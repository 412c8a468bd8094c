"""Has a C thread call two functions in turn, with a new thread state for each visit.

Usage: visits.py VISITOR_LIBRARY
Prints the CPU time that was spent inside them.
"""

import ctypes
import json
import sys
import time

inside = [0.0]


def burn():
    start = now = time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)
    while now < start + 0.001:
        now = time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)
    inside[0] += now - start


def relay():
    burn()


def direct():
    burn()


def indirect():
    relay()


callback = ctypes.CFUNCTYPE(None)
ctypes.CDLL(sys.argv[1]).visit_from_a_thread(callback(direct), callback(indirect), 150)
print(json.dumps({"seconds": inside[0]}))
