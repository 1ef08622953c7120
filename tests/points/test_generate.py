import numpy as np
import pytest

from peerd.points.generate import Clusters


@pytest.mark.parametrize("dim", [1, 2, 64])
def test_feeders_with_one_seed_draw_different_points_from_the_same_clusters(dim):
    one, other = Clusters(dim, seed=3), Clusters(dim, seed=3)
    points = other.points(2000, now=1.8e9 + 19)
    squares = ((points[:, None] - one.centers(now=1.8e9)) ** 2).sum(axis=2)
    assert squares.min(axis=1).mean() == pytest.approx(dim, rel=0.2)
    assert len(set(squares.argmin(axis=1))) == 4
    assert not np.array_equal(points, one.points(2000, now=1.8e9 + 19))


def test_one_cluster_jumps_each_period():
    clusters = Clusters(2, period=10)
    for now in range(0, 200, 10):
        moves = np.sort(np.linalg.norm(clusters.centers(now + 10) - clusters.centers(now + 9), axis=1))
        assert moves[-2] == 0
        assert moves[-1] >= 6


def test_a_site_repeats_its_points():
    assert np.array_equal(Clusters(2, site=1).points(9, now=0), Clusters(2, site=1).points(9, now=0))
