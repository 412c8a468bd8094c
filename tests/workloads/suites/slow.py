"""Tests that are each slow for one reason, on the line that names it."""

import asyncio
import gc
import os
import socket
import subprocess
import threading
import time

import pytest

SECONDS = 0.15


def later(function):
    threading.Timer(SECONDS, function).start()


def test_runs():
    end = time.process_time() + SECONDS
    while time.process_time() < end:
        sum(range(100000))  # runs


def test_sleeps():
    time.sleep(SECONDS)  # sleeps


def test_locks():
    lock = threading.Lock()
    lock.acquire()
    later(lock.release)
    lock.acquire()  # locks


def test_asks():
    with socket.socket() as server, socket.socket() as client:
        server.bind(("127.0.0.1", 0))
        server.listen()
        client.connect(server.getsockname())
        later(lambda: server.accept()[0].close())
        client.recv(1)  # asks


def test_spawns():
    subprocess.call(["sleep", str(SECONDS)])  # spawns


def test_collects():
    end = time.process_time() + SECONDS
    while time.process_time() < end:
        gc.collect()  # collects


async def fetch():
    await asyncio.sleep(2 * SECONDS)  # awaits


def test_awaits():
    asyncio.run(fetch())


async def poll():
    await asyncio.sleep(2 * SECONDS)  # polls


def test_polls():
    asyncio.run(poll())


@pytest.fixture
def database():
    time.sleep(SECONDS)  # prepares


def test_prepares(database):
    pass


@pytest.mark.parametrize("name", ['it\'s a "b" $c, d=e', "x" * 300])
def test_odd(name):
    time.sleep(SECONDS)  # odd


def test_has_no_child():
    with pytest.raises(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)


def test_fails():
    raise AssertionError
