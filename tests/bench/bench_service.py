"""The throughput and the p99 that real services lose to pybpfprof and to its peers."""

from dataclasses import dataclass, field

from harness import Effort, Verdict, print_table, print_targets
from loss import Estimate, Pairs, estimate, measure_ours, p99_added, take_pairs, throughput_lost
from profilers import AUSTIN, CPYTHON, OURS, PY_SPY
from services import SERVICES
from switches import NONE, SCHEDULER, Floor, Pyroscope, bare_walks, peer

CPU_MODE = OURS.with_flags("-s", "--mode", "cpu")
EVERYTHING = OURS.with_flags("-s", "--idle", "--requests", "--native").with_recording()
LIMITS = {CPU_MODE: 0.005, EVERYTHING: 0.02}
EXACT_PAUSES = CPU_MODE.with_recording()
LIKE_PY_SPY = OURS.with_flags("-s", "--idle", "--native")
HOOKS = *SCHEDULER, "sock_send_length", "sock_recv_length"
# Each with its floor, and its weight in the time that is shared out.
OUR_ROWS = [
    (CPU_MODE, Floor("floor: an empty program on the timers"), 1),
    (EXACT_PAUSES, Floor("floor of exact pauses: a breakpoint too", has_breakpoint=True), 0.3),
    (LIKE_PY_SPY, Floor("floor: the timers, switches and wake-ups", SCHEDULER), 0.5),
    (EVERYTHING, Floor("floor: those, a breakpoint, sends and receives", HOOKS, True), 0.5),
]
# Each with as much of EVERYTHING as it can give. No CPython suits them all.
PEERS = {
    "3.13": [PY_SPY, PY_SPY.with_flags("--idle", "--native"), AUSTIN],
    "3.15": [CPYTHON.with_flags("--all-threads", "--native")],
}
BARE_WALKS = "floor: a bare Python walk at each tick, wait and query"
PYROSCOPE = "Pyroscope, in the process"
SECONDS_PER_ROUND = 3


@dataclass
class Results:
    losses: dict[str, Estimate] = field(default_factory=dict)
    rows: list[tuple[str, ...]] = field(default_factory=list)

    def add(self, name: str, pairs: Pairs) -> None:
        self.losses[name] = loss = estimate(throughput_lost, pairs)
        per_s = sum(len(off.latencies) for off, _ in pairs) / sum(off.seconds for off, _ in pairs)
        untrimmed = f"{100 * throughput_lost(pairs, trimmed=0):.1f}"
        figures = str(loss), untrimmed, str(estimate(p99_added, pairs))
        self.rows.append((name, *figures, str(len(pairs)), f"{per_s:,.0f}"))


def measure(name: str, effort: Effort) -> Results:
    results, seconds = Results(), SECONDS_PER_ROUND * effort.rounds
    peer_s = 0.43 * seconds
    with Pyroscope() as pyroscope, SERVICES[name]("3.13", pyroscope.variables) as service:
        results.add("none, as a control", take_pairs(service, NONE, seconds / 5))
        for profiler, floor, weight in OUR_ROWS:
            with floor.switch(service) as switch:
                results.add(floor.name, take_pairs(service, switch, weight * seconds / 2))
            results.add(profiler.name, measure_ours(profiler, service, weight * seconds))
        bare = bare_walks(BARE_WALKS, "whole", service)
        results.add(BARE_WALKS, measure_ours(bare, service, seconds / 2))
        for profiler in PEERS["3.13"]:
            results.add(profiler.name, take_pairs(service, peer(profiler, service), peer_s))
        results.add(PYROSCOPE, take_pairs(service, pyroscope.switch(service), peer_s))
        pyroscope.shutdown()
    with SERVICES[name]("3.15", {}) as service:
        for profiler in PEERS["3.15"]:
            results.add(profiler.name, take_pairs(service, peer(profiler, service), peer_s))
    return results


def verdicts(name: str, losses: dict[str, Estimate]) -> list[Verdict]:
    """A target is met only if the whole interval meets it."""
    floors = {profiler: losses[floor.name] for profiler, floor, _ in OUR_ROWS}
    floors[EVERYTHING] = losses[BARE_WALKS]
    found = [
        (
            f"{name}, {each.name}: under {limit:.1%}",
            f"{losses[each.name]}; its floor is {floors[each]}",
            losses[each.name].high < limit,
        )
        for each, limit in LIMITS.items()
    ]
    widest = [
        PYROSCOPE,
        *(each.name for group in PEERS.values() for each in group if each != PY_SPY),
    ]
    best = min(widest, key=lambda each: losses[each].value)
    everything, least = losses[EVERYTHING.name].value, losses[best].value
    claim = f"{name}: with everything on, under a fifth of the cheapest peer ({best})"
    return [
        *found,
        (
            claim,
            f"{everything:.1%} against {least:.1%}",
            losses[EVERYTHING.name].high < losses[best].low / 5,
        ),
    ]


def run(effort: Effort) -> None:
    targets = []
    for name in SERVICES:
        results = measure(name, effort)
        header = "profiler", "throughput lost, %", "untrimmed", "p99 added, %", "pairs"
        print_table(f"End to end: {name}", (*header, "a second without it"), results.rows)
        targets += verdicts(name, results.losses)
    print_targets("Targets for a service", targets)
