"""A host in a fleet: a service with deep and varied stacks, and processes that come and go.

Usage: fleet_host.py serve SHARE_OF_A_CPU | burn CPU_SECONDS | churn FORKS_A_SECOND
Prints "ready". For each ten forks, churn also runs a new interpreter as a service of its own.
"""

import argparse
import ast
import difflib
import inspect
import itertools
import os
import pprint
import subprocess
import sys
import textwrap
import time


def handle(source):
    tree = ast.parse(source)
    text = ast.unparse(tree)
    difflib.SequenceMatcher(None, source[:400], text[:400]).ratio()
    return pprint.pformat(textwrap.wrap(ast.dump(tree)[:2000]))


def serve(share, cpu_seconds=float("inf")):
    classes = [value for value in vars(argparse).values() if inspect.isclass(value)]
    sources = [inspect.getsource(each) for each in classes if each.__module__ == "argparse"]
    for source in itertools.cycle(sources):
        start = time.process_time()
        if start > cpu_seconds:
            return
        handle(source)
        time.sleep((time.process_time() - start) * (1 / share - 1))


def churn(forks_a_second):
    for number in itertools.count():
        job = f"def job_{number}(): sum(i * i for i in range(60000))\njob_{number}()"
        if number % 10 == 0:
            name = {"OTEL_SERVICE_NAME": f"job-{number}"}
            subprocess.run([sys.executable, "-S", "-c", job], env=name, check=True)
        if not os.fork():
            exec(job)
            os._exit(0)
        os.wait()
        time.sleep(1 / forks_a_second)


if __name__ == "__main__":
    print("ready", flush=True)
    scenes = {"serve": serve, "burn": lambda seconds: serve(1, seconds), "churn": churn}
    scenes[sys.argv[1]](float(sys.argv[2]))
