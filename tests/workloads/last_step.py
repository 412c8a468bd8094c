"""Blocks in its loop's last step, and then takes long to exit, with no Python frame."""

import asyncio
import atexit
import time

from measure import now_ns, report


def last_wait():
    start_ns = now_ns()
    time.sleep(0.35)
    return start_ns, now_ns()


async def main():
    await asyncio.sleep(0.1)
    return last_wait()


atexit.register(time.sleep, 0.3)
report(spans={"last_wait": [asyncio.run(main())]})
