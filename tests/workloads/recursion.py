"""Spends its time under direct and mutual recursion, then waits. Reports the time of each part.

Usage: recursion.py CPU_SECONDS
"""

import sys
import time

from measure import now_ns, report, thread_cpu_ns


def hot(seconds):
    end_ns = thread_cpu_ns() + seconds * 1e9
    while thread_cpu_ns() < end_ns:
        for _ in range(20000):
            pass


def descend(depth, seconds):
    if depth % 2:
        return descend(depth - 1, seconds)
    return descend(depth - 1, seconds) if depth else hot(seconds)


def ping(depth, seconds):
    return pong(depth - 1, seconds) if depth else hot(seconds)


def pong(depth, seconds):
    return ping(depth, seconds)


def nap(seconds):
    time.sleep(seconds)


def main(seconds):
    start_ns = thread_cpu_ns()
    descend(20, seconds * 0.7)
    middle_ns = thread_cpu_ns()
    ping(10, seconds * 0.3)
    end_ns = thread_cpu_ns()
    nap_start_ns = now_ns()
    nap(0.3)
    report(
        descend=middle_ns - start_ns,
        ping=end_ns - middle_ns,
        hot=end_ns - start_ns,
        nap=now_ns() - nap_start_ns,
        total=thread_cpu_ns(),
    )


if __name__ == "__main__":
    main(float(sys.argv[1]))
