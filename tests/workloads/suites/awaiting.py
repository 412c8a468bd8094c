"""Async tests: short ones that follow each other, and one that anyio's plugin runs."""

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


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.anyio
async def test_spread():
    lines = "".join("    await asyncio.sleep(0.03)\n" for _ in range(20))
    scope = {"asyncio": asyncio}
    exec(compile(f"async def steps():\n{lines}", __file__, "exec"), scope)
    await scope["steps"]()
