"""What must hold at every step of a fault run, and what must hold once the faults have stopped.

The truth comes from the windows and from the frames that were delivered, never from what a node says of itself.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from peerd.core import effects, inputs
from peerd.core.events import Refused
from peerd.core.local import MicroclusterSource
from peerd.core.models.questions import Sums
from peerd.core.models.zones import LEAST_SHARE
from peerd.core.questions.question import Question
from peerd.core.questions.roster import Roster
from peerd.core.questions.samples import Sample
from peerd.core.settings import Settings
from peerd.model import OUTLIER_HEADROOM, Model
from peerd.numerics import Floats
from peerd.numerics.scales import scaled
from peerd.sim.network import Host
from peerd.sim.truth import central_cost, trimmed_cost
from peerd.wire.messages import Reply, Request
from tests.core.drift.support import wrong_flag
from tests.faults.network import FaultyNetwork

LEEWAY = 1.001  # The symmetric rule's reports are rounded to a ten-thousandth of ε.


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
        elif self.on_wave and isinstance(message, Request) and message.question.route != "to the root":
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
        return self.unjoined() or _unfit(self.hosts, self.now) or self._disordered()

    def _disordered(self) -> str | None:
        orders = [host.node.save().get("drift") for host in self.hosts]
        if len({order and (order.stamp, order.baseline) for order in orders}) > 1:
            return f"the peers hold several orders for a baseline: {[order and order.stamp for order in orders]}"
        return None

    def misjudged(self) -> str | None:
        """Why the drift flags are wrong, or None if they are right or there is no baseline."""
        views = [host.node.snapshot(self.now).drift for host in self.hosts]
        points = np.concatenate([host.node.window.unordered() for host in self.hosts], dtype=float)
        return wrong_flag(views, points) if views[0] else None

    def poor(self) -> str | None:
        """Why the k-means model is not as good as a central one, or None if it is."""
        points = np.concatenate([host.node.window.unordered() for host in self.hosts], dtype=float)
        return poor(self.hosts[0].node.models["kmeans"], points) if len(points) else None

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
    parameters = hosts[0].node.tree.position.parameters
    for name in ("mean", "kmeans"):
        models = [host.node.models.get(name) for host in hosts]
        first = models[0]
        if len({model and (model.key, model.epsilon, model.centers.tobytes()) for model in models}) > 1:
            return f"the peers hold several {name} models: {[model and model.key for model in models]}"
        if not len(points):
            continue
        if first is None or (first.parameters.rule, first.parameters.fit) != (parameters.rule, parameters.fit):
            return f"there is no {name} model on the root's parameters"
        if (off := misfit(first, points) / first.epsilon) > LEEWAY:
            return f"the {name} model is {off:.3g} ε off"
        if (states := {getattr(view, name).state for view in views}) != {"fitting"}:
            return f"the {name} monitors are {sorted(states)}"

    def distance() -> float:
        return np.linalg.norm(scaled(points.mean(axis=0) - watch.reference, hosts[0].node.scale.present))

    flags = {view.threshold and (view.threshold.threshold, view.threshold.exceeded) for view in views}
    if watch := views[0].threshold:
        truth = bool(distance() > watch.threshold) if len(points) else None
        return None if flags == {(watch.threshold, truth)} else f"the threshold flags are {flags}, and not {truth}"
    return None if flags == {None} else "only some peers watch a threshold"


def misfit(model: Model, points: Floats) -> float:
    """How far one Lloyd step would move the centroids: the furthest, or for the overall fit the root-mean-square.

    That fit promises less for a cluster that is tiny or has shrunk, so such a one is weighed by its share in the model.
    Outliers move no centroid, but too many of them leave the model infinitely far off.
    """
    offsets, k = scaled(points, model.scale)[:, None] - model.centers, len(model.centers)
    squares = (offsets**2).sum(axis=2)
    nearest = np.where(np.sqrt(squares.min(axis=1)) > (model.reach or math.inf), k, squares.argmin(axis=1))
    if np.mean(nearest == k) > OUTLIER_HEADROOM * model.parameters.outliers * LEEWAY:
        return math.inf
    pulls = np.array([np.linalg.norm(offsets[nearest == j, j].sum(axis=0)) for j in range(k)])
    counts = np.bincount(nearest, minlength=k)[:k]
    if model.parameters.fit == "each":
        return float((pulls / np.maximum(counts, 1)).max())
    shares = np.maximum(counts / len(points), np.maximum(model.shares, LEAST_SHARE / k))
    return math.sqrt((pulls**2 / shares).sum()) / len(points)


def poor(model: Model, points: Floats) -> str | None:
    """Why a model of steady data is not good enough: it must have k centroids, and cost at most 10% over central."""
    points, parameters = scaled(points, model.scale), model.parameters
    if len(model.ids) < parameters.k:
        return f"the model has {len(model.ids)} of {parameters.k} centroids"
    best = central_cost(points, parameters.k, parameters.outliers, np.random.default_rng(0))
    ratio = trimmed_cost(points, model.centers, parameters.outliers) / best
    return f"the model costs {ratio:.3g} times the central one" if ratio > 1.1 else None
