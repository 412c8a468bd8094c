"""A WSGI application with two handlers. Each answers with the pid of its worker."""

import os
import time


def work():
    end = time.process_time() + 0.01
    while time.process_time() < end:
        sum(range(1000))


def search():
    work()


def checkout():
    work()


def application(environ, start_response):
    {"/search": search, "/checkout": checkout}[environ["PATH_INFO"]]()
    start_response("200 OK", [])
    return [str(os.getpid()).encode()]
