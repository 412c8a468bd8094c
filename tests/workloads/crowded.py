"""Forked workers that outnumber the CPUs, and so preempt each other.

Usage: crowded.py flood|fork|query WORKERS REPEATS
Each worker forks that many children, one at a time, or makes that many round trips with itself.
`fork` leaves the profiler enough CPU to keep up, and `flood` does not.
"""

import os
import socket
import sys
import time


def start(function, *arguments):
    pid = os.fork()
    if not pid:
        function(*arguments)
        os._exit(0)
    return pid


def compute(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


def flood(repeats):
    for _ in range(repeats):
        os.waitpid(start(int), 0)


def fork(repeats):
    os.nice(19)
    for _ in range(repeats):
        os.waitpid(start(compute, 0.02), 0)


def query(repeats):
    listener, near = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    listener.bind(f"\0crowded-{os.getpid()}")
    listener.listen()
    near.connect(listener.getsockname())
    far = listener.accept()[0]
    for _ in range(repeats):
        near.send(b"?")
        far.send(far.recv(1))
        near.recv(1)
        compute(0.002)


if __name__ == "__main__":
    job = {"flood": flood, "fork": fork, "query": query}[sys.argv[1]]
    for worker in [start(job, int(sys.argv[3])) for _ in range(int(sys.argv[2]))]:
        os.waitpid(worker, 0)
