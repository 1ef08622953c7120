"""Plays a scenario through real nodes and the real codec.

The windows are filled at once. Counting starts when every peer holds a model of them and the network is quiet. From
then on each peer reads one row a tick, at its own moment in the tick.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from peerd import limits
from peerd.core import effects
from peerd.core.inputs import Points
from peerd.core.tree.heartbeats import steady_pace
from peerd.errors import PeerdError
from peerd.numerics.assign import Centroids
from peerd.numerics.scales import divisors_of
from peerd.sim import trees
from peerd.sim.figures import HEARTBEATS, Run, ThresholdFigures, Traffic, steady_ticks
from peerd.sim.meter import Meter, Silences, Speaker, speakers
from peerd.sim.network import Host
from peerd.sim.recorder import Recorder
from peerd.sim.scenario import Scenario, changed
from peerd.wire.messages import Heartbeat, Pace, Probe
from peerd.wire.overhead import MONTH

ROWS_BETWEEN_LOOKS = 2000
SETTLING_ROUNDS = 20  # A rebuild from a small sample may never fit, so quiet is not awaited for ever.

# Called now and then with the share of the run that is done. It may raise, to end the run.
Watcher = Callable[[float, Meter], None]


def replay(
    scenario: Scenario,
    *,
    watch: Watcher | None = None,
    free: Collection[str] = (),
    send_heartbeats: bool = False,
    **changes: Any,
) -> Run:
    """`changes` are to the scenario's settings, other than the window's. Kinds of message in `free` are not charged.

    Fixed heartbeats are counted from the silences on each link, unless `send_heartbeats`, which is slower and counts
    as many. Automatic ones are sent, unless they would outnumber the rows.

    >>> from peerd.sim.workloads import generate
    >>> run = replay(Scenario.of(generate("sites", peers=3, rows=100), k=0, heartbeat=2))
    >>> run.points, run.models["mean"].traffic.messages, run.heartbeats
    (300, 0, 200)
    """
    return _Replay(scenario, changes, free, send_heartbeats).run(watch)


class _Replay:
    def __init__(
        self, scenario: Scenario, changes: dict[str, Any], free: Collection[str], send_heartbeats: bool
    ) -> None:
        self._scenario, self._truth = scenario, scenario.truth
        self._settings = settings = changed(scenario.settings, **changes)
        auto = settings.heartbeat is None
        self._send_heartbeats = send_heartbeats or (auto and scenario.rate * limits.LONGEST_HEARTBEAT > 1)
        muted = not (auto or send_heartbeats)
        self._network = trees.connect(scenario, changed(settings, heartbeat=trees.NEVER) if muted else settings)
        self._network.on_send = self._sent
        self._hosts = self._network.hosts
        self._depth = max(host.node.tree.position.depth for host in self._hosts)
        self._ticks = self._truth.counted_ticks
        self._meter = Meter(self._ticks, free)
        self._upkeep = 0  # Heartbeats, probes and messages of searches that were sent.
        self._zero = 0.0  # When tick 0 began.
        self._readers = sorted(
            zip(scenario.phases.tolist(), self._hosts, scenario.workload.streams, strict=True), key=lambda each: each[0]
        )
        self._recorder = Recorder(scenario, settings)

    def run(self, watch: Watcher | None) -> Run:
        network, meter, start = self._network, self._meter, self._truth.start
        self._fill()
        self._take_events()
        self._recorder.start_counting()
        self._upkeep = 0
        meter.restart(dict(self._speakers()), network.now)
        stride = max(ROWS_BETWEEN_LOOKS // len(self._hosts), 1)
        for tick in range(self._ticks):
            meter.tick = tick
            self._read(start + tick)
            if (tick + 1) % stride == 0 or tick + 1 == self._ticks:
                self._take_events()
                if watch:
                    watch((tick + 1) / self._ticks, meter)
        return self._result()

    def _fill(self) -> None:
        network, settings, scenario, start = self._network, self._settings, self._scenario, self._truth.start
        if settings.max_age is not None:
            # The windows fill row by row, since rows that came at once would all pass `max_age` at once.
            self._age_links()
            self._zero = math.ceil(network.now)
            for tick in range(start):
                self._read(tick)
            return
        for _, host, stream in self._readers:
            network.feed(host, stream[:start])
        pause = 2 * (self._depth + 1) * scenario.delay + settings.bucket + settings.patience
        while any(len(host.node.models) < len(self._recorder.monitors) for host in self._hosts):
            if network.now > MONTH:
                raise PeerdError("the first models did not reach every peer in a month of virtual time")
            network.run(pause)
        for _ in range(SETTLING_ROUNDS):
            before = self._meter.messages
            network.run(pause + (settings.tau if settings.threshold or settings.baseline else 0))
            if self._meter.messages == before:
                break
        self._age_links()
        network.run_to(math.ceil(network.now))
        self._zero = network.now - start / scenario.rate

    def _age_links(self) -> None:
        """A month's figure should not be that of a link's first minutes, so links start at their steady pace."""
        if self._settings.heartbeat is None:
            steady = steady_pace(self._settings.window, self._scenario.rate)
            trees.set_pace(self._network, steady if self._send_heartbeats else Pace(trees.NEVER, trees.NEVER))

    def _speakers(self) -> Iterator[tuple[int, Speaker]]:
        downwards, upwards = speakers(self._settings, self._scenario.rate)
        for host in self._hosts:
            position = host.node.tree.position
            for link in position.neighbours:
                assert link.heartbeat
                yield link.id, (upwards if link is position.parent else downwards)._replace(spoke=link.heartbeat.spoke)

    def _read(self, tick: int) -> None:
        run_to, tell, zero, rate = self._network.run_to, self._network.tell, self._zero, self._scenario.rate
        for phase, host, stream in self._readers:
            if tick < len(stream):
                run_to(zero + (tick + phase) / rate)
                tell(host, Points(stream[tick : tick + 1]))
        run_to(zero + (tick + 1) / rate)

    def _sent(self, host: Host, send: effects.Send, size: int) -> None:
        now = self._network.now
        if (end := host.ends.get(send.link)) and end.other.host is host:
            return  # A root that dials its own `join` address uses no link.
        if send.upkeep:
            self._upkeep += 1
            self._meter.silences.spoke(send.link, now)
            self._meter.packets.count(send.link, send.message, size, now, _upkeep_kind(host, send, now))
        else:
            self._meter.count(send.link, send.message, size, now)

    def _take_events(self) -> None:
        for peer, host in enumerate(self._hosts):
            for time, event in host.events:
                tick = math.ceil((time - self._zero) * self._scenario.rate) - 1  # The first to end at or after it.
                self._recorder.note(peer, tick, event)
            host.events.clear()

    def _result(self) -> Run:
        scenario, now = self._scenario, self._network.now
        traffic = {name: Traffic.of(account, now) for name, account in self._meter.accounts.items()}
        unsent = Silences({}, now) if self._send_heartbeats else self._meter.silences
        wire = self._meter.packets.bytes + Counter({HEARTBEATS: unsent.wire_bytes(now)})
        return Run(
            peers=scenario.peers,
            points=self._truth.counted_points,
            seconds=scenario.seconds,
            depth=self._depth,
            heartbeats=self._upkeep + unsent.heartbeats(now),
            month=_monthly(scenario, wire),
            tree=traffic["tree"],
            models={name: self._recorder.model(name, traffic[name]) for name in self._recorder.monitors},
            threshold=self._threshold(traffic["threshold"]),
            drift=self._recorder.drift(traffic["drift"]) if self._settings.baseline else None,
            traffic={name: each for name, each in traffic.items() if name != "tree"},
        )

    def _threshold(self, traffic: Traffic) -> ThresholdFigures | None:
        scenario, settings, truth = self._scenario, self._settings, self._truth
        if settings.threshold is None:
            return None
        scale = self._hosts[0].node.scale.present  # It does not change under a threshold.
        reference = Centroids(
            np.array([settings.reference or (0.0,) * settings.dim]) / divisors_of(scale, settings.dim)
        )
        distance = np.concatenate([off for off, _ in truth.steps(reference, scale, truth.start, truth.ticks)])
        # Where the data does not say when its epochs begin, each true crossing begins one.
        crossings = (np.flatnonzero(np.diff(distance > settings.threshold)) + 1).tolist()
        changes = [row - truth.start for row in scenario.workload.changes] or crossings
        return ThresholdFigures(
            traffic,
            settings.threshold,
            distance,
            flagging=self._recorder.flagging(),
            steady=steady_ticks(changes, self._ticks),
            buckets_per_tick=scenario.peers / scenario.rate / settings.bucket,
        )


def _upkeep_kind(host: Host, send: effects.Send, now: float) -> str | None:
    link = host.node.tree.links.open.get(send.link)
    match send.message:
        case Probe():
            return None
        case Heartbeat() if link and link.heartbeat and link.heartbeat.heard == now:
            return "answers to probes"
        case Heartbeat() | Pace():
            return HEARTBEATS
        case _:
            return "tree search"


def _monthly(scenario: Scenario, wire: Counter[str]) -> dict[str, float]:
    """A peer whose stream has ended sends only heartbeats, so the rest is spread over the time that streams ran."""
    live = scenario.truth.counted_points / scenario.peers / scenario.rate
    link_months = max(scenario.peers - 1, 1) / MONTH
    rates = {kind: size / (scenario.seconds if kind == HEARTBEATS else live) for kind, size in wire.most_common()}
    return {kind: rate / link_months for kind, rate in rates.items()}
