"""Processor time for a baseline, `/sites` and `/examples`, with many labels, fields or peers.

    python -m benchmarks.drift_scale

It runs on the virtual clock, and adds up all peers. A stall is the longest that one input held a peer's event loop.
"""

import time

import numpy as np

from benchmarks import tables
from peerd.core import inputs
from peerd.core.drift import making
from peerd.core.drift.gathering import CountQuestion, DrawQuestion
from peerd.core.drift.questions import ExamplesQuestion
from tests.core.drift.support import Watched

# Peers, fields, labels at each peer, and the window.
CASES = (
    (1, 5, 500, 20_000),
    (1, 5, 5000, 200_000),
    (1, 5, 30_000, 1_200_000),
    (1, 50, 5000, 200_000),
    (1, 3840, 10, 2000),
    (100, 5, 50, 2000),
)


class Timed(Watched):
    stall = 0.0

    def tell(self, host, event):
        began = time.process_time()
        super().tell(host, event)
        self.stall = max(self.stall, time.process_time() - began)

    def timed(self, action):
        began, self.stall = time.process_time(), 0.0
        action()
        return f"{time.process_time() - began:.2f} s; stall {1000 * self.stall:.0f} ms"

    def make_baseline(self):
        host, points = self.hosts[0], sum(len(host.node.window) for host in self.hosts)
        settings = host.node.settings
        share = making.sample_share(points, settings.dim)
        sample = self.ask(host, DrawQuestion(share)).values.reshape(-1, settings.dim)
        layout = making.lay_out(sample, settings.fields, settings.parameters, None, None, self.rng)
        counts = self.ask(host, CountQuestion(layout, making.sample_cells(layout, sample), share)).counts
        self.baseline = making.finish(layout, counts, points, False, 0.0)


def times(peers, dim, labels, window):
    net = Timed(peers, dim=dim, window=window, k=0)
    for host in net.hosts:
        names = np.char.add("device-", net.rng.integers(labels, size=window).astype(str)).tolist()
        net.tell(host, inputs.Points(net.rng.standard_normal((window, dim), np.float32), names))
    net.settle()
    yield net.timed(net.sites)
    yield net.timed(net.make_baseline)
    net.order(net.baseline)
    net.settle()
    yield net.timed(net.sites)
    yield net.timed(lambda: net.ask(net.hosts[0], ExamplesQuestion(None, 10, False)))


if __name__ == "__main__":
    tables.table(
        "Peers", "Fields", "Labels", "Window", "`/sites`, no baseline", "A baseline", "`/sites`", "`/examples`"
    )
    for case in CASES:
        tables.row(*case, *times(*case))
