"""Enters and leaves frames in every way that CPython has, for tests/tools/step_walker.c.

Usage: every_transition.py TRUTH.json
One round is stepped through cold, and one once the interpreter has specialised it. A last one is
traced, and TRUTH.json gets the stacks that it went through, in order, as the interpreter saw them.
"""

import gc
import json
import os
import signal
import sys


def leaf(x):
    return x + 1


def with_cells(x, *rest, scale=2):
    def closure():
        return leaf(x) * scale

    return closure()


def recurse(depth):
    return recurse(depth - 1) if depth else leaf(0)


def produce():
    yield leaf(1)
    yield leaf(2)


def delegate():
    yield from produce()


def catching():
    try:
        yield 1
    except KeyError:
        yield leaf(2)


def delegate_catching():
    yield from catching()


def generators():
    for _ in delegate():
        pass
    sum(produce())
    thrown_into = delegate_catching()
    next(thrown_into)
    thrown_into.throw(KeyError)
    list(thrown_into)


class Pause:
    def __await__(self):
        yield


async def inner():
    await Pause()
    return leaf(1)


async def outer():
    return await inner()


def coroutines():
    coroutine = outer()
    coroutine.send(None)
    try:
        coroutine.send(None)
    except StopIteration:
        leaf(0)


def sort_key(x):
    return max(map(leaf, (x,)))


def callbacks():
    sorted((2, 1), key=sort_key)
    list(map(leaf, (1, 2)))


def fail():
    raise KeyError


def pass_on(_):
    fail()


def exceptions():
    try:
        pass_on(0)
    except KeyError:
        leaf(0)
    try:
        list(map(pass_on, (1,)))
    except KeyError:
        leaf(1)


class Thing:
    def __init__(self, x):
        self.x = leaf(x)

    def __getitem__(self, index):
        return leaf(index)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        return False

    @property
    def double(self):
        return self.x * 2


class Mortal:
    def __del__(self):
        leaf(0)


def drop_on_return():
    _mortal = Mortal()


def objects():
    thing = Thing(1)
    with thing:
        leaf(thing[0] + thing.double)
    drop_on_return()


def one_round():
    with_cells(1, 2, scale=3)
    recurse(3)
    generators()
    coroutines()
    callbacks()
    exceptions()
    objects()


def run(mark):
    mark()
    one_round()
    mark()


def stack_of(frame):
    if not frame:
        return []
    code = frame.f_code
    return [*stack_of(frame.f_back), [getattr(code, "co_qualname", code.co_name), frame.f_lineno]]


def toggle_stepping():
    os.kill(os.getpid(), signal.SIGUSR1)


def note(frame, event, _):
    if event == "call":
        stacks.append(stack_of(frame.f_back))
    stacks.append(stack_of(frame))
    if event == "return":
        stacks.append(stack_of(frame.f_back))
    return note


def toggle_tracing():
    sys.settrace(None if sys.gettrace() else note)


gc.disable()
stacks = []
for marker in [toggle_stepping, *[int] * 200, toggle_stepping, toggle_tracing]:
    run(marker)
with open(sys.argv[1], "w") as file:
    json.dump(stacks, file)
