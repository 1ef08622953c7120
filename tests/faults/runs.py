"""One seeded fault run: a small network of random shape and settings, a spell of faults, and then calm.

The seed fixes everything, so `run(seed)` replays a failure exactly.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from unittest.mock import patch

import numpy as np

from peerd import limits
from peerd.core import inputs
from peerd.core.drift.baseline import Baseline
from peerd.core.drift.questions import OrderQuestion
from peerd.core.local import PAUSE_GAPS
from peerd.core.models.questions import REBUILDS
from peerd.core.questions.question import Question
from peerd.core.questions.roster import TreeQuestion
from peerd.core.settings import Settings
from peerd.model import Parameters
from peerd.sim.network import End, Host
from tests.core.drift.support import baseline_of
from tests.core.harness import Checkpoint
from tests.faults.checks import CheckedNetwork, Violation

T = TypeVar("T")

HEARTBEAT = 2.0
TAU = 1.0
FAULT_SECONDS = 12.0
BACK_OFF_SECONDS = 2000.0  # By then an automatic heartbeat is at its longest.
# From the end of the last fault to one tree: with a fixed heartbeat; with `auto` and a shift; with `auto` and no news.
JOIN_SECONDS = {"fixed": 20.0, "shift": 30.0, "quiet": 1000.0}
SETTLE_SECONDS = 60.0  # From one tree to one model that fits, in silence.
WINDOW = 400  # In fewer points, chance alone moves the best cost by a tenth.
SAMPLED_WINDOW = 100  # With `refine = 0` all points travel, over links as slow as 20 kbit/s.
FAULTS = "crash", "crash", "power cut", "freeze", "stall", "reset", "one-way", "partition", "slow", "narrow", "race"


@dataclass(frozen=True, slots=True)
class Outcome:
    steps: int
    faults: Counter[str]
    ending: str  # A key of JOIN_SECONDS.
    joined_after: float  # Virtual seconds from the end of the last fault.
    settled_after: float


def run(seed: int, log: Callable[[str], None] = lambda line: None) -> Outcome:
    """Raises Violation, or whatever a node raised. `log` is told of each fault."""
    # Windows this small never need a job, so one run in three makes a job of everything.
    with patch.object(limits, "INLINE_WORK", limits.INLINE_WORK if seed % 3 else 0):
        return FaultRun(seed, log).play()


class FaultRun:
    def __init__(self, seed: int, log: Callable[[str], None]) -> None:
        self._rng = rng = np.random.default_rng([seed, 1])
        self._log = log
        delay, jitter = self._pick([0.001, 0.02, 0.25]), self._pick([0.0, 0.9])
        self.network = CheckedNetwork(seed, lambda: delay * (1 + jitter * (2 * rng.random() - 1)), 0.05)
        self.network.bandwidth = self._pick([math.inf, math.inf, 64_000, 20_000])
        self._heartbeat = self._pick([None, None, None, HEARTBEAT])
        self._faults: Counter[str] = Counter()
        self._calm_at = 0.0
        self._dim = self._pick([1, 2, 3])
        self._centers = rng.normal(0, 10, (3, self._dim))
        self._checkpoints: dict[str, Checkpoint] = {}
        self._needed: set[str | None] = set()  # Addresses named in settings. Their peers always come back there.
        self._watches_drift = seed % 2 == 1
        self._machines = self._plan()
        if self._watches_drift:
            first = self._baseline()
            self._machines = [replace(each, baseline=first if rng.random() < 0.5 else None) for each in self._machines]

    def play(self) -> Outcome:
        network = self.network
        for settings in self._machines:
            network.at(self._pick([0, self._rng.uniform(0, 2)]), self._start, settings, None)
        network.run(self._pick([2.0, 5.0]))
        if self._heartbeat is None and self._rng.random() < 0.7:
            network.run(BACK_OFF_SECONDS + self._rng.uniform(0, 1000))
            self._faults["after links had backed off"] += 1
        for time in self._rng.uniform(0, FAULT_SECONDS, self._rng.integers(2, 9)).tolist():
            network.at(network.now + time, self._strike)
        for time in self._rng.uniform(0, FAULT_SECONDS, 4).tolist():
            network.at(network.now + time, self._pick([self._shift, self._shift, self._ask, self._save]))
        for time in self._rng.uniform(0, FAULT_SECONDS, 2 * self._watches_drift).tolist():
            network.at(network.now + time, self._order)
        network.run(FAULT_SECONDS + 1)
        network.on_wave = None
        network.run_to(max(network.now, network.last_strike))
        while network.now < self._calm_at:
            network.run_to(self._calm_at)
        calm = network.now

        ending = "fixed" if self._heartbeat else self._pick(["shift", "quiet"])
        if ending == "shift":
            self._centers += 100
            self._shift()
        joined = self._await(network.unjoined, calm + JOIN_SECONDS[ending])
        if self._rng.random() < 0.5:
            self._shift()  # A ledger that the faults left wrong would now hide a drift.
        self._await(self._restless, joined + SETTLE_SECONDS)
        # The paper's rebuild, from one sample and the old centroids, promises no more than a fit.
        if self._machines[0].refine and (reason := network.poor()):
            raise Violation(reason)
        outcome = Outcome(network.steps, self._faults, ending, joined - calm, max(network.last_talk - calm, 0))
        if network.misjudged():
            # A slight drift waits for its stream to pause, which takes three of the gaps between its batches.
            network.run(PAUSE_GAPS * network.now)
        if reason := network.misjudged():
            raise Violation(reason)
        return outcome

    def _await(self, obstacle: Callable[[], str | None], deadline: float) -> float:
        began = self.network.now
        while reason := obstacle():
            if self.network.now >= deadline:
                raise Violation(f"at {self.network.now:.1f} s, {reason}")
            self.network.run(max((self.network.now - began) / 50, 0.25))
        return self.network.now

    def _restless(self) -> str | None:
        network = self.network
        return "the peers still talk" if network.now < network.last_talk + 2 * TAU else network.unsettled()

    def _pick(self, choices: Sequence[T]) -> T:
        return choices[int(self._rng.integers(len(choices)))]

    def _plan(self) -> list[Settings]:
        pick, count = self._pick, int(self._rng.integers(3, 9))
        seeds = tuple(f"m{index}:1" for index in range(pick([1, 1, 2, 3])))
        refine = pick([2, 2, 2, 0])
        shared = Settings(
            fields=tuple("xyz"[: self._dim]),
            parameters=self._parameters(),
            window=WINDOW if refine else SAMPLED_WINDOW,
            tau=TAU,
            bucket=0.25,
            sample=None if refine else 1024,  # Without sums waves, only a sample of every point is sure to fit.
            refine=refine,
            refresh=0,
            threshold=pick([None, float(self._rng.uniform(1, 12))]),
            join=seeds,
            fanout=pick([1, 2, 2, 3]),
            heartbeat=self._heartbeat,
        )
        self._needed.update(seeds)
        machines: list[Settings] = []
        for index in range(count):
            settings = replace(shared, name=f"m{index}", address=f"m{index}:1")
            kind = pick(["plain"] * 6 + ["hidden", "pinned", "tier", "odd"])
            if index == 0 and len(seeds) == 1 and pick([True, False]):
                settings = replace(settings, join=())
            elif kind == "hidden" and index >= len(seeds):
                settings = replace(settings, address=None)
            elif kind == "pinned" and index >= len(seeds):
                settings = replace(settings, join=(), parent=pick([each.address for each in machines if each.address]))
                self._needed.add(settings.parent)
            elif kind == "tier":
                settings = replace(settings, tier=pick([1, 200]))
            elif kind == "odd":
                settings = replace(settings, parameters=self._parameters(), threshold=pick([None, 5.0]))
                settings = replace(settings, heartbeat=pick([self._heartbeat, HEARTBEAT]))
            machines.append(settings)
        return machines

    def _parameters(self) -> Parameters:
        pick = self._pick
        return Parameters(
            k=pick([2, 3]),
            rule=pick(("rootward", "rootward", "symmetric")),
            fit=pick(("overall", "overall", "each")),
            outliers=pick([0.01, 0.01, 0.0]),
            standardize=pick([False, False, True]),
        )

    # The data and the operator

    def _start(self, settings: Settings, saved: Checkpoint | None) -> None:
        self.network.silent.discard(settings.address or "")
        host = self.network.add(settings)
        if saved:
            saved.restore(self.network, host)
        elif self._rng.random() < 0.85:
            self._feed(host)

    def _feed(self, host: Host) -> None:
        rows = self._centers[self._rng.integers(3, size=WINDOW)] + self._rng.normal(size=(WINDOW, self._dim))
        self.network.feed(host, rows)

    def _shift(self) -> None:
        self._centers += self._rng.normal(0, self._pick([0.4, 4.0]), self._centers.shape)
        for host in list(self.network.hosts):
            self._feed(host)

    def _ask(self) -> None:
        if self.network.hosts:
            self._put(self._pick(self.network.hosts), self._pick([REBUILDS, (TreeQuestion(),)]))

    def _baseline(self) -> Baseline:
        rng = self._rng
        rows = self._centers[rng.integers(3, size=3 * WINDOW)] + rng.normal(size=(3 * WINDOW, self._dim))
        return baseline_of([rows], "xyz"[: self._dim], k=3)

    def _order(self) -> None:
        if self.network.hosts:
            self._put(self._pick(self.network.hosts), [OrderQuestion(self._pick([None, *[self._baseline()] * 3]))])
            self._faults["a baseline set or removed"] += 1

    def _put(self, host: Host, questions: Sequence[Question[Any]]) -> None:
        for question in questions:
            self.network.tell(host, inputs.Ask(self.network.steps, question))

    def _save(self) -> None:
        for host in self.network.hosts:
            self._checkpoints[host.name] = Checkpoint(host.node, self.network.now)

    # The faults

    def _strike(self) -> None:
        if self._rng.random() < 0.4:
            self.network.on_wave = lambda _: self._fault("in mid-wave")
            self._ask()
        else:
            self._fault("")

    def _fault(self, when: str) -> None:
        network, pick = self.network, self._pick
        if not network.hosts:
            return
        host = pick(network.hosts)
        host = pick([host, host, network.ancestors(host)[-1]])
        # From too short to notice, to long enough for every link to time out.
        seconds = pick([0.05, 1.0, 3 * HEARTBEAT, 10.0]) * self._rng.uniform(0.5, 1.2)
        self._calm_at = max(self._calm_at, network.now + seconds)
        names = [each.name for each in self._machines]
        side = [name for name in names if name == host.name or self._rng.random() < 0.3]
        rest = [name for name in names if name not in side]
        end: End | None = pick(list(host.ends.values())) if host.ends else None

        kind = pick(FAULTS)
        match kind:
            case "crash" | "power cut":
                kind += ", " + self._crash(host, seconds, silently=kind == "power cut")
            case "freeze":
                network.freeze(host, seconds)
            case "stall" if end:
                network.stall(end, seconds)
            case "reset" if end:
                network.reset(end)
                network.at(network.now + seconds, network.reset, end.other)
            case "one-way":
                network.cut(*pick([(side, rest), (rest, side)]), seconds)
            case "partition":
                network.partition(side, rest, seconds)
            case "slow":
                network.lag[host.name] = lag = self._rng.uniform(0.2, 2.0)
                network.at(network.now + seconds, network.lag.pop, host.name, None)
                self._calm_at = max(self._calm_at, network.now + seconds + 2 * lag)
            case "narrow":
                network.throttle[host.name] = self._rng.uniform(2000, 20_000)
                network.at(network.now + seconds, network.throttle.pop, host.name, None)
            case "race" if (uplink := host.node.tree.position.parent) and uplink.id in host.ends:
                self._race(host, host.ends[uplink.id])
            case _:
                return
        self._faults.update(filter(None, [kind, when]))
        self._log(f"{network.now:7.3f} s  {host.name}: {kind} for {seconds:.2f} s {when} {side}")

    def _race(self, host: Host, uplink: End) -> None:
        """Hold a wave up on its way to `host`, while a peer that has answered it restarts and joins below `host`."""
        network = self.network

        def restart() -> None:
            address = host.node.settings.address
            free = [each for each in network.hosts if each.node.settings.address not in {address, *self._needed}]
            if free and address and host.alive:
                self._needed.add(address)
                self._save()
                network.kill(runner := self._pick(free))
                self._start(replace(runner.node.settings, join=(), parent=address), self._checkpoints[runner.name])

        network.stall(uplink, 2 * HEARTBEAT)
        self._put(uplink.other.host, REBUILDS)
        network.at(network.now + 1, restart)
        self._calm_at = max(self._calm_at, network.now + 2 * HEARTBEAT)

    def _crash(self, host: Host, seconds: float, silently: bool) -> str:
        """Returns the peer's fate, for the log."""
        settings = host.node.settings
        if self._rng.random() < 0.5:
            self._save()
        if host.node.tree.position.parent is None:
            self._faults["root lost"] += 1
        (self.network.cut_power if silently else self.network.kill)(host)
        fate = self._pick(
            ["restored", "restored", "empty"] + ["moved", "gone"] * (settings.address not in self._needed)
        )
        if fate == "moved" and settings.address:
            settings = replace(settings, address=f"{settings.name}:{self.network.steps % 60000 + 2}")
        if fate != "gone":
            saved = None if fate == "empty" else self._checkpoints.get(settings.name)
            self.network.at(self.network.now + seconds, self._start, settings, saved)
        return fate
