"""In many dimensions the radius is nearly all noise, and a new topic moves no centroid by ε."""

import numpy as np
import pytest

from peerd.core.models import search
from peerd.numerics.assign import COST
from peerd.numerics.sampling import condense_points
from tests.core.harness import Cluster, distances

DIM, USUAL = 192, 5


class Topics:
    """Unit vectors around topics that lie about 0.55 apart, at a radius of about 0.9."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.centers = self.rng.normal(0, 0.42 / np.sqrt(DIM), (USUAL + 1, DIM))
        self.net = Cluster(6, seed, dim=DIM, k=6, window=1000)

    def draw(self, count, new):
        topics = self.rng.choice(USUAL + 1, count, p=[(1 - new) / USUAL] * USUAL + [new])
        points = self.centers[topics] + self.rng.normal(0, 0.9 / np.sqrt(DIM), (count, DIM))
        return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)

    def stream(self, windows, new=0.0):
        for _ in range(10 * windows):
            self.net.fill(lambda _, count: self.draw(count // 10, new))
            self.net.run(10)


@pytest.mark.parametrize("seed", range(3))
def test_a_new_topic_gets_a_centroid_and_a_new_id_within_two_windows(seed):
    topics = Topics(seed)
    net = topics.net
    net.fill(lambda _, count: topics.draw(count, 0))
    net.settle()
    before = net.model()
    topics.stream(4)
    assert net.model().key == before.key
    topics.stream(2, new=0.1)
    after = net.model()
    apart = distances(topics.centers[-1:], after.centers)[0]
    assert apart.min() < 0.2
    number, fields = after.ids[apart.argmin()], net.hosts[3].node.settings.fields
    told = [event.describe(fields) for _, event in net.hosts[3].events]
    (event,) = (each for each in told if number in each.get("added", ()))
    assert number not in before.ids and f"new clusters: {', '.join(map(str, event['added']))}" in event["message"]


def test_in_many_dimensions_large_cells_lead_a_search_to_cheaper_centroids(monkeypatch):
    rng, spreads = np.random.default_rng(0), np.arange(10, 10 + DIM) ** -0.5
    net = Cluster(1, dim=DIM)
    net.fill(lambda _, count: rng.normal(0, spreads, (count, DIM)))
    net.settle()
    model = net.model()
    samples = [condense_points(rng.normal(0, spreads, (2000, DIM)), None, 256, rng) for _ in range(10)]

    def costs():
        found = (search.search(cells, model.parameters, model, 0, np.random.default_rng(0)) for cells in samples)
        return sum(each.sums[:, COST].sum() for each in found)

    with_them = costs()
    monkeypatch.setattr(search, "WIDE", DIM)
    assert with_them < 0.9998 * costs()
