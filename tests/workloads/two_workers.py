"""For 1.5 s, the thread `worker-1` computes in `crunch` and `worker-10` sleeps in `doze`."""

import threading
import time

END = time.monotonic() + 1.5


def crunch():
    while time.monotonic() < END:
        [[number] for number in range(5000)]


def doze():
    while time.monotonic() < END:
        time.sleep(0.2)


threading.Thread(target=crunch, name="worker-1").start()
threading.Thread(target=doze, name="worker-10").start()
