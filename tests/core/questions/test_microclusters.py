import numpy as np
import pytest

from peerd.core.questions.microclusters import MicroclustersQuestion, group
from peerd.core.questions.samples import Sample
from peerd.errors import ProtocolError
from peerd.wire.arrays import Packed
from tests.core.harness import Cluster, settings


@pytest.mark.parametrize("origin", [0, 1e9])
@pytest.mark.parametrize("size", [1, 8, 5000])
@pytest.mark.parametrize("dim", [1, 2, 64])
def test_a_radius_is_the_mean_distance_however_far_the_points_were_merged(dim, size, origin):
    points = np.random.default_rng(1).normal(size=(4000, dim))
    net = Cluster(1, dim=dim)
    net.add(settings(1, dim, join=("p0:1",)), lambda horizon: (points + origin, np.ones(4000), np.zeros(4000)))
    net.run(1)
    found = group(net.ask(net.hosts[0], MicroclustersQuestion(size, None)), 1, dim, net.rng)
    assert found.peers == 1
    assert found.weight == 4000
    assert found.radii[0] == pytest.approx(np.linalg.norm(points, axis=1).mean(), rel=0.07 if dim == 1 else 0.03)


@pytest.mark.parametrize(
    ("rows", "weights"),
    [([[0, 0]], [1]), ([[0, 0, -1]], [1]), ([[0, 0, 1]], [0]), ([[0, 0, 1]] * 3, [1] * 3), ([[1e90, 0, 1]], [1])],
)
def test_impossible_microclusters_are_refused(rows, weights):
    rows = np.array(rows, float)
    sample = Sample(1, 0, Packed(None, rows[:, :-1]), np.array(weights, float), rows[:, -1])
    with pytest.raises(ProtocolError):
        MicroclustersQuestion(2, None).check(Cluster(1).hosts[0].node.monitors[0]._local, sample)
