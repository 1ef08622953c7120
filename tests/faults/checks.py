"""What must hold at every step of a fault run, and what must hold once the faults have stopped.

The truth comes from the windows and from the frames that were delivered, never from what a node says of itself.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from peerd.core import effects, inputs
from peerd.core.events import Refused
from peerd.core.gauge import LEAST_SHARE
from peerd.core.settings import Settings
from peerd.core.surveys import MicroclusterSource
from peerd.model import Model
from peerd.numerics import Floats
from peerd.sim.network import Host
from peerd.wire.messages import Question, RebuildQuestion, Reply, Request, Roster, Sample, Sums
from tests.faults.network import FaultyNetwork

ROUNDING = 1.001  # The symmetric rule's reports are rounded to a ten-thousandth of ε.


class Violation(Exception):
    """The protocol broke a promise."""


class CheckedNetwork(FaultyNetwork):
    """Raises Violation at the step that makes a cycle, lowers a version, or counts a machine twice in one wave.

    Unless `refusals_expected`, a peer that refuses another is a violation too.
    """

    def __init__(self, seed: int = 0, delay: float | Callable[[], float] = 0.01, job_delay: float = 0.005) -> None:
        super().__init__(seed, delay, job_delay)
        self.steps = 0
        self.refusals_expected = False
        self.last_talk = 0.0
        self.on_wave: Callable[[Host], None] | None = None  # Called once, when a peer next passes a wave on.
        self.last_strike = 0.0  # When the latest such call comes, which is a little after the wave.
        self._versions: dict[tuple[Host, str], tuple[int, int]] = {}
        self._counted: dict[tuple[Host, int], list[str]] = {}  # The machines in the answers that a peer has had.

    def add(self, settings: Settings, microclusters: MicroclusterSource | None = None) -> Host:
        host = super().add(settings, microclusters)
        start = host.node.waves.start

        def checked_start(question: Question, done: Callable[[int, Any], None]) -> None:
            def checked_done(wave: int, result: object) -> None:
                self._check_count(host, wave, result, final=True)
                done(wave, result)

            start(question, checked_done)

        host.node.waves.start = checked_start  # type: ignore[method-assign]
        return host

    def _handle(self, host: Host, event: inputs.Input) -> None:
        if not host.alive:
            return
        self.steps += 1
        node, parent, told = host.node, host.node.tree.position.parent, len(host.events)
        if isinstance(event, inputs.Received) and isinstance(reply := event.message, Reply) and reply.result:
            sender = host.ends[event.link].other.host
            below = self._counted.get((sender, reply.wave), [])
            self._counted.setdefault((host, reply.wave), []).extend([sender.name, *below])
        super()._handle(host, event)

        if node.tree.position.parent is not parent:
            self.ancestors(host)
        for name, model in node.models.items():
            before = self._versions.get((host, name), (0, 0))
            if model.key != before and model.version <= before[0]:
                raise Violation(f"the {name} version at {host.name} went from {before} to {model.key}")
            self._versions[host, name] = model.key
        for _, news in host.events[told:]:
            if isinstance(news, Refused) and not self.refusals_expected:
                raise Violation(f"{host.name} refused {news.peer}: {news.reason}")

    def _send(self, host: Host, send: effects.Send) -> None:
        message = send.message
        if not send.upkeep:
            self.last_talk = self.now
        if isinstance(message, Reply):
            self._check_count(host, message.wave, message.result, final=False)
        elif self.on_wave and isinstance(message, Request) and not isinstance(message.question, RebuildQuestion):
            action, self.on_wave = self.on_wave, None
            time = self.now + 4 * self._delay() * self.rng.random()
            self.last_strike = max(self.last_strike, time)
            self.at(time, action, host)
        super()._send(host, send)

    def _check_count(self, host: Host, wave: int, result: object, final: bool) -> None:
        if not isinstance(result, Sums | Sample | Roster):
            return
        names = [host.name, *self._counted.get((host, wave), [])]
        peers = len(result.entries) if isinstance(result, Roster) else result.peers
        # A part may hold two processes of one machine, as long as the peer that began the wave then discards it.
        if peers > len(set(names) if final else names):
            raise Violation(f"a wave at {host.name} counted {peers} peers from the answers of {sorted(names)}")

    def ancestors(self, host: Host) -> list[Host]:
        """From the peer to its root, over links that both ends hold open."""
        path = [host]
        while (uplink := host.node.tree.position.parent) and (end := host.ends.get(uplink.id)):
            host = end.other.host
            if end.other.link not in host.ends:
                break
            if host in path:
                raise Violation(f"a cycle: {[each.name for each in path]}")
            path.append(host)
        return path

    def unsettled(self) -> str | None:
        """Why the peers are not one tree with one model that fits, or None if they are."""
        return self.unjoined() or _unfit(self.hosts, self.now)

    def unjoined(self) -> str | None:
        paths = [self.ancestors(host) for host in self.hosts]
        roots = {path[-1] for path in paths}
        if len(roots) > 1:
            return f"several roots: {sorted(root.name for root in roots)}"
        for path in paths:
            position = path[0].node.tree.position
            if (position.peers, position.depth) != (len(paths), len(path) - 1):
                return f"{path[0].name} sees {position.peers} of {len(paths)} peers, from depth {position.depth}"
        return None


def _unfit(hosts: Sequence[Host], now: float) -> str | None:
    points = np.concatenate([host.node.window.unordered() for host in hosts], dtype=float)
    views = [host.node.snapshot(now) for host in hosts]
    terms = hosts[0].node.tree.position.terms
    for name in ("mean", "kmeans"):
        models = [host.node.models.get(name) for host in hosts]
        first = models[0]
        if len({model and (model.key, model.epsilon, model.centers.tobytes()) for model in models}) > 1:
            return f"the peers hold several {name} models: {[model and model.key for model in models]}"
        if not len(points):
            continue
        if first is None or (first.terms.rule, first.terms.fit) != (terms.rule, terms.fit):
            return f"there is no {name} model on the root's terms"
        if (off := misfit(first, points) / first.epsilon) > ROUNDING:
            return f"the {name} model is {off:.3g} ε off"
        if (states := {getattr(view, name).state for view in views}) != {"fitting"}:
            return f"the {name} monitors are {sorted(states)}"

    flags = {view.threshold and (view.threshold.threshold, view.threshold.exceeded) for view in views}
    if watch := views[0].threshold:
        truth = bool(np.linalg.norm(points.mean(axis=0) - watch.reference) > watch.threshold) if len(points) else None
        return None if flags == {(watch.threshold, truth)} else f"the threshold flags are {flags}, and not {truth}"
    return None if flags == {None} else "only some peers watch a threshold"


def misfit(model: Model, points: Floats) -> float:
    """How far one Lloyd step would move the centroids: the furthest, or for the overall fit the root-mean-square.

    That fit promises less for a cluster that is tiny or has shrunk, so such a one is weighed by its share in the model.
    """
    offsets = points[:, None] - model.centers
    nearest = (offsets**2).sum(axis=2).argmin(axis=1)
    k = len(model.centers)
    pulls = np.array([np.linalg.norm(offsets[nearest == j, j].sum(axis=0)) for j in range(k)])
    counts = np.bincount(nearest, minlength=k)
    if model.terms.fit == "each":
        return float((pulls / np.maximum(counts, 1)).max())
    shares = np.maximum(counts / len(points), np.maximum(model.shares, LEAST_SHARE / k))
    return math.sqrt((pulls**2 / shares).sum()) / len(points)
