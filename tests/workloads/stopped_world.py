"""One thread spins while another collects a large heap, and measures the collections."""

import gc
import json
import threading
import time

over = False


def spin():
    while not over:
        pass


gc.disable()
heap = [[i] for i in range(1000000)]
thread = threading.Thread(target=spin)
thread.start()
start = time.monotonic()
for _ in range(10):
    gc.collect()
took = time.monotonic() - start
over = True
thread.join()
print(json.dumps({"tid": thread.native_id, "collecting_ns": took * 1e9}))
