"""What profiling one busy thread at depth 50 costs, beside the peers and the floor."""

from collections import defaultdict
from collections.abc import Callable
from statistics import median

from harness import Effort, Verdict, at_most, hertz, print_table, print_targets, spread
from profilers import AUSTIN, CPYTHON, FLOOR, OURS, PY_SPY, Profiler
from usage import MIB
from windows import Window, busy_target, measure

RATES_HZ = (100, 1000, 10_000)

BLOCKING = CPYTHON.with_flags("--blocking")

# No version suits every peer: Austin reads up to 3.13, and CPython's sampler only its own.
PEERS = {
    "3.13": (PY_SPY, PY_SPY.with_flags("--nonblocking"), AUSTIN),
    "3.15": (CPYTHON, BLOCKING),
}
LINE_UP = {"3.13": (FLOOR, OURS, *PEERS["3.13"]), "3.15": (OURS, *PEERS["3.15"])}

Results = dict[tuple[str, Profiler], list[Window]]


def measure_rate(rate_hz: int, effort: Effort) -> Results:
    results: Results = defaultdict(list)
    for version, profilers in LINE_UP.items():
        with busy_target(version) as target:
            for _ in range(effort.rounds):
                for profiler in profilers:
                    window = measure(profiler, target, rate_hz, effort.window_s)
                    results[version, profiler].append(window)
    return results


def print_costs(rate_hz: int, results: Results) -> None:
    header = ["profiler", "CPython", "taken from the target, %", "own CPU, %", "both, %"]
    header += ["rate achieved, Hz", "peak MiB"]
    rows = []
    for (version, profiler), windows in results.items():
        row = [profiler.name, version, spread((100 * w.stolen_share for w in windows), 2)]
        if profiler is not FLOOR:
            row += [
                spread((100 * w.cpu_share for w in windows), 2),
                f"{median(100 * w.total_share for w in windows):.2f}",
                f"{median(w.achieved_hz for w in windows):,.0f}",
                f"{peak_mib(windows):.1f}",
            ]
        rows.append(row + [""] * (len(header) - len(row)))
    print_table(f"Cost at {hertz(rate_hz)}", header, rows)
    baseline = spread((100 * w.baseline_share for ws in results.values() for w in ws), 2)
    print(f"\nWith no profiler the target lost {baseline} %, which is taken off above.")


def peak_mib(windows: list[Window]) -> float:
    return max(w.memory.peak_bytes for w in windows) / MIB


def print_startup(results: Results) -> None:
    rows = [
        (
            profiler.name,
            version,
            spread((1000 * w.startup_cpu_s for w in windows), 0),
            f"{median(w.memory.steady_bytes for w in windows) / MIB:.1f}",
        )
        for (version, profiler), windows in results.items()
        if profiler is not FLOOR
    ]
    print_table("Start-up", ("profiler", "CPython", "CPU to start, ms", "MiB once started"), rows)


def ratios(
    ours: list[Window], theirs: list[Window], figure: Callable[[Window], float]
) -> list[float]:
    return [figure(a) / figure(b) for a, b in zip(ours, theirs, strict=True)]


def judge_stolen(
    rate_hz: int, results: Results, version: str, peer: Profiler, limit: float
) -> Verdict:
    claim = f"at {hertz(rate_hz)}, taken from the target over what {peer.name} takes"
    ours, theirs = results[version, OURS], results[version, peer]
    return at_most(claim, ratios(ours, theirs, lambda w: w.stolen_share), limit)


def judge_total(rate_hz: int, results: Results, limit: float) -> Verdict:
    version, peer = min(
        ((version, peer) for version, peers in PEERS.items() for peer in peers),
        key=lambda key: median(w.total_share for w in results[key]),
    )
    claim = f"at {hertz(rate_hz)}, both over those of the cheapest peer, {peer.name}"
    ours, theirs = results[version, OURS], results[version, peer]
    return at_most(claim, ratios(ours, theirs, lambda w: w.total_share), limit)


def judge(by_rate: dict[int, Results]) -> list[Verdict]:
    peak = max(peak_mib(r[version, OURS]) for r in by_rate.values() for version in LINE_UP)
    return [
        judge_stolen(1000, by_rate[1000], "3.13", PY_SPY, 1 / 20),
        judge_stolen(10_000, by_rate[10_000], "3.15", BLOCKING, 1 / 2),
        judge_total(1000, by_rate[1000], 1 / 2),
        judge_total(10_000, by_rate[10_000], 1 / 5),
        ("peak memory with BPF maps: under 15 MiB", f"{peak:.1f} MiB", peak < 15),
    ]


def run(effort: Effort) -> None:
    by_rate = {}
    for rate_hz in RATES_HZ:
        by_rate[rate_hz] = measure_rate(rate_hz, effort)
        print_costs(rate_hz, by_rate[rate_hz])
    print_startup(by_rate[100])
    print_targets("Targets beside the peers", judge(by_rate))
