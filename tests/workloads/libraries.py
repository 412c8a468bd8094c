"""Spends SECONDS of CPU time in each of the libraries named.

Usage: libraries.py SECONDS SCENE...
"""

import random
import re
import sqlite3
import sys
import time
import zlib

TEXT = " ".join(str(random.random()) for _ in range(20_000))
NUMBERS = [random.random() for _ in range(50_000)]
QUERY = """with recursive n(i) as (select 1 union all select i + 1 from n where i < 50000)
           select sum(i) from n"""


def compress():
    data = TEXT.encode()
    while True:
        yield zlib.compress(data)


def query():
    database = sqlite3.connect(":memory:")
    while True:
        yield database.execute(QUERY).fetchall()


def search():
    pattern = re.compile(r"(\d|\.)+x")
    while True:
        yield pattern.search(TEXT, 0, 20_000)


def sort():
    while True:
        yield sorted(NUMBERS)


def multiply():
    import numpy

    matrix = numpy.ones((900, 900))
    while True:
        yield matrix @ matrix


def draw():
    import numpy

    generator = numpy.random.default_rng()
    while True:
        yield generator.normal(size=200_000)


def read_zeros():
    with open("/dev/zero", "rb", buffering=0) as zeros:
        buffer = bytearray(1 << 22)
        while True:
            yield zeros.readinto(buffer)


def count():
    while True:
        yield [None for _ in NUMBERS if not NUMBERS]


for scene in sys.argv[2:]:
    steps = globals()[scene]()
    next(steps)
    end = time.thread_time() + float(sys.argv[1])
    while time.thread_time() < end:
        next(steps)
