"""One thread leaks while two fault pages in as fast as they can. Reports the growth of RssAnon."""

import mmap
import re
import threading
import time
from pathlib import Path

from measure import report

kept = []


def anonymous_bytes():
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def churn(pages):
    for _ in range(2000):
        with mmap.mmap(-1, pages * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as memory:
            memory[:: mmap.PAGESIZE] = bytes(pages)


def leak(size):
    for _ in range(500):
        kept.extend(b"x" * size for _ in range(20))
        time.sleep(0.001)


def main():
    jobs = ((churn, 75), (churn, 75), (leak, 4000))
    threads = [threading.Thread(target=job, args=(size,)) for job, size in jobs]
    before = anonymous_bytes()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    report(grown_bytes=anonymous_bytes() - before)


main()
