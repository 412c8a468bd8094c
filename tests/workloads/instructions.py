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


def note_opcodes(seen):
    for function in (calls, callee, numbers, power, Box.value.fget):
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
    report(lines={line: sorted(names) for line, names in seen.items()})


main()
