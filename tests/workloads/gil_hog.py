"""A thread naps behind a hog of the GIL, beside bystanders, and measures how late it wakes.

Usage: gil_hog.py SECONDS python|c
The hog runs bytecode, and lets go when asked; or one long C call after another, and cannot.
"""

import json
import os
import re
import sys
import threading
import time

NAP = 0.002
over = False
truth = {}


def own_tid():
    return int(os.path.basename(os.readlink("/proc/thread-self")))


def hog():
    truth["hog_tid"] = own_tid()
    backtracks = re.compile("(a+)+b").match
    in_c = sys.argv[2] == "c"
    while not over:
        if in_c:
            backtracks("a" * 19)


def bystander():
    while not over:
        time.sleep(0.003)


def napper():
    truth["napper_tid"] = own_tid()
    late = naps = 0
    end = time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        start = time.monotonic()
        time.sleep(NAP)
        late += time.monotonic() - start - NAP
        naps += 1
    truth.update(late_ns=late * 1e9, naps=naps)


threads = [threading.Thread(target=f) for f in (hog, bystander, bystander, napper)]
for thread in threads:
    thread.start()
threads[-1].join()
over = True
print(json.dumps(truth))
