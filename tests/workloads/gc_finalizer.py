"""Collections in `trigger` that run a busy finalizer.

Usage: gc_finalizer.py ROUNDS
"""

import gc
import sys


def clean_up():
    sum(range(200000))


class Garbage:
    def __init__(self):
        self.cycle = self

    def __del__(self):
        clean_up()


def trigger():
    gc.collect()


def main(rounds):
    gc.disable()
    for _ in range(rounds):
        Garbage()
        trigger()


if __name__ == "__main__":
    main(int(sys.argv[1]))
