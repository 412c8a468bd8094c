"""The main thread computes, naps and collects while another hashes. Reports each step's times.

Usage: two_tracks.py ROUNDS
The other thread first computes too, so that the two contend for the GIL.
"""

import gc
import hashlib
import sys
import threading
import time

from measure import now_ns, report, thread_cpu_ns, thread_id

DATA = b"x" * (8 << 20)


def burn(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for _ in range(5000):
            pass


def hot():
    burn(0.06)


def nap():
    time.sleep(0.03)


def collect():
    gc.collect(1)


def hog():
    burn(0.3)


def digest():
    for _ in range(10):
        hashlib.sha512(DATA)


def main(rounds):
    gc.disable()
    spans, cpu_ns, tids = {}, {}, {"main": thread_id()}

    def step(function):
        # Reading the CPU clock invites preemption, so it stays outside the span.
        name, cpu_start, start = function.__name__, thread_cpu_ns(), now_ns()
        function()
        spans.setdefault(name, []).append((start, now_ns()))
        cpu_ns[name] = cpu_ns.get(name, 0) + thread_cpu_ns() - cpu_start

    def rival():
        tids["rival"] = thread_id()
        step(hog)
        step(digest)
        # Names are read once a second, from the threads that are still alive.
        time.sleep(max(0, 1.6 - (now_ns() - spans["hog"][0][0]) / 1e9))

    other = threading.Thread(target=rival, name="rival")
    other.start()
    for _ in range(rounds):
        garbage = [[] for _ in range(50000)]
        for function in (hot, nap, collect):
            step(function)
        del garbage
    other.join()
    report(spans=spans, cpu_ns=cpu_ns, tids=tids)


if __name__ == "__main__":
    main(int(sys.argv[1]))
