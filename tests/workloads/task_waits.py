"""Tasks, or with `gevent` greenlets, wait at two places. It prints how long they did, in seconds.

The library is imported only once the profiler has had time to find none.
"""

import json
import sys
import time
from collections import Counter

SECONDS = {"query": 1.2, "lookup": 0.6}
# Scans for greenlets can be 0.3 s apart, and a wait is measured to within one gap.
GREENLET_SECONDS = {"query": 5.0, "lookup": 4.0}
COUNTS = {"query": 30, "lookup": 10}
waited = Counter()


def with_asyncio():
    import asyncio

    async def query():
        await asyncio.sleep(SECONDS["query"])

    async def lookup():
        await asyncio.sleep(SECONDS["lookup"])

    async def handle(step):
        start = time.monotonic()
        await step()
        waited[step.__name__] += time.monotonic() - start

    async def main():
        await asyncio.sleep(0.3)
        steps = [step for step in (query, lookup) for _ in range(COUNTS[step.__name__])]
        await asyncio.gather(*map(handle, steps))

    asyncio.run(main())


def with_gevent():
    import gevent

    def query():
        gevent.sleep(GREENLET_SECONDS["query"])

    def lookup():
        gevent.sleep(GREENLET_SECONDS["lookup"])

    def handle(step):
        start = time.monotonic()
        step()
        waited[step.__name__] += time.monotonic() - start

    gevent.sleep(0.3)
    steps = [step for step in (query, lookup) for _ in range(COUNTS[step.__name__])]
    gevent.joinall([gevent.spawn(handle, step) for step in steps])


time.sleep(0.1)
with_gevent() if sys.argv[1:] == ["gevent"] else with_asyncio()
print(json.dumps(waited))
