"""Until stdin closes, the thread `busy` computes and collects, and `idle` sleeps.

Usage: steady_threads.py [fork]
With `fork`, a child computes in `child_work`. The first line on stdout says that all have begun.
"""

import gc
import os
import sys
import threading
import time

KEPT = [[] for _ in range(20000)]


def inner():
    for _ in range(200000):
        pass


def crunch():
    while True:
        inner()
        gc.collect()


def doze():
    while True:
        time.sleep(0.3)


def child_work():
    while True:
        pass


if sys.argv[1:] and os.fork() == 0:
    threading.Thread(target=child_work, daemon=True).start()
else:
    threading.Thread(target=crunch, name="busy", daemon=True).start()
    threading.Thread(target=doze, name="idle", daemon=True).start()
    print("ready", flush=True)
sys.stdin.read()
