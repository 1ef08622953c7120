"""Peers started one by one on the virtual clock, with the invariants checked at every step."""

from dataclasses import replace

import numpy as np

from peerd.core import inputs
from peerd.core.events import NeighbourLeft, Refused
from peerd.core.models.questions import REBUILDS
from peerd.core.questions.roster import TreeQuestion
from tests.core.harness import settings
from tests.faults.checks import CheckedNetwork


class Site(CheckedNetwork):
    def __init__(self, peers=0, seed=0, delay=0.005, **options):
        """The first `peers` join in order, so a lower number is more senior."""
        super().__init__(seed, delay)
        self.options = {"join": ("p0:1",), "k": 2, "window": 20, **options}
        self.sent = []
        self.on_send = lambda host, send, size: self.sent.append((host, send))
        for index in range(peers):
            self.start(index)
            self.run(30 * delay)
        if peers:
            self.await_tree(15)

    def __getitem__(self, index):
        return next(host for host in self.hosts if host.name == f"p{index}")

    def start(self, index, **options):
        return self.add(settings(index, **{**self.options, **options}))

    def restart(self, host, **changes):
        self.kill(host)
        return self.add(replace(host.node.settings, **changes))

    def view(self, host):
        return host.node.snapshot(self.now)

    def parents(self):
        return {host.name: self.view(host).parent for host in self.hosts}

    def within(self, seconds, condition):
        end = self.now + seconds
        while not condition():
            assert self.now < end, self.unsettled() or "the condition never came true"
            self.run(0.02)

    def await_tree(self, seconds):
        self.within(seconds, lambda: self.unjoined() is None)

    def await_model(self, seconds=20):
        self.within(seconds, lambda: self.unsettled() is None)

    def fill(self, center=0.0):
        for host in self.hosts:
            self.feed(host, self.rng.normal(center, 1, (20, 2)) + np.arange(20)[:, None] % 2 * 20)

    def roster(self, host, seconds=5):
        answer = self.ask(host, TreeQuestion(), seconds)
        return answer and answer.entries

    def request_rebuild(self, host):
        return all(self.ask(host, question).built for question in REBUILDS)

    def ask(self, host, question, seconds=5):
        request = self.steps
        self.tell(host, inputs.Ask(request, question))
        self.within(seconds, lambda: request in host.answers)
        return host.answers[request]

    def count(self, kind, seconds):
        """How many messages of a kind are sent in the next seconds."""
        self.sent.clear()
        self.run(seconds)
        return sum(isinstance(send.message, kind) for _, send in self.sent)

    def uplink(self, host):
        return host.ends[host.node.tree.position.parent.id]


def refusals(host):
    return {event.reason for _, event in host.events if isinstance(event, Refused)}


def losses(host):
    return [event for _, event in host.events if isinstance(event, NeighbourLeft)]
