"""A threaded HTTP service on loopback, `healthy` or `faulty`. Prints its port, serves until killed.

Each fault's line is marked with a comment, which the tests look for.
"""

import gc
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

FAULTY = sys.argv[1] == "faulty"
WORDS = re.compile(r"(\w+\s?)+$" if FAULTY else r"[\w\s]+$")
SPARE_THREADS = 12


def fetch_price():
    if FAULTY:
        time.sleep(0.1)  # fault: blocking call
    return "42"


def validate():
    return str(WORDS.match("a" * 21 + "!"))  # fault: regex


def load_rows():
    rows = [[number] for number in range(200)]
    if FAULTY:
        gc.collect()  # fault: large heap
    return str(len(rows))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = {"/price": fetch_price, "/validate": validate, "/rows": load_rows}[self.path]()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class Server(HTTPServer):
    pool = ThreadPoolExecutor(4, "worker")

    def process_request(self, request, address):
        self.pool.submit(self.answer, request, address)

    def answer(self, request, address):
        self.finish_request(request, address)
        self.shutdown_request(request)


def housekeeping():
    while True:
        time.sleep(0.25)


def start_spare_pool():
    pool = ThreadPoolExecutor(SPARE_THREADS, "spare")
    barrier = threading.Barrier(SPARE_THREADS)
    list(pool.map(lambda _: barrier.wait(), range(SPARE_THREADS)))
    return pool


gc.disable()
catalogue = [[number] for number in range(2_000_000 if FAULTY else 1000)]
gc.enable()
spare_pool = start_spare_pool()
threading.Thread(target=housekeeping, name="housekeeping", daemon=True).start()
server = Server(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
