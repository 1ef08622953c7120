"""A whole monitor and a whole question in one file, with nothing changed elsewhere but the registry."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

from peerd.core.monitors.monitor import Monitor
from peerd.core.monitors.registry import MONITORS
from peerd.core.questions.question import Question
from peerd.core.snapshot import Measure
from peerd.core.thresholding.symmetric import Symmetric
from peerd.core.thresholding.zones import SafeZone
from peerd.model import Count, Share
from peerd.numerics.statistics import Statistic
from peerd.sim.replay import replay
from peerd.sim.scenario import Scenario
from peerd.sim.workloads import generate
from peerd.wire.messages import MonitorMessage, Result
from tests.core.harness import Cluster
from tests.peers import until
from tests.runtime.http.web import call


class Negatives(Statistic):
    """How many points have a negative first field, and how many there are in all."""

    def __init__(self):
        super().__init__(shape=(1, 2), work=1, chunk=1 << 16)

    def sums(self, points, runs):
        negative = (points[:, 0] < 0).reshape(runs, 1, -1)
        return np.stack([negative.sum(axis=2), np.full((runs, 1), negative.shape[2])], axis=2)


class WatchNegatives(MonitorMessage, frozen=True, tag=120):
    limit: Share


@dataclass
class NegativesView:
    over: bool
    alerts: int

    def status(self):
        return {"over": self.over, "alerts": self.alerts}

    def measures(self):
        yield Measure("negatives_over", "1 while too many points are negative.", self.over)


class NegativesMonitor(Monitor):
    """Are over a tenth of all points negative?"""

    name, saves = "negatives", int

    def __init__(self, local, waves, number):
        super().__init__(local, waves, number)
        self._over, self._alerts, self._watch = False, 0, WatchNegatives(number, 0.1)
        zone = SafeZone((1, 2), self._watch.limit)
        self._use(Symmetric(self._context, self._tree, number, zone, 0.5, rounding=0, votes=False), Negatives())

    def view(self):
        return NegativesView(self._over, self._alerts)

    def save(self):
        return self._alerts

    def restore(self, saved, shrunk):
        self._alerts = saved + 100

    def _start_child(self, ledger):
        ledger.next_epoch()
        self._tree.links.send(ledger.link, self._watch)
        self.rule.open(ledger, None)

    def _follow(self, uplink, message):
        uplink.next_epoch()
        self.rule.open(uplink, None)

    def _decide(self):
        self._alerts += self.rule.alerting and not self._over
        self._over = self.rule.alerting
        return math.inf


class Largest(Result, frozen=True, tag=120):
    points: Count


class LargestWindow(Question[Largest], frozen=True, tag=120):
    result = Largest

    def answer(self, local, done):
        done(Largest(len(local.window)))

    def merge(self, local, wave, answers, done):
        done(max(answers.values(), key=lambda answer: answer.points))


@pytest.fixture
def registered():
    MONITORS.append(NegativesMonitor)
    yield
    MONITORS.remove(NegativesMonitor)


def test_the_monitor_runs_over_the_tree(registered):
    net = Cluster(5, fanout=2, k=0)
    for share, over in ((0.4, False), (0.6, True)):
        net.fill(lambda index, count, share=share: np.arange(count)[:, None] - [count * share * (index == 4), 0])
        net.settle()
        assert [view.negatives.over for view in net.views()] == [over] * 5


def test_the_simulator_counts_its_traffic(registered):
    run = replay(Scenario.of(generate("steps", peers=3, rows=400, window=50), k=0))
    assert "negatives" in run.summary() and run.traffic["negatives"].kinds.keys() <= {"report", "direction"}


async def test_status_metrics_and_checkpoints_have_it(registered, embed, tmp_path):
    peer = await embed(state_dir=tmp_path)
    peer.add([[-1, 0]])
    await until(lambda: peer.status()["negatives"] == {"over": True, "alerts": 1})
    assert "peerd_negatives_over 1.0" in (await call(peer, "/metrics"))[1]
    await peer.close()
    assert (await embed(state_dir=tmp_path)).status()["negatives"]["alerts"] > 100


def test_any_peer_can_ask_the_question():
    net = Cluster(5, fanout=2)
    net.fill(lambda index, count: np.zeros((10 * index, 2)))
    assert {net.ask(host, LargestWindow()) for host in net.hosts} == {Largest(40)}
