from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.cluster import KMeans

from peerd.model import Parameters
from peerd.numerics.assign import Centroids
from peerd.sim.truth import Truth, central_cost
from tests.core.harness import blobs, distances, grid


def windows(streams, tick, window, age):
    ends = [min(tick + 1, len(stream)) for stream in streams]
    oldest = 0 if age is None else max(tick + 1 - age, 0)
    return np.concatenate([stream[max(end - window, oldest) : end] for stream, end in zip(streams, ends, strict=True)])


def steps(truth, centers, first, end, scale=None):
    return (off for off, _ in truth.steps(Centroids(centers), scale, first, end))


def lloyd_step(points, centers):
    labels = distances(points, centers).argmin(axis=1)
    moves = [(np.mean(labels == j), (points[labels == j] - centers[j]).mean(axis=0)) for j in set(labels)]
    return np.sqrt(sum(share * move @ move for share, move in moves))


@pytest.mark.parametrize("age", [None, 7, 30])
@pytest.mark.parametrize("origin", [0, 1e9])
def test_off_is_a_lloyd_step_on_the_windows_at_every_tick(age, origin):
    rng = np.random.default_rng(0)
    streams = [origin + blobs(rng, grid(3, 4), rows) for rows in (90, 61, 5, 90)]
    centers = origin + np.vstack([grid(3, 4) + 0.5, [[500, 500]]])
    truth = Truth(streams, 12, age)
    off = np.concatenate(list(steps(truth, centers, 13, 90)))
    assert off == pytest.approx([lloyd_step(windows(streams, tick, 12, age), centers) for tick in range(13, 90)])
    for tick in (12, 60, 72, 89):
        assert sorted(map(tuple, truth.points(tick))) == sorted(map(tuple, windows(streams, tick, 12, age)))


def test_a_wild_reading_counts_only_while_it_is_in_the_window():
    clean = np.random.default_rng(0).normal(size=(100, 2))
    wild = clean.copy()
    wild[45, 0] = -9e29
    before, after = (
        np.concatenate(list(steps(Truth([s], 20), np.zeros((1, 2)), 0, 100, np.full(2, 2.0)))) for s in (clean, wild)
    )
    assert np.flatnonzero(~np.isclose(before, after, rtol=1e-12)).tolist() == list(range(45, 65))
    assert after[50] == pytest.approx(9e29 / 2 / 20)


@pytest.mark.parametrize("k", [3, 8])
def test_central_kmeans_is_as_good_as_scikit_learns(k):
    rng = np.random.default_rng(k)
    points = np.vstack([blobs(rng, rng.normal(0, 3, (12, 4)), 6000), [[900, 0, 0, 0]]])
    assert central_cost(points, k, 0, rng) == pytest.approx(
        KMeans(k, n_init=10, random_state=0).fit(points).inertia_, 0.015
    )


def test_there_is_no_cost_ratio_where_central_kmeans_costs_nothing():
    points = np.array([[0.1, 0.7], [0.3, 0.2]] * 20)
    assert Truth([points], 10).cost_ratio(SimpleNamespace(centers=points[:2] + 1e-9, scale=None), 2, 0, 20) is None


def test_outliers_move_no_centroid_and_count_only_beyond_their_headroom():
    points = np.random.default_rng(0).normal(size=(400, 2))
    points[150], points[250:253] = 1e9, -1e9
    model = SimpleNamespace(
        centers=np.zeros((1, 2)), scale=None, reach=6.0, epsilon=0.5, parameters=Parameters(outliers=0.01)
    )
    off = np.concatenate(list(Truth([points], 100).off(model, 100, 400)))
    assert (np.flatnonzero(off > 0.5) + 100).tolist() == list(range(252, 350))
