"""Blocks threads in many ways, and prints JSON: for each thread's name, what it waits on.

Usage: blocked.py calls DIRECTORY | blocked.py gil
"""

import ctypes
import fcntl
import json
import os
import select
import socket
import struct
import subprocess
import sys
import threading
import time

truth = {}
kept = []


def block(name, objects, function, *arguments):
    truth[name] = [{"fd": fd, "description": text} for fd, text in objects]
    threading.Thread(target=function, args=arguments, name=name, daemon=True).start()


def pipe():
    fd, _ = os.pipe()
    return fd, f"pipe:[{os.fstat(fd).st_ino}]"


def bound(family, address, kind=socket.SOCK_STREAM):
    server = socket.socket(family, kind)
    server.bind(address)
    if kind == socket.SOCK_STREAM:
        server.listen(0)
    kept.append(server)
    return server


def connected(server):
    client = socket.socket(server.family)
    client.connect(server.getsockname())
    kept.append(client)
    return client


def endpoint(end):
    host, port = end.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def block_on_tcp(name, family, host, timeout):
    server = bound(family, (host, 0))
    client = connected(server)
    client.settimeout(timeout)
    text = f"TCP {endpoint(client)} -> {endpoint(server)}"
    block(name, [(client.fileno(), text)], client.recv, 1)
    return server


def block_on_sockets(directory):
    full = block_on_tcp("tcp", socket.AF_INET, "127.0.0.1", None)
    block_on_tcp("tcp6 with timeout", socket.AF_INET6, "::1", 1000)
    block("connect", [(None, endpoint(full))], connected, full)
    server = bound(socket.AF_INET, ("127.0.0.1", 0))
    block("accept", [(server.fileno(), f"TCP {endpoint(server)} (listening)")], server.accept)
    udp = bound(socket.AF_INET, ("127.0.0.1", 0), socket.SOCK_DGRAM)
    block("udp", [(udp.fileno(), f"UDP {endpoint(udp)}")], udp.recv, 1)
    for name, address in (("unix", directory + "/db.sock"), ("abstract", "\0" + directory)):
        server = bound(socket.AF_UNIX, address)
        client = connected(server)
        kept.append(server.accept())
        fd = client.fileno()
        text = f"Unix socket:[{os.fstat(fd).st_ino}] -> " + address.replace("\0", "@")
        block(name, [(fd, text)], client.recv, 1)


def block_on_files(directory):
    source = pipe()
    block("pipe", [source], os.read, source[0], 1)
    start, drain = pipe(), os.pipe()[1]
    ends = [start, (drain, f"pipe:[{os.fstat(drain).st_ino}]")]
    block("splice", ends, ctypes.CDLL(None).splice, start[0], None, drain, None, 1, 0)
    fifo = directory + "/fifo"
    os.mkfifo(fifo)
    block("open", [(None, fifo)], open, fifo)
    path = os.fsencode(directory) + b"/a\n\x1b[2J\xff"
    first, second = (os.open(path, os.O_CREAT) for _ in range(2))
    fcntl.flock(first, fcntl.LOCK_EX)
    block("flock", [(second, directory + "/a\n\x1b[2J\\xff")], fcntl.flock, second, fcntl.LOCK_EX)

    pipes = [pipe() for _ in range(10)]
    block("select", pipes[:2], select.select, [pipes[0][0]], [], [pipes[1][0]])
    loop = select.epoll()
    for fd, _ in pipes:
        loop.register(fd, select.EPOLLIN)
    block("epoll", pipes[:8], loop.poll)


def raise_loopback():
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def calls(directory):
    """For a network namespace of its own."""
    raise_loopback()
    child = subprocess.Popen(["sleep", "1000"])
    block("child", [(None, f"child {child.pid}")], os.waitpid, child.pid, 0)
    leader = subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True)
    group = [(None, f"any child in process group {leader.pid}")]
    block("group", group, os.waitpid, -leader.pid, 0)
    block("group by id", group, os.waitid, os.P_PGID, leader.pid, os.WEXITED)
    block_on_sockets(directory)
    block_on_files(directory)
    lock = threading.Lock()
    lock.acquire()
    block("lock", [], lock.acquire)
    block("sleep", [], time.sleep, 1000)
    print(json.dumps(truth), flush=True)
    sys.stdin.read()


def nap():
    while True:
        time.sleep(0.001)


def gil():
    sys.setswitchinterval(100)  # so that the waiters lie still
    for index in range(4):
        block(f"napper {index}", [], nap)
    print(json.dumps(truth), flush=True)
    ctypes.PyDLL(None).pause()


{"calls": calls, "gil": gil}[sys.argv[1]](*sys.argv[2:])
