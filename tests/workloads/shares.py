"""Three functions take turns in a cycle that is locked to the clock. Reports the CPU time of each.

Usage: shares.py CPU_SECONDS PERIOD_NS
"""

import sys

from measure import now_ns, report, thread_cpu_ns


def spin_until(deadline_ns):
    while now_ns() < deadline_ns:
        pass


def large(deadline_ns):
    spin_until(deadline_ns)


def medium(deadline_ns):
    spin_until(deadline_ns)


def small(deadline_ns):
    spin_until(deadline_ns)


# Each function, and how far into the cycle its turn ends.
TURNS = ((large, 0.6), (medium, 0.9), (small, 1.0))


def main(seconds, period_ns):
    cpu_ns = {function.__name__: 0 for function, _ in TURNS}
    while sum(cpu_ns.values()) < seconds * 1e9:
        cycle_ns = now_ns() // period_ns * period_ns
        for function, end in TURNS:
            before = thread_cpu_ns()
            function(cycle_ns + int(end * period_ns))
            cpu_ns[function.__name__] += thread_cpu_ns() - before
    report(cpu_ns=cpu_ns)


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))
