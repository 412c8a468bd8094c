"""Holds one of each kind of frame and value, prints a line, and waits for its stdin to close."""

import sys
import threading


class Box:
    def __init__(self):
        self.size = 3


def wait(depth):
    if depth:
        return wait(depth - 1)
    print("ready", flush=True)
    return sys.stdin.read()


def holder(shared, *rest):
    numbers = [None, True, -5, 2**40, 2**70, 0.1, 1 / 3]
    texts = ("a\n", "\xe9", "\u20ac", "\U0001f600", b"\xff")
    table = {1: (2,), "key": Box}
    table["self"] = table
    box = Box()
    try:
        raise ValueError(lambda: shared)
    except ValueError:
        wait(1)
    yield numbers, texts, table, box


threading.current_thread().name = "keeper"
list(holder("cell"))
