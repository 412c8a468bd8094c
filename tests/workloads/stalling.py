"""Blocks an event loop three times. Prints for how long, and how long it was not meant to idle."""

import asyncio
import time

from measure import now_ns, report

NAPS = (1.2, 0.05, 0.05, 0.05)


async def main():
    blocked_ns = 0
    await asyncio.sleep(NAPS[0])
    for nap in NAPS[1:]:
        start_ns = now_ns()
        time.sleep(0.15)
        blocked_ns += now_ns() - start_ns
        await asyncio.sleep(nap)
    return blocked_ns


began_ns = now_ns()
report(blocked_ns=asyncio.run(main()), busy_ns=now_ns() - began_ns - sum(NAPS) * 1e9)
