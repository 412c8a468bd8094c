"""Short phases of uneven length, with naps between them. Reports when each one ran.

Usage: phases.py ROUNDS
"""

import gc
import random
import sys
import time

from measure import now_ns, report


def add(count):
    sum(range(count))


def join(count):
    "".join(map(str, range(count // 8)))


def collect(_):
    gc.collect()


def main(rounds):
    rng = random.Random(1)
    spans = {"add": [], "join": [], "collect": []}
    for _ in range(rounds):
        for phase in (add, join, collect):
            start = now_ns()
            phase(rng.randrange(20000, 200000))
            spans[phase.__name__].append((start, now_ns()))
        time.sleep(rng.uniform(0, 0.002))
    report(spans=spans)


if __name__ == "__main__":
    main(int(sys.argv[1]))
