"""For each line "SECONDS" on stdin, copies memory for that long and prints the copies a second."""

import os
import sys
import time

source, copy = os.urandom(50_000), bytearray(50_000)
print(os.getpid(), flush=True)
for line in sys.stdin:
    count = 0
    end = time.monotonic() + float(line)
    while time.monotonic() < end:
        memoryview(copy)[:] = source
        count += 1
    print(count / float(line), flush=True)
