"""Talks to servers of its own, in a child process, in each way that a client library does.

Usage: peers.py DIRECTORY [hold], in a network namespace of its own.
Prints JSON: the peer that each function waits for, and the queries that the servers answered.
With `hold` a thread stays in each function, since the servers never answer, until stdin closes.
Each line of stdin then makes one more connection.
"""

import collections
import fcntl
import json
import os
import select
import socket
import struct
import sys
import threading
import time

DIRECTORY = sys.argv[1]
HOLDS = sys.argv[2:] == ["hold"]
QUERIES = 5
DELAY_S = 0.03
LISTENERS = {}
PEERS = {}
CASES = []


def listen(name, family, address, backlog=64):
    listener = LISTENERS[name] = socket.socket(family)
    listener.bind(address)
    listener.listen(backlog)
    if family == socket.AF_UNIX:
        PEERS[name] = address.replace("\0", "@")
    else:
        host, port = listener.getsockname()[:2]
        PEERS[name] = ("[{}]:{}" if ":" in host else "{}:{}").format(host, port)


def connect(name):
    connection = socket.socket(LISTENERS[name].family)
    connection.connect(LISTENERS[name].getsockname())
    return connection


def query(name):
    return name.encode() + b"\n"


def start(function, *args):
    thread = threading.Thread(target=function, args=args, name=function.__name__, daemon=True)
    thread.start()
    return thread


def answer(connection, answered):
    for line in connection.makefile():
        if not HOLDS:
            name = line.strip()
            time.sleep(0 if name == "rapid" else DELAY_S)
            answered[name] += 1
            connection.send(b"!")


def accept_all(listener, answered):
    while True:
        start(answer, listener.accept()[0], answered)


def call_in(name):
    connection = connect(name)
    while connection.recv(1) and not HOLDS:
        time.sleep(DELAY_S)
        connection.send(b"!")
    threading.Event().wait()


def serve(control):
    answered = collections.Counter()
    for name in LISTENERS:
        if name.startswith("own"):
            start(call_in, name)
        else:
            start(accept_all, LISTENERS[name], answered)
    control.recv(1)
    control.send(json.dumps(answered).encode())
    os._exit(0)


def case(server):
    """Registers a function that sends one query on a connection, and waits for the answer."""

    def register(function):
        CASES.append((function, server))
        return function

    return register


def exchange(connection, name):
    connection.send(query(name))
    connection.recv(1)


@case("ipv4")
def blocking(connection):
    exchange(connection, "blocking")


@case("ipv4")
def with_timeout(connection):
    connection.settimeout(600)
    exchange(connection, "with_timeout")


@case("ipv4")
def in_pieces(connection):
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for piece in (b"in_", b"pieces", b"\n"):
        os.write(connection.fileno(), piece)
    os.read(connection.fileno(), 1)


@case("ipv4")
def selecting(connection):
    connection.send(query("selecting"))
    select.select([connection], [], [connection])
    connection.recv(1)


@case("ipv4")
def own_epoll(connection):
    connection.send(query("own_epoll"))
    with select.epoll() as epoll:
        epoll.register(connection, select.EPOLLIN)
        epoll.poll()
    connection.recv(1)


@case("bound")
def bound_first(connection):
    exchange(connection, "bound_first")


@case("mapped")
def both_families(connection):
    exchange(connection, "both_families")


@case("ipv6")
def over_ipv6(connection):
    exchange(connection, "over_ipv6")


@case("unix")
def over_unix(connection):
    connection.send(b"over_")
    exchange(connection, "unix")


@case("abstract")
def over_abstract(connection):
    exchange(connection, "over_abstract")


@case("ipv4")
def event_loop(connection):
    connection.send(query("event_loop"))
    with select.epoll() as epoll:
        for each in (connection, IDLE_PIPE):
            epoll.register(each, select.EPOLLIN)
        epoll.poll()
    connection.recv(1)


@case("ipv4")
def polling_two(connection):
    connection.send(query("polling_two"))
    poll = select.poll()
    for each in (connection, IDLE_PIPE):
        poll.register(each, select.POLLIN)
    poll.poll()
    connection.recv(1)


@case("ipv4")
def selecting_two(connection):
    connection.send(query("selecting_two"))
    select.select([IDLE_PIPE, connection], [], [])
    connection.recv(1)


@case("own_tcp")
def accepted(connection):
    exchange(connection, "")


@case("own_without_backlog")
def accepted_without_backlog(connection):
    exchange(connection, "")


@case("own_unix")
def accepted_unix(connection):
    exchange(connection, "")


def open_connection(server):
    if server.startswith("own"):
        return LISTENERS[server].accept()[0]
    if server not in ("bound", "mapped"):
        return connect(server)
    connection = socket.socket(socket.AF_INET if server == "bound" else socket.AF_INET6)
    if server == "bound":
        connection.bind(("127.0.0.1", 0))
    host = "127.0.0.1" if server == "bound" else "::ffff:127.0.0.1"
    connection.connect((host, LISTENERS["ipv4"].getsockname()[1]))
    return connection


def repeat(function, connection):
    for _ in range(QUERIES):
        function(connection)


def rapid(connection):
    for _ in range(500):
        exchange(connection, "rapid")


def exchange_late(connection):
    exchange(connection, "late")


def accepting():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        listener.accept()


def release_once_awaited(holder):
    inode = f":{os.fstat(holder).st_ino} "
    is_awaited = False
    while not is_awaited:
        with open("/proc/locks") as locks:
            is_awaited = any("->" in line and inode in line for line in locks)
        time.sleep(QUERIES * DELAY_S)
    fcntl.flock(holder, fcntl.LOCK_UN)


def open_locked(name):
    """A file that another descriptor has locked."""
    path = os.path.join(DIRECTORY, name)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    holder = os.open(path, os.O_WRONLY | os.O_CREAT)
    fcntl.flock(holder, fcntl.LOCK_EX)
    if not HOLDS:
        start(release_once_awaited, holder)
    return os.open(path, os.O_RDONLY)


def locking_database(descriptor):
    fcntl.flock(descriptor, fcntl.LOCK_EX)


def locking_upload(descriptor):
    fcntl.flock(descriptor, fcntl.LOCK_EX)


def bring_up_loopback():
    set_flags, up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def main():
    bring_up_loopback()
    listen("ipv4", socket.AF_INET, ("127.0.0.1", 0))
    listen("ipv6", socket.AF_INET6, ("::1", 0))
    listen("unix", socket.AF_UNIX, os.path.join(DIRECTORY, "db.sock"))
    listen("abstract", socket.AF_UNIX, f"\0peers-{os.getpid()}")
    listen("own_tcp", socket.AF_INET, ("127.0.0.1", 0))
    listen("own_without_backlog", socket.AF_INET, ("127.0.0.1", 0), backlog=0)
    listen("own_unix", socket.AF_UNIX, os.path.join(DIRECTORY, "own.sock"))
    PEERS["bound"] = PEERS["mapped"] = PEERS["ipv4"]
    control, servers_control = socket.socketpair()
    if not os.fork():
        control.close()
        serve(servers_control)

    truth = {"peers": {function.__name__: PEERS[server] for function, server in CASES}}
    start(accepting)
    threads = [start(repeat, function, open_connection(server)) for function, server in CASES]
    threads.append(start(locking_database, open_locked("shop.sqlite3-wal")))
    threads.append(start(locking_upload, open_locked("uploads/alice/passport.pdf")))
    if HOLDS:
        print(json.dumps(truth), flush=True)
        for _ in sys.stdin:
            start(exchange_late, connect("ipv4"))
        return
    for thread in threads:
        thread.join()
    rapid(connect("ipv4"))
    control.send(b"?")
    print(json.dumps({**truth, "answered": json.loads(control.recv(65536).decode())}))


IDLE_PIPE = os.pipe()[0]
main()
