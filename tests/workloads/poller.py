"""Calls a function of tests/fixtures/poller.c for each line "NAME COUNT", and prints its result.

Usage: poller.py LIBRARY
"""

import ctypes
import sys

library = ctypes.CDLL(sys.argv[1])
print("ready", flush=True)
for line in sys.stdin:
    name, count = line.split()
    print(getattr(library, name)(int(count)), flush=True)
