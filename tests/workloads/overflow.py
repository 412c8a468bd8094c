"""Threads that end, begin and move to another wait while the profiler's ring is full.

It prints "ready", waits for a line, does all that, reports, and waits for the end of its input.
"""

import os
import sys
import threading
import time

from measure import report

go = threading.Event()
moved = threading.Semaphore(0)


def ends():
    go.wait()


def second_wait():
    moved.release()
    threading.Event().wait()


def moves():
    go.wait()
    second_wait()


def begins():
    second_wait()


def start(function):
    thread = threading.Thread(target=function, daemon=True)
    thread.start()
    return thread


def fill_the_ring():
    """Each turn is at least four records of a switch. The ring grows with the CPUs."""
    there, back = threading.Lock(), threading.Lock()
    there.acquire()
    back.acquire()

    def echo():
        while there.acquire():
            back.release()

    start(echo)
    for _ in range(15000 * min(os.cpu_count(), 16)):
        there.release()
        back.acquire()


def main():
    ending = start(ends)
    start(moves)
    print("ready", flush=True)
    sys.stdin.readline()
    fill_the_ring()
    before_ns = int(time.monotonic() * 1e9)
    go.set()
    start(begins)
    ending.join()
    moved.acquire()
    moved.acquire()
    report(before_ns=before_ns, after_ns=int(time.monotonic() * 1e9))
    sys.stdout.flush()
    sys.stdin.read()


main()
