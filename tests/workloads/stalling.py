"""Blocks an event loop three times, and prints for how long."""

import asyncio
import time

from measure import now_ns, report


async def main():
    blocked_ns = 0
    for _ in range(3):
        await asyncio.sleep(0.05)
        start_ns = now_ns()
        time.sleep(0.15)
        blocked_ns += now_ns() - start_ns
    await asyncio.sleep(0.05)
    report(blocked_ns=blocked_ns)


async def warm_up():
    await asyncio.sleep(1.2)
    await main()


asyncio.run(warm_up())
