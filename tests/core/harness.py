"""A network of nodes on the virtual clock, with the truth computed straight from their windows."""

from collections import Counter

import numpy as np

from peerd.core import inputs
from peerd.core.events import Refused
from peerd.core.models.events import ModelInstalled
from peerd.core.models.questions import REBUILDS
from peerd.core.settings import Settings
from peerd.model import Parameters
from peerd.sim.network import Network


def settings(index, dim=2, **options):
    parameters = {name: options.pop(name) for name in Parameters.__struct_fields__ if name in options}
    defaults = {"name": f"p{index}", "address": f"p{index}:1", "fields": tuple(f"x{i}" for i in range(dim))}
    return Settings(**{**defaults, "parameters": Parameters(**parameters), **options})


class Cluster(Network):
    """`parents[i]` pins peer i + 1. Without it the peers form their own tree."""

    def __init__(self, peers, seed=0, delay=0.005, parents=None, **options):
        super().__init__(seed, delay)
        self.sent = Counter()
        self.on_send = lambda host, send, size: self.sent.update([type(send.message).__name__])
        for index in range(peers):
            place = (
                {"join": ("p0:1",)} if parents is None else {"parent": f"p{parents[index - 1]}:1" if index else None}
            )
            self.add(settings(index, **{**place, **options}))
            self.run(0.002)
        self.run_until(lambda: all(view.peers == peers for view in self.views()))

    def views(self):
        return [host.node.snapshot(self.now) for host in self.hosts]

    def run_until(self, condition, limit=120, step=0.05):
        end = self.now + limit
        while not condition():
            assert self.now < end, "the condition never came true"
            self.run(step)

    def fill(self, draw):
        """Replace every window with `draw(peer's index, points)`."""
        for index, host in enumerate(self.hosts):
            self.feed(host, draw(index, host.node.settings.window))

    def settle(self, quiet=3.0, limit=120):
        """Run until nothing but heartbeats and probes has been sent for `quiet` seconds."""
        end, before = self.now + limit, None
        while before != (before := (self.talk(), sum(len(host.events) for host in self.hosts))):
            assert self.now < end, "the network never fell silent"
            self.run(quiet)
        assert not [event for host in self.hosts for _, event in host.events if isinstance(event, Refused)]

    def talk(self):
        upkeep = ("Heartbeat", "Probe", "Pace", "Busy", "Doubt", "Hello", "Seek", "Decline", "Redirect")
        return sum(count for kind, count in self.sent.items() if kind not in upkeep)

    def model(self, monitor="kmeans"):
        """The model, which must be the same at every peer, bit for bit."""
        first, *others = (host.node.models[monitor] for host in self.hosts)
        for other in others:
            assert (other.key, other.ids, other.epsilon) == (first.key, first.ids, first.epsilon)
            assert np.array_equal(other.centers, first.centers)
        return first

    def installs(self, host, monitor):
        return [
            (time, event.model)
            for time, event in host.events
            if isinstance(event, ModelInstalled) and event.monitor == monitor
        ]

    def points(self):
        return np.concatenate([host.node.window.recent(len(host.node.window)) for host in self.hosts])

    def request_rebuild(self, host):
        return all(self.ask(host, question).built for question in REBUILDS)

    def request_later(self, host):
        """Ask for new models, and do not wait for them."""
        for question in REBUILDS:
            self.tell(host, inputs.Ask(-1, question))

    def ask(self, host, question):
        request = len(host.answers)
        self.tell(host, inputs.Ask(request, question))
        self.run_until(lambda: request in host.answers, step=0.005)
        return host.answers[request]

    def rebuild(self):
        assert self.request_rebuild(self.hosts[-1]) is True
        self.run(0.5)


class Checkpoint:
    def __init__(self, node, now):
        self._rows, self._ages, self._saved = node.window.recent(len(node.window)), node.window.ages(now), node.save()

    def restore(self, net, host):
        rows = self._rows
        for count, age in self._ages:
            host.node.window.add(rows[:count], net.now - age)
            rows = rows[count:]
        net.tell(host, inputs.Restore(self._saved))


def distances(points, centers):
    return np.stack([np.linalg.norm(points - center, axis=1) for center in centers], axis=1)


def cost(points, centers):
    return (distances(points, centers).min(axis=1) ** 2).sum()


def mean_error(points, model):
    return np.linalg.norm((points - model.centers[0]).mean(axis=0))


def blobs(rng, centers, count, spread=1.0, shares=None):
    centers = np.asarray(centers, dtype=float)
    return centers[rng.choice(len(centers), count, p=shares)] + rng.normal(0, spread, (count, centers.shape[1]))


def grid(k, gap=30.0):
    side = int(np.ceil(np.sqrt(k)))
    return np.array([(i % side, i // side) for i in range(k)]) * gap
