import numpy as np
import pytest
from sklearn.cluster import KMeans

from peerd.sim.truth import Truth, central_cost
from tests.core.harness import blobs, distances, grid


def windows(streams, tick, window, age):
    ends = [min(tick + 1, len(stream)) for stream in streams]
    oldest = 0 if age is None else max(tick + 1 - age, 0)
    return np.concatenate([stream[max(end - window, oldest) : end] for stream, end in zip(streams, ends, strict=True)])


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
    truth = Truth(streams, (1, 1), 12, age)
    off = np.concatenate(list(truth.off(centers, 13, 90)))
    assert off == pytest.approx([lloyd_step(windows(streams, tick, 12, age), centers) for tick in range(13, 90)])
    for tick in (12, 60, 72, 89):
        assert sorted(map(tuple, truth.points(tick))) == sorted(map(tuple, windows(streams, tick, 12, age)))


def test_a_wild_reading_counts_only_while_it_is_in_the_window():
    clean = np.random.default_rng(0).normal(size=(100, 2))
    wild = clean.copy()
    wild[45, 0] = -9e29
    before, after = (np.concatenate(list(Truth([s], (2, 2), 20).off(np.zeros((1, 2)), 0, 100))) for s in (clean, wild))
    assert np.flatnonzero(~np.isclose(before, after, rtol=1e-12)).tolist() == list(range(45, 65))
    assert after[50] == pytest.approx(9e29 / 2 / 20)


@pytest.mark.parametrize("k", [3, 8])
def test_central_kmeans_is_as_good_as_scikit_learns(k):
    rng = np.random.default_rng(k)
    points = np.vstack([blobs(rng, rng.normal(0, 3, (12, 4)), 6000), [[900, 0, 0, 0]]])
    assert central_cost(points, k, rng) == pytest.approx(
        KMeans(k, n_init=10, random_state=0).fit(points).inertia_, 0.015
    )


def test_there_is_no_cost_ratio_where_central_kmeans_costs_nothing():
    points = np.array([[0.1, 0.7], [0.3, 0.2]] * 20)
    assert Truth([points], (1, 1), 10).cost_ratio(points[:2] + 1e-9, 2, 20) is None
