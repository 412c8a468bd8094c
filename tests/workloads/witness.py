"""Testifies to its own stack, so that a profile can be compared with what Python itself sees.

Usage: witness.py [SECONDS]
Without SECONDS of CPU time to use, it runs until it is killed.
"""

import json
import os
import sys
import time


def witness(seconds=0.04):
    """Prints its callers' frames, root first, as a line of JSON; then keeps a CPU busy."""
    stack = []
    frame = sys._getframe(1)
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        stack.append([name, code.co_filename, frame.f_lineno or 0])
        frame = frame.f_back
    version = sys.version.split()[0] + ("t" if "t" in sys.abiflags else "")
    print(json.dumps({"pid": os.getpid(), "python": version, "stack": stack[::-1]}), flush=True)

    end = time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID) + seconds
    while time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID) < end:
        for _ in range(1000):
            pass


def main(seconds=float("inf")):
    witness(seconds)


def application(environ, start_response):
    """The same, as a WSGI application that never answers."""
    main()


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
