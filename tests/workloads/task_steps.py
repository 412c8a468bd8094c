"""Tasks that run in known ways. Usage: task_steps.py asyncio|uvloop SCENE..."""

import asyncio
import sys
import threading
import time

from measure import now_ns, report

spans = {}
names = {}
hoarded = []


def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def timed(name, work, seconds):
    start_ns = now_ns()
    work(seconds)
    spans.setdefault(name, []).append((start_ns, now_ns()))


async def work(steps):
    """Counted, so that a busy machine cannot cut it short."""
    for _ in range(steps):
        spin(0.002)
        await asyncio.sleep(0)


async def left():
    await work(40)


async def right():
    await work(40)
    names["right"] = asyncio.current_task().get_name()  # last, since it spells the name out


async def fan_out():
    await asyncio.gather(
        asyncio.create_task(left(), name="l\xe9ft \u51fd"), asyncio.create_task(right())
    )


async def family():
    await asyncio.create_task(fan_out(), name="parent")


async def subtask():
    await work(50)


async def group():
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(subtask(), name="subtask-7")


async def even():
    spin(0.0001)


async def odd():
    spin(0.0001)


async def short_tasks():
    """Each is gone at once, and the next takes its address."""
    for _ in range(700):
        await asyncio.create_task(even(), name="even")
        await asyncio.create_task(odd(), name="odd")


async def tiny():
    spin(0.00001)


async def tiny_tasks():
    """This one is resumed several times during one read from outside."""
    end = time.monotonic() + 3
    while time.monotonic() < end:
        await asyncio.create_task(tiny(), name="tiny")


async def in_east():
    await work(50)


async def in_west():
    await work(50)


async def two_loops():
    async def named(function):
        await asyncio.create_task(function(), name=function.__name__)

    threads = [threading.Thread(target=run, args=(named(each),)) for each in (in_east, in_west)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        await asyncio.sleep(0.01)


async def spinner():
    """One task steps again and again, and notes the longest that it took."""
    end_ns = now_ns() + 0.4e9
    longest = (0, 0)
    while now_ns() < end_ns:
        start_ns = now_ns()
        await asyncio.sleep(0)
        longest = max(longest, (start_ns, now_ns()), key=lambda span: span[1] - span[0])
    spans["longest_step"] = [longest]


async def many_callbacks():
    """Many short callbacks between two polls."""
    for _ in range(300):
        asyncio.get_running_loop().call_soon(timed, "short", spin, 0.001)
    await asyncio.sleep(0)


def slow_callback():
    timed("slow_callback", time.sleep, 0.3)


async def callback():
    asyncio.get_running_loop().call_soon(slow_callback)
    await asyncio.sleep(0.35)


async def sleeper():
    timed("sleeper", time.sleep, 0.3)


async def cruncher():
    timed("cruncher", spin, 0.35)


async def busy_stalls():
    """Stalls in a loop that is never idle."""
    background = asyncio.create_task(spinner_forever())
    for culprit in (sleeper, cruncher):
        await asyncio.sleep(0.05)
        await asyncio.create_task(culprit(), name=culprit.__name__)
    await asyncio.sleep(0.05)
    background.cancel()


async def spinner_forever():
    while True:
        await asyncio.sleep(0)


async def hoard():
    for _ in range(20):
        hoarded.append(b"x" * 2**20)
        await asyncio.sleep(0.01)


async def hang():
    asyncio.current_task().set_name("hung")
    print("ready", flush=True)
    time.sleep(600)


async def main(scenes):
    asyncio.current_task().set_name("main")
    await asyncio.sleep(0.05)
    for scene in scenes:
        await globals()[scene]()


run = __import__(sys.argv[1]).run
run(main(sys.argv[2:]))
report(spans=spans, names=names)
