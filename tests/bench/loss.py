"""What a service loses to a profiler, end to end.

A machine's speed drifts by far more than a profiler costs. So short windows with and without it
come in pairs, in random order, and the intervals come from resampling the pairs. A hypervisor
holds up a window now and then, so a fifth of the pairs is left out at each extreme.

That would also leave out our reader, which works once a second and for both kinds of window. So its
CPU time is taken out of every window, and its share while it is left on is added to those with it.
The p99 without the profiler is of the windows in which the reader did not run.
"""

import random
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from profilers import Profiler
from services import CLIENTS, Service
from switches import Switch, ours

RESAMPLES = 400
OWN_SHARE_S = 2


@dataclass(frozen=True)
class Window:
    seconds: float
    latencies: list[float]
    has_reader_run: bool


Pairs = Sequence[tuple[Window, Window]]  # without the profiler, and with it


@dataclass(frozen=True)
class Estimate:
    """With its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{100 * self.value:.1f} ({100 * self.low:.1f} to {100 * self.high:.1f})"


def throughput_lost(pairs: Pairs, trimmed: float = 0.2) -> float:
    ratios = sorted(off.seconds / on.seconds for off, on in pairs)
    extreme = int(trimmed * len(ratios))
    return 1 - statistics.geometric_mean(ratios[extreme : len(ratios) - extreme])


def p99_added(pairs: Pairs) -> float:
    def p99(windows: Iterable[Window]) -> float:
        latencies = sorted(each for window in windows for each in window.latencies)
        return latencies[int(0.99 * len(latencies))]

    without = [off for off, _ in pairs if not off.has_reader_run] or [off for off, _ in pairs]
    return p99(on for _, on in pairs) / p99(without) - 1


def estimate(statistic: Callable[[Pairs], float], pairs: Pairs) -> Estimate:
    draws = random.Random(0)
    values = sorted(statistic(draws.choices(pairs, k=len(pairs))) for _ in range(RESAMPLES))
    outside = RESAMPLES // 40
    return Estimate(statistic(pairs), values[outside], values[-1 - outside])


def window(service: Service, switch: Switch, is_on: bool, count: int) -> Window:
    own_cpu_s = switch.own_cpu_s or float
    with switch.turned_on() if is_on else nullcontext():
        service.work(CLIENTS // 2)  # takes the cost of the switch itself, and of the rest before it
        own_s, start = own_cpu_s(), time.perf_counter()
        latencies = service.work(count)
        seconds, own_s = time.perf_counter() - start, own_cpu_s() - own_s
        return Window(seconds - own_s, latencies, own_s > 0)


def own_share(service: Service, switch: Switch) -> float:
    """Of a CPU, while it is left on."""
    if not switch.own_cpu_s:
        return 0
    with switch.turned_on():
        service.work_for(1)  # it reads its ring once a second
        own_s, start = switch.own_cpu_s(), time.perf_counter()
        service.work_for(OWN_SHARE_S)
        return (switch.own_cpu_s() - own_s) / (time.perf_counter() - start)


def take_pairs(service: Service, switch: Switch, seconds: float) -> Pairs:
    """Both windows of a pair do the same work."""
    per_s = service.work_for(0.3) / 0.3
    count = CLIENTS * max(2, round(per_s * switch.window_s / CLIENTS))
    order, pairs = random.Random(0), []
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        arms = {on: window(service, switch, on, count) for on in order.sample([False, True], 2)}
        pairs.append((arms[False], arms[True]))
    left = 1 - own_share(service, switch)
    return [(off, replace(on, seconds=on.seconds / left)) for off, on in pairs]


def measure_ours(profiler: Profiler, service: Service, seconds: float) -> Pairs:
    with ours(profiler, service) as (switch, session):
        pairs = take_pairs(service, switch, seconds)
        session.stop()
        session.samples_in(service.busy_function)
    return pairs
