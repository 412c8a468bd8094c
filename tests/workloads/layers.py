"""Runs scenes in tests/fixtures/layers.c.

Usage: layers.py LIBRARY SECONDS SCENE...
Prints "ready", and loads the library once stdin has a line or ends.
"""

import ctypes
import os
import sys
import threading
import time


def py_inner():
    library.c_leaf()


CALLBACK = ctypes.CFUNCTYPE(None)(py_inner)


def py_outer():
    library.c_outer(CALLBACK)


def signalled():
    library.c_raise()


def clocked():
    library.c_clock()


def waiter(fd):
    library.c_wait(fd)


def waiting():
    reader, writer = os.pipe()
    thread = threading.Thread(target=waiter, args=(reader,))
    thread.start()
    time.sleep(0.1)
    os.write(writer, b"x")
    thread.join()


def stuck():
    threading.Thread(target=waiter, args=(os.pipe()[0],), daemon=True).start()
    print("stuck", flush=True)
    time.sleep(1000)


def main():
    for scene in sys.argv[3:]:
        clock = time.monotonic if scene == "waiting" else time.thread_time
        end = clock() + float(sys.argv[2])
        while clock() < end:
            globals()[scene]()


print("ready", flush=True)
sys.stdin.readline()
library = ctypes.CDLL(sys.argv[1])
main()
