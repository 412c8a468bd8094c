"""One thread computes with the GIL while another hashes without it. Reports their CPU time.

Usage: gil_released.py CPU_SECONDS
"""

import hashlib
import sys
import threading

from measure import report, thread_cpu_ns

DATA = b"x" * (8 << 20)


def holding():
    sum(range(100000))


def released():
    hashlib.sha512(DATA)


def repeat(function, seconds, cpu_ns):
    start = thread_cpu_ns()
    while thread_cpu_ns() - start < seconds * 1e9:
        function()
    cpu_ns[function.__name__] = thread_cpu_ns() - start


def main(seconds):
    cpu_ns = {}
    other = threading.Thread(target=repeat, args=(released, seconds, cpu_ns))
    other.start()
    repeat(holding, seconds, cpu_ns)
    other.join()
    report(cpu_ns=cpu_ns)


if __name__ == "__main__":
    main(float(sys.argv[1]))
