"""Async tests: ones that follow each other, one in a library, and one that anyio's plugin runs."""

import asyncio

import pytest

SECONDS = 0.06


async def even():
    await asyncio.sleep(SECONDS)  # even


async def odd():
    await asyncio.sleep(SECONDS)  # odd


@pytest.mark.parametrize("function", [even, odd])
@pytest.mark.parametrize("turn", range(6))
def test_short(turn, function):
    asyncio.run(function())


async def same():
    asyncio.current_task().set_name("same")  # as Trio names its tasks
    await asyncio.sleep(0.4)


@pytest.mark.parametrize("turn", range(4))
def test_same_line(turn):
    asyncio.run(same())


def test_library():
    scope = {"asyncio": asyncio}
    source = "async def fetch():\n    await asyncio.sleep(2)\n"
    exec(compile(source, "/venv/site-packages/client.py", "exec"), scope)
    asyncio.run(even())
    asyncio.run(scope["fetch"]())


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.anyio
async def test_spread():
    lines = "".join("    await asyncio.sleep(0.03)\n" for _ in range(20))
    scope = {"asyncio": asyncio}
    exec(compile(f"async def steps():\n{lines}", __file__, "exec"), scope)
    await scope["steps"]()
