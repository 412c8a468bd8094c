"""Exits with much left to do: finalizers to run, objects to free and daemon threads still busy."""

import threading


class Lingering:
    def __del__(self, range=range):
        for _ in range(2000):
            pass


# With globals of its own, so that its threads do not keep this module's alive.
linger = eval("lambda: [0 for _ in iter(int, 1) if _]", {})
lingering = [Lingering() for _ in range(2000)]
ballast = [[str(i)] for i in range(200000)]
for _ in range(2):
    threading.Thread(target=linger, daemon=True).start()
