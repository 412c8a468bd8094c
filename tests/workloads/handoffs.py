"""A Starlette service with an endpoint for each way to wait, or to hand work on.

Usage: handoffs.py PORT LOOP PARKED PEER_PORT. PARKED tasks wait for ever beside the requests.
GET /log gives the endpoint, the start and the end of each request so far.
"""

import asyncio
import socket
import sys
import time

import uvicorn
from flask import Flask
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.wsgi import WSGIMiddleware
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route
from werkzeug.middleware.dispatcher import DispatcherMiddleware

PORT, LOOP, PARKED, PEER_PORT = int(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
WAIT_S = 0.04
log, parked = [], []


def blocking_work():
    time.sleep(WAIT_S)


async def child_work():
    await asyncio.sleep(WAIT_S)


async def only_sleep():
    await asyncio.sleep(WAIT_S)


async def gather():
    await asyncio.gather(child_work(), child_work(), child_work())


async def wait_for():
    await asyncio.wait_for(asyncio.shield(child_work()), 60)


async def wait():
    await asyncio.wait([asyncio.create_task(child_work())])


async def task_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(child_work())


async def executor():
    await asyncio.get_running_loop().run_in_executor(None, blocking_work)


async def query():
    reader, writer = await asyncio.open_connection("127.0.0.1", PEER_PORT)
    writer.write(b"?\n")
    await reader.readline()
    writer.close()
    await asyncio.sleep(WAIT_S)


async def notify():
    """Keeps the loop from sleeping, and so from its usual census."""
    with socket.socket(type=socket.SOCK_DGRAM) as peer:
        peer.connect(("127.0.0.1", PEER_PORT))
        peer.send(b"!")
    for _ in range(len(log) % 5):
        await asyncio.sleep(0)
    sum(range(50_000))


async def stall():
    blocking_work()
    blocking_work()
    blocking_work()


def nap_often(depth):
    """Leaves its CPU more often than so deep a stack may be walked."""
    if depth:
        nap_often(depth - 1)
        return
    for _ in range(300):
        time.sleep(1e-6)


async def naps():
    nap_often(400)


def nap_job():
    blocking_work()  # meanwhile its task comes to wait for it
    nap_often(400)


async def naps_in_thread():
    await asyncio.to_thread(nap_job)


def route(handler):
    async def view(request):
        await handler()
        return JSONResponse(None)

    return Route(f"/{handler.__name__}", view)


def pool(request):
    blocking_work()
    return JSONResponse(None)


def with_background(request):
    blocking_work()
    return JSONResponse(None, background=BackgroundTask(time.sleep, 5 * WAIT_S))


legacy = Flask(__name__)
legacy.add_url_rule("/plain", "plain", lambda: blocking_work() or "")
dispatcher = DispatcherMiddleware(legacy, {"/admin": legacy})


async def pass_on(request, call_next):
    return await call_next(request)


async def show_log(request):
    return JSONResponse(log)


inner = Starlette(
    routes=[route(child_work), Route("/pool", pool)],
    middleware=[Middleware(BaseHTTPMiddleware, dispatch=pass_on)],
)
handlers = [only_sleep, gather, wait_for, wait, task_group, executor, query, stall]
handlers += [naps, naps_in_thread, notify]
service = Starlette(
    routes=[
        *map(route, handlers),
        Route("/pool", pool),
        Route("/log", show_log),
        Mount("/in", inner),
        Route("/background", with_background),
        Route("/stuck", lambda request: time.sleep(3600)),
        Mount("/legacy", WSGIMiddleware(dispatcher)),
    ]
)


async def application(scope, receive, send):
    if len(parked) < PARKED:
        parked.extend(asyncio.create_task(asyncio.sleep(3600)) for _ in range(PARKED))
    path, start_ns = scope["path"], time.monotonic_ns()
    await service(scope, receive, send)
    log.append([f"GET {path}", start_ns, time.monotonic_ns()])


uvicorn.run(application, port=PORT, loop=LOOP, lifespan="off", access_log=False)
