"""Runs chains of new functions, "CHAIN.0" calling "CHAIN.1" and so on, which then die.

Usage: many_functions.py CHAINS
Prints when each chain began.
"""

import json
import sys
import time
import types

DEPTH = 40


def link(rest):
    if rest:
        return rest[0](rest[1:])
    end = time.process_time() + 0.001
    while time.process_time() < end:
        pass


began = []
for chain in range(int(sys.argv[1])):
    began.append(time.monotonic_ns())
    codes = [link.__code__.replace(co_qualname=f"{chain}.{i}") for i in range(DEPTH)]
    link([types.FunctionType(code, globals()) for code in codes])
print(json.dumps(began))
