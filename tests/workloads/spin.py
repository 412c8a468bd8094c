"""Prints "ready", then keeps a CPU busy in main -> outer -> hot.

Usage: spin.py [SECONDS]
Without SECONDS of CPU time to use, it runs until it is killed.
"""

import sys
import time


def hot():
    total = 0
    for i in range(20000):
        total += i * i
    return total


def outer():
    return hot()


def main(seconds):
    print("ready", flush=True)
    end = time.process_time() + seconds
    while time.process_time() < end:
        outer()


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else float("inf"))
