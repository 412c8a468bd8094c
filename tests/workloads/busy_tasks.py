"""Keeps an event loop busy with short tasks, beside some that are parked.

Usage: busy_tasks.py asyncio|gevent PARKED. It prints a line when it is ready. For each line
"SECONDS" on stdin, one more task takes short steps for that long, and prints the share of their
time that was stolen, as stolen_time.py does.
"""

import asyncio
import os
import sys
import time

import stolen_time

STEP_S = 0.01
steps = 0


def answer():
    """Yields between steps."""
    end = time.monotonic() + float(os.read(0, 100) or os._exit(0))
    shares = []
    while time.monotonic() < end:
        shares.append(stolen_time.stolen_share(*stolen_time.measure(STEP_S)))
        yield
    print(sum(shares) / len(shares), flush=True)


async def left_leaf():
    await asyncio.sleep(0)


async def right_leaf():
    await asyncio.sleep(0)


async def left():
    await left_leaf()


async def right():
    await right_leaf()


async def request():
    await left()
    await right()


async def serve():
    global steps
    while True:
        await asyncio.create_task(request(), name="request")
        steps += 1


async def receive(event):
    await event.wait()


async def connection(event):
    await receive(event)


async def with_asyncio(parked):
    kept = [asyncio.create_task(serve(), name="serve") for _ in range(8)]
    for i in range(parked):
        kept.append(asyncio.create_task(connection(asyncio.Event()), name=f"parked-{i}"))
        if i % 10 == 0:
            await asyncio.sleep(0)
    await asyncio.sleep(0)
    asked = asyncio.Event()
    asyncio.get_running_loop().add_reader(0, asked.set)
    print("ready", flush=True)
    while await asked.wait():
        for _ in answer():
            await asyncio.sleep(0)
            asked.clear()


def with_gevent(parked):
    import gevent.event
    import gevent.socket

    def serve():
        global steps
        while True:
            gevent.spawn(gevent.sleep, 0).join()
            steps += 1

    def connection():
        gevent.event.Event().wait()

    kept = [gevent.spawn(connection) for _ in range(parked)]
    for i, each in enumerate(kept):
        each.name = f"parked-{i}"
    kept += [gevent.spawn(serve) for _ in range(8)]
    while steps == 0:  # greenlets start in order, so then all are parked
        gevent.sleep(0.01)
    print("ready", flush=True)
    while True:
        gevent.socket.wait_read(0)
        for _ in answer():
            gevent.sleep(0.001)


if sys.argv[1] == "gevent":
    with_gevent(int(sys.argv[2]))
else:
    asyncio.run(with_asyncio(int(sys.argv[2])))
