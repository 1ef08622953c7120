"""No history leaves a bad model standing: after one steady window it has k centroids, and nearly the central cost."""

from functools import partial

import numpy as np
import pytest

from tests.core.harness import Checkpoint, Cluster, blobs, distances, grid
from tests.faults.checks import poor


class History:
    """A network on a random mixture, and the things that can happen to it."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng([seed, 2])
        self.dim, self.k, self.window = int(rng.choice([1, 2, 5, 20])), int(rng.choice([3, 5, 8])), 2000
        self.delay = float(rng.choice([0.005, 0.3]))
        self.net = Cluster(int(rng.integers(1, 6)), seed, self.delay, dim=self.dim, k=self.k, fanout=2, refresh=0)
        self.unit, self.origin = [(1.0, 0.0), (2e-4, 52.5), (1e5, -1e7)][rng.integers(3)]
        self.tails = None
        self.shuffle()

    def shuffle(self):
        count = self.k + int(self.rng.integers(-1, 3))
        self.centers = self.rng.normal(0, self.rng.choice([4, 12]), (count, self.dim))
        self.shares = self.rng.dirichlet([4] * count)

    def draw(self, count):
        rng, shape = self.rng, (count, self.dim)
        noise = rng.normal(size=shape) if self.tails is None else rng.standard_t(self.tails, shape)
        return self.origin + self.unit * (self.centers[rng.choice(len(self.centers), count, p=self.shares)] + noise)

    def stream(self, windows, steps=8, between=lambda share: None):
        for step in range(steps):
            between((step + 1) / steps)
            for host in self.net.hosts:
                self.net.feed(host, self.draw(round(windows * self.window / steps)))
            self.net.run(self.rng.uniform(0.05, 1))

    def wild_spell(self):
        count, size = self.rng.choice([3, 12, 60, 700]), 10 ** self.rng.uniform(3, 25)
        wild = size * (self.rng.choice([0, 1]) + self.rng.normal(0, self.rng.choice([1e-6, 1]), (count, self.dim)))
        self.net.feed(self.any_host(), wild)
        self.net.run(self.rng.uniform(0, 5))

    def burst_in_mid_wave(self):
        """The windows change at some moment of a rebuild, or just after it."""
        self.net.request_later(self.net.hosts[0])
        self.net.run(self.rng.uniform(0, 12 * self.delay))
        self.shuffle()
        self.stream(1, steps=1)

    def gradual_split(self):
        row, way = self.rng.integers(len(self.centers)), self.rng.normal(size=self.dim)
        self.shares[row] /= 2
        self.shares, start = np.append(self.shares, self.shares[row]), self.centers[row].copy()
        self.centers = np.vstack([self.centers, start])
        reach = way / np.linalg.norm(way) * self.rng.uniform(1, 5) * np.sqrt(self.dim)

        def part(share):
            self.centers[row], self.centers[-1] = start - share * reach, start + share * reach

        self.stream(self.rng.uniform(1, 4), steps=24, between=part)

    def heavy_tails(self):
        self.tails = self.rng.choice([1, 2, 3])
        self.stream(self.rng.uniform(0.2, 1.5))
        self.tails = self.rng.choice([None, None, 4])

    def restart(self):
        net, old = self.net, self.any_host()
        node = old.node
        net.kill(old)
        host = net.add(node.settings)
        if self.rng.random() < 0.7:
            Checkpoint(node, net.now).restore(net, host)
        net.run(self.rng.uniform(0, 3))

    def trickle(self):
        self.net.feed(self.any_host(), self.draw(self.rng.choice([1, 5, 40])))
        self.net.run(self.rng.uniform(0.5, 3))

    def any_host(self):
        return self.net.hosts[self.rng.integers(len(self.net.hosts))]


def play(seed):
    history = History(seed)
    happenings = [history.wild_spell, history.burst_in_mid_wave, history.gradual_split, history.heavy_tails]
    happenings += [history.restart, history.trickle, partial(history.stream, 1)]
    for pick in history.rng.integers(len(happenings), size=history.rng.integers(2, 6)):
        happenings[pick]()
    history.stream(1, steps=history.rng.choice([1, 8]))
    history.net.settle(quiet=6, limit=300)
    assert {view.kmeans.state for view in history.net.views()} == {"fitting"}
    return poor(history.net.model(), history.net.points())


@pytest.mark.parametrize("seed", [*range(40), 268])  # In the last, the data moves between a sample and its sums.
def test_after_any_history_a_steady_window_gets_a_good_model(seed):
    assert play(seed) is None


@pytest.mark.parametrize("outliers", [0.01, 0.0])
def test_an_inflated_epsilon_does_not_blur_the_next_sample(outliers):
    rng, centers = np.random.default_rng(0), grid(8, 0.003) + np.array([52.53, 13.40])
    net = Cluster(2, refresh=0, outliers=outliers)
    for points in (blobs(rng, centers, 2000, 2e-4), rng.normal(1e6, 1e5, (12, 2)), blobs(rng, centers, 2000, 2e-4)):
        net.fill(lambda *_, points=points: points)
        net.settle()
    assert poor(net.model(), net.points()) is None


@pytest.mark.parametrize("later", [1.45, *(step / 5 for step in range(5, 18))])
def test_windows_that_fill_between_the_sample_and_the_sums_are_searched(later):
    rng = np.random.default_rng(0)
    net = Cluster(2, delay=0.3, refresh=0)
    net.feed(net.hosts[0], blobs(rng, grid(8), 1))
    net.run(later)
    net.fill(lambda _, count: blobs(rng, grid(8), count))
    net.settle(quiet=4)
    assert poor(net.model(), net.points()) is None


@pytest.mark.parametrize("share", [0.005, 0.02])
@pytest.mark.parametrize("dim", [2, 10])
@pytest.mark.parametrize("sites", [1, 4])
def test_a_small_cluster_that_has_a_centroid_is_followed(share, dim, sites):
    rng, centers = np.random.default_rng(0), np.eye(dim)[0] * np.array([[0], [40], [80], [-60]])
    net = Cluster(4, k=4, dim=dim, refresh=0)

    def fill(small):
        def draw(index, count):
            rare = round(count * small * 4 / sites) * (index >= 4 - sites)
            return rng.permutation(np.vstack([blobs(rng, centers[:3], count - rare), blobs(rng, centers[3:], rare)]))

        net.fill(draw)
        net.settle()
        return net.model()

    fill(0.03)
    before = fill(share)
    centers[3, 1] += 3 * before.radius
    after = fill(share)
    row = distances(centers[3:], after.centers).argmin()
    assert np.linalg.norm(after.centers[row] - centers[3]) < 0.5 * before.radius
    assert sorted(after.ids) == sorted(before.ids)
