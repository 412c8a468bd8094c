"""Two threads pass a byte to and fro as fast as they can, and one of them rests now and then.

Usage: ping_pong.py [DEPTH]
Prints its pid. For each line "SECONDS [REST [WORK [ROUNDS]]]" on stdin it plays for that long,
at least one rally of ROUNDS, and prints JSON. It sleeps REST seconds after each rally, and counts
to WORK in each round.
"""

import json
import os
import resource
import sys
import threading
import time

ping_out, ping_in = os.pipe()
pong_out, pong_in = os.pipe()


def echo():
    while True:
        os.write(pong_in, os.read(ping_out, 1))


def rally(work, rounds):
    for _ in range(rounds):
        for _ in range(work):
            pass
        os.write(ping_in, b".")
        os.read(pong_out, 1)


def rest(seconds):
    start = time.monotonic()
    time.sleep(seconds)
    return time.monotonic() - start


def switches():
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_nvcsw + usage.ru_nivcsw


def play(seconds, rest_seconds=0, work=0, rounds=2000):
    rallies = rested = 0
    switches_before = switches()
    start = time.monotonic()
    while not rallies or time.monotonic() - start < seconds:
        rally(int(work), int(rounds))
        rallies += 1
        rested += rest(rest_seconds) if rest_seconds else 0
    took = time.monotonic() - start
    return {
        "switches_per_s": (switches() - switches_before) / took,
        "played_ns": took * 1e9,
        "rested_ns": rested * 1e9,
    }


def serve():
    print(os.getpid(), flush=True)
    for line in sys.stdin:
        print(json.dumps(play(*map(float, line.split()))), flush=True)


def descend(depth, then):
    return descend(depth - 1, then) if depth else then()


depth = int(sys.argv[1]) if len(sys.argv) > 1 else 0
threading.Thread(target=descend, args=(depth, echo), daemon=True).start()
descend(depth, serve)
