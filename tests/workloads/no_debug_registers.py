"""Takes every debug register of its thread, prints "ready", then collects and computes by turns."""

import ctypes
import gc
import platform
import struct
import time

PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}[platform.machine()]
BREAKPOINT, ON_WRITE, EXCLUDE_KERNEL = 5, 2, 1 << 5


def watch(word):
    fields = (BREAKPOINT, 72, EXCLUDE_KERNEL, ON_WRITE, ctypes.addressof(word), 8)
    attributes = struct.pack("II32xQ4xIQQ", *fields)
    return ctypes.CDLL(None).syscall(PERF_EVENT_OPEN, attributes, 0, -1, -1, 0) >= 0


def collect():
    gc.collect()


def compute(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


words = [ctypes.c_uint64() for _ in range(32)]
assert 0 < sum(map(watch, words)) < len(words)
gc.disable()
heap = [[] for _ in range(200000)]
print("ready", flush=True)
while True:
    collect()
    compute(0.01)
