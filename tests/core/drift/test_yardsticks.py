import numpy as np
import pytest

from peerd.core.drift.score import Scorer
from peerd.core.drift.yardsticks import AgainstBaseline
from tests.core.drift.support import baseline_of, stack


def judge(sites, **parameters):
    baseline = baseline_of(list(sites), labelled=True, **parameters)
    yardstick = AgainstBaseline(Scorer(baseline))
    return lambda points: yardstick.looks(stack(points))


def scores(looks):
    return np.array([look.score for look in looks])


@pytest.mark.parametrize(("dim", "k", "known"), [(2, 8, 200), (5, 8, 6000), (100, 40, 1000), (100, 40, 6000)])
@pytest.mark.parametrize("size", [30, 500])
def test_a_site_that_is_far_off_is_unusual_however_small_it_is_and_further_ones_rank_higher(dim, k, known, size):
    rng = np.random.default_rng(0)
    looks = judge(rng.normal(size=(2, known // 2, dim)), k=k)
    sites = rng.normal(size=(50, size, dim))
    assert scores(looks(sites)).max() < 1
    near, far = (looks(sites + by * np.eye(dim)[1]) for by in (8, 70))
    assert 1 <= scores(near).min() <= scores(near).max() < scores(far).min()
    assert {look.fields[0][0] for look in near} == {"x1"}
    assert scores(looks(sites * 10)).min() >= 1


def test_a_field_in_small_units_is_not_drowned_and_a_broken_sensor_in_the_baseline_does_not_hide_it():
    rng = np.random.default_rng(0)
    known, later = rng.normal([400, 22], [100, 1], (2, 100, 100, 2))
    known[0, :, 1] = later[0, :, 1] = 70
    looks = judge(known)
    assert scores(looks(later)).max() < 1
    assert scores(looks(later[1:] + np.array([0, 8]))).min() >= 1


def test_sites_that_lay_at_the_edge_of_the_baseline_are_usual():
    rng = np.random.default_rng(0)
    known, later = rng.normal(size=(300, 1, 8)) + 0.05 * rng.normal(size=(2, 300, 100, 8))
    assert scores(judge(known)(later)).max() < 1


def test_a_season_that_the_baseline_has_seen_makes_no_site_unusual():
    rng = np.random.default_rng(0)
    known, later = rng.normal(size=(2, 6, 4000, 2)) + 3 * np.sin(np.arange(4000) * np.pi / 1000)[:, None]
    assert scores(judge(known)(later.reshape(-1, 400, 2))).max() < 1


def test_a_short_period_just_beyond_the_rings_is_not_unusual_and_a_long_one_is():
    rng = np.random.default_rng(0)
    looks = judge([rng.normal(size=(20_000, 2))], k=1)
    angles = rng.uniform(0, 2 * np.pi, (1, 4000))
    circle = 3 * np.stack([np.cos(angles), np.sin(angles)], axis=2)
    assert scores(looks(circle[:, :60]))[0] < 1 <= scores(looks(circle))[0]


@pytest.mark.parametrize(("level", "unusual"), [(6, False), (500, True)])
def test_a_level_that_a_site_of_the_baseline_had_for_a_while_is_usual_unless_it_is_wild(level, unusual):
    rng = np.random.default_rng(0)
    known, later = rng.normal(0, [100, 1], (2, 10, 1200, 2))
    known[0, 300:420, 1] += level
    assert (scores(judge(known)(later[:, :60] + np.array([0, level]))) >= 1).tolist() == [unusual] * 10
