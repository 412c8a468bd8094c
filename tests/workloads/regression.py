"""Four functions take turns at the same kind of work.

Usage: regression.py ROUNDS PARSE_FACTOR MACHINE_FACTOR
`parse` does PARSE_FACTOR times its usual work, and every function MACHINE_FACTOR times that.
"""

import sys
from itertools import repeat


def parse(steps):
    for _ in repeat(None, steps):
        pass


def check(steps):
    for _ in repeat(None, steps):
        pass


def price(steps):
    for _ in repeat(None, steps):
        pass


def render(steps):
    for _ in repeat(None, steps):
        pass


def main(rounds, parse_factor, machine_factor):
    unit = 2000 * machine_factor
    for _ in range(rounds):
        parse(int(4 * unit * parse_factor))
        check(int(3 * unit))
        price(int(2 * unit))
        render(int(unit))


main(int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3]))
