"""Damages its own interpreter, prints "ready", and keeps a CPU busy until it is killed.

Usage: misbehaving.py SCENE
The offsets are those of CPython 3.13.
"""

import ctypes
import gc
import itertools
import random
import sys
import threading
import time
import types

api = ctypes.pythonapi
for name in ("PyInterpreterState_Get", "PyInterpreterState_ThreadHead"):
    getattr(api, name).restype = ctypes.c_void_p
RUNTIME = ctypes.addressof(ctypes.c_char.in_dll(api, "_PyRuntime"))
INTERPRETER = api.PyInterpreterState_Get()

FRAME_OBJECT_FRAME = 24
FRAME_PREVIOUS = 8
THREAD_NEXT = 8
OBJECT_LENGTH = 16
PUBLISHED_INTERPRETER_NEXT = 64
PUBLISHED_OFFSETS = range(24, 560, 8)


def word(address):
    return ctypes.c_uint64.from_address(address)


def spin():
    print("ready", flush=True)
    while True:
        pass


def link(rest, leaf):
    return rest.pop()(rest, leaf) if rest else leaf()


def call_through(codes, leaf):
    link([types.FunctionType(code, globals()) for code in codes], leaf)


def frames_loop():
    frame = word(id(sys._getframe()) + FRAME_OBJECT_FRAME).value
    word(frame + FRAME_PREVIOUS).value = frame
    spin()


def threads_loop():
    threading.Thread(target=time.sleep, args=(1000,)).start()
    newest = api.PyInterpreterState_ThreadHead(ctypes.c_void_p(INTERPRETER))
    word(newest + THREAD_NEXT).value = newest
    spin()


def interpreters_loop():
    word(INTERPRETER + word(RUNTIME + PUBLISHED_INTERPRETER_NEXT).value).value = INTERPRETER
    spin()


def lengths_of_gigabytes():
    text, items = "x" * random.randint(50, 60), [1, 2, 3]
    code = link.__code__.replace(co_qualname=text, co_filename=text, co_linetable=text.encode())
    for victim in (text, items, code.co_linetable):
        word(id(victim) + OBJECT_LENGTH).value = 5 << 30
    call_through([code], spin)


def long_line_tables():
    """One table, with a new line for each instruction, which a thousand functions share."""
    table = bytes([0xE8, 2]) * (8 << 20)
    template = link.__code__.replace(co_linetable=table)
    call_through([template.replace(co_qualname=str(i)) for i in range(1000)], spin)


def forged_offsets():
    random.seed(1)
    for at in PUBLISHED_OFFSETS:
        word(RUNTIME + at).value = 8 * random.randrange(40)
    spin()


def endless_code(depth=200):
    """Prints how many code objects it has run, at each 100,000."""
    print("ready", flush=True)
    for count in itertools.count(depth, depth):
        names = (f"{count}.{i}" for i in range(depth))
        codes = [link.__code__.replace(co_qualname=name) for name in names]
        call_through(codes, lambda: sum(range(5000)))
        if count % 100_000 == 0:
            print(count, flush=True)


gc.disable()
sys.setrecursionlimit(2000)
globals()[sys.argv[1]]()
