"""Scenes that need nothing of POSIX. Each prints its pid, and ends when its input does.

Usage: windows_scenes.py SCENE [ARG...]
"""

import json
import os
import subprocess
import sys
import threading
import time


def say(value):
    print(json.dumps(value), flush=True)


def spin(until):
    while not until():
        sum(range(1000))


def answer(turns, ended):
    """Replies to each line, but only once the busy thread has run again."""
    say(os.getpid())
    for _ in sys.stdin:
        seen = turns[0]
        while turns[0] < seen + 2:
            time.sleep(0.001)
        say("running")
    ended.set()


def busy():
    turns, ended, motto = [0], threading.Event(), "größe"
    threading.Thread(target=answer, args=(turns, ended), name="wärter", daemon=True).start()
    while not ended.is_set():
        turns[0] += len(motto)


def brief(*words):
    end = time.process_time() + 0.5
    spin(lambda: time.process_time() > end)
    say({"pid": os.getpid(), "words": words})


def churn():
    """Threads come and go, and the process ends abruptly with some still running."""
    for _ in range(60):
        end = time.monotonic() + 0.02
        threading.Thread(target=spin, args=(lambda end=end: time.monotonic() > end,)).start()
        time.sleep(0.015)
    threading.Thread(target=spin, args=(bool,)).start()
    time.sleep(0.1)
    os._exit(7)


def parent():
    subprocess.run([sys.executable, __file__, "brief"], check=True)


def interrupt(*command):
    """Runs a command in a group of its own, and sends that Ctrl-Break on a line of input."""
    child = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP
    )
    sys.stdin.readline()
    os.kill(child.pid, 1)
    sys.exit(child.wait())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
