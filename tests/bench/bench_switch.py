"""What wall mode costs two threads that do little but wake each other, by the method of loss.py."""

import json
from dataclasses import dataclass, replace
from statistics import median

from harness import WORKLOADS, Effort, print_table, print_targets, python, running
from loss import estimate, measure_ours, take_pairs, throughput_lost
from profilers import OURS, PY_SPY
from services import Service
from switches import NONE, SCHEDULER, Floor, bare_walks, peer

DEPTH = 50
SWITCHES_PER_S = 50_000
ROUNDS_PER_STEP = 25
LIMIT = 0.03

EMPTY = Floor("empty BPF programs on the timers, switches and wake-ups", SCHEDULER)
BARE = "floor: a bare record of each switch, with the top frame"
WALL = OURS.with_flags("--idle")
PEER = PY_SPY.with_flags("--idle")


@dataclass(frozen=True)
class Game(Service):
    counts_to: int = 0  # in each round

    def play(self, rounds: int) -> dict[str, float]:
        self.server.send(f"0 0 {self.counts_to} {rounds}")
        score: dict[str, float] = json.loads(self.server.receive())
        return score

    def work(self, count: int) -> list[float]:
        return [self.play(count * ROUNDS_PER_STEP)["played_ns"] / 1e9 / count] * count

    def switch_s(self) -> float:
        return median(1 / self.play(2000)["switches_per_s"] for _ in range(5))


def paced(game: Game) -> Game:
    """With the work in each round that slows it to SWITCHES_PER_S."""
    bare_s = game.switch_s()
    if bare_s >= 1 / SWITCHES_PER_S:
        return game
    # Counting to 256 allocates nothing, so the time is not proportional to the work.
    game = replace(game, counts_to=1500)
    for _ in range(3):
        factor = (1 / SWITCHES_PER_S - bare_s) / abs(game.switch_s() - bare_s)
        game = replace(game, counts_to=max(1, round(game.counts_to * factor)))
    return game


def run(effort: Effort) -> None:
    seconds = 1.5 * effort.rounds
    with running([python("3.13"), WORKLOADS / "ping_pong.py", DEPTH]) as target:
        game = paced(Game(target, "rally"))
        pairs = {"none, as a control": take_pairs(game, NONE, seconds / 2)}
        with EMPTY.switch(game) as switch:
            pairs[EMPTY.name] = take_pairs(game, switch, seconds)
        for profiler in (bare_walks(BARE, "top", game), WALL):
            pairs[profiler.name] = measure_ours(profiler, game, seconds)
        pairs[PEER.name] = take_pairs(game, peer(PEER, game), seconds)
        title = f"Ping-pong, at {1 / game.switch_s():,.0f} switches a second"
    losses = {name: estimate(throughput_lost, each) for name, each in pairs.items()}
    rows = [(name, str(loss), str(len(pairs[name]))) for name, loss in losses.items()]
    print_table(title, ("profiler", "throughput lost, %", "pairs"), rows)
    claim = f"{SWITCHES_PER_S:,} switches a second: under {LIMIT:.0%} lost"
    measured = f"{losses[WALL.name]}; its floor is {losses[BARE]}"
    print_targets("Target for switches", [(claim, measured, losses[WALL.name].high < LIMIT)])
