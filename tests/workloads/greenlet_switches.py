"""Switches between greenlets in every way, for tests/tools/step_walker.c."""

import os
import signal

from greenlet import getcurrent, greenlet


def toggle_stepping():
    os.kill(os.getpid(), signal.SIGUSR1)


def ping_inner():
    home.switch()


def ping():
    while True:
        ping_inner()


def pong_generator():
    while True:
        yield home.switch()


def pong():
    for _ in pong_generator():
        pass


def brief():
    return 1


def home_inner():
    pinger.switch()
    ponger.switch()
    greenlet(brief).switch()


def one_round():
    toggle_stepping()
    home_inner()
    toggle_stepping()


home, pinger, ponger = getcurrent(), greenlet(ping), greenlet(pong)
home_inner()
one_round()
os._exit(0)
