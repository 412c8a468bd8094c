"""Runs a few hot functions in a second thread, then reports the opcodes that each line has had.

Usage: instructions.py SECONDS [monitored]
In a free-threaded build that thread has bytecode of its own.
"""

import dis
import sys
import threading
import time
from collections import defaultdict

from measure import report


class Box:
    @property
    def value(self):
        return 1


def callee(number):
    return number


def numbers():
    for i in range(100):  # noqa: UP028
        yield i


def calls(box):
    total = 0
    for i in numbers():
        total += callee(i)
        total += box.value
    return total


def power(base):
    return base**5000


HOT = (calls, callee, numbers, power, Box.value.fget)


def note_opcodes(seen):
    for function in HOT:
        options = {"adaptive": True} if sys.version_info >= (3, 11) else {}
        starts = dict(dis.findlinestarts(function.__code__))
        line = None
        for instruction in dis.get_instructions(function, **options):
            line = starts.get(instruction.offset, line)
            seen[line or 0].add(instruction.opname)


def work(seconds, seen):
    box = Box()
    end = time.process_time() + seconds
    while time.process_time() < end:
        for _ in range(10):
            calls(box)
        power(12345)
    note_opcodes(seen)


def main():
    if sys.argv[2:]:
        sys.monitoring.use_tool_id(1, "opcodes")
        sys.monitoring.set_events(1, sys.monitoring.events.CALL)
    seen = defaultdict(set)
    thread = threading.Thread(target=work, args=(float(sys.argv[1]), seen))
    thread.start()
    thread.join()
    if "t" in sys.abiflags:
        work(0.02, seen)  # `dis` shows only the main thread's bytecode
    # Before 3.11 a frame that has yet to start is on its first line, at no instruction.
    not_started = [f.__code__.co_firstlineno for f in HOT if sys.version_info < (3, 11)]
    report(lines={line: sorted(names) for line, names in seen.items()}, not_started=not_started)


main()
