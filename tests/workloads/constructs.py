"""Runs the constructs whose line tables are unusual, and a spread of the standard library.

Usage: constructs.py CPU_SECONDS
"""

import argparse
import ast
import asyncio
import contextlib
import difflib
import enum
import fractions
import io
import pprint
import sys
import textwrap
import time
import tokenize

with open(__file__, encoding="utf-8") as own_file:
    SOURCE = own_file.read()


def numbers(count):
    try:
        for i in range(count):
            yield i * i
    finally:
        sum(range(count))


def generator():
    yield from numbers(500)
    abandoned = numbers(500)
    yield next(abandoned)
    abandoned.close()


async def ticker(count):
    for i in range(count):
        yield i
        await asyncio.sleep(0)


async def coroutine():
    total = 0
    async for i in ticker(20):
        total += sum(range(i * 50))
    return total


async def gather():
    return await asyncio.gather(coroutine(), coroutine())


def comprehensions():
    rows = [[x * y for x in range(40) if x % 3] for y in range(40)]
    return {
        index: {cell % 7 for cell in row}
        for index, row in enumerate(rows)
        if any(cell > 100 for cell in row)
    }


def classes():
    class Body:
        total = 0
        for i in range(5000):
            total += i

    class Colour(enum.Enum):
        RED = 1
        GREEN = 2

    return Body, Colour


def handlers():
    for i in range(300):
        try:
            with contextlib.suppress(KeyError):
                raise (KeyError if i % 2 else ValueError)(i)
        except ValueError as error:
            str(error)
        finally:
            abs(i)


def library():
    lines = SOURCE.splitlines()[:40]
    list(tokenize.generate_tokens(io.StringIO(SOURCE).readline))
    list(difflib.unified_diff(lines, lines[::-1]))
    textwrap.fill(pprint.pformat(ast.dump(ast.parse("f(x, y=[1, 2])"))))
    sum(fractions.Fraction(1, n) for n in range(1, 50))
    argparse.ArgumentParser(description=__doc__).format_help()


def main(seconds):
    loop = asyncio.new_event_loop()
    while time.process_time() < seconds:
        sum(generator())
        loop.run_until_complete(gather())
        comprehensions()
        classes()
        handlers()
        library()
    loop.close()


if __name__ == "__main__":
    main(float(sys.argv[1]))
