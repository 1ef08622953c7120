import msgspec
import numpy as np
import pytest

from peerd.core.drift.baseline import Baseline
from peerd.core.drift.score import Scorer
from peerd.errors import ConfigError, InputError
from tests.core.drift.support import baseline_of, reading
from tests.core.harness import blobs, grid

AWKWARD = {
    "clusters": lambda rng, n: blobs(rng, grid(4), n),
    "wide": lambda rng, n: blobs(rng, np.eye(5, 100) * 3, n),
    "counts": lambda rng, n: rng.poisson([0.05, 1, 20], (n, 3)).astype(float),
    "constant": lambda rng, n: np.full((n, 2), 0.1),
    "far from the origin": lambda rng, n: rng.normal([1.7e12, 0], [1, 1e-9], (n, 2)),
    "wild readings": lambda rng, n: rng.normal(size=(n, 2)) + 1e25 * (rng.random((n, 1)) < 0.003),
}


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("known", [200, 8000])
def test_more_of_the_same_is_no_drift_in_windows_of_any_size_and_a_shift_is(kind, known):
    rng, draw = np.random.default_rng(0), AWKWARD[kind]
    baseline = Baseline.read(baseline_of([draw(rng, known)], standardize=True).document())
    baseline.check([field.name for field in baseline.layout.fields], normalize=False)
    assert not any(reading(baseline, draw(rng, size)).drifting for size in [200] * 30 + [2000] * 5 + [20_000])
    assert reading(baseline, draw(rng, 2000) - 8).drifting
    assert reading(baseline, draw(rng, 199) - 8).drifting is None


@pytest.mark.parametrize("kind", ["clusters", "wide"])
def test_p_values_are_uniform_on_new_usual_points(kind):
    rng = np.random.default_rng(0)
    scorer = Scorer(baseline_of([AWKWARD[kind](rng, 8000)]))
    p_values = scorer.p_values(scorer.features.locate(AWKWARD[kind](rng, 20_000))[1])
    levels = np.array([0.01, 0.05, 0.25, 0.5, 0.9])
    assert (np.abs((p_values[:, None] <= levels).mean(axis=0) - levels) < 0.05 * np.sqrt(levels * (1 - levels))).all()


def test_the_limit_allows_for_a_daily_cycle_and_fields_are_ranked_against_their_own():
    rng = np.random.default_rng(0)

    def days(count, warmer=0.0):
        points = rng.normal(size=(1000 * count, 2))
        points[:, 0] += np.repeat(rng.uniform(-0.5, 0.5, count), 1000) + np.sin(np.arange(1000 * count) * np.pi / 500)
        points[: 200 * count, 1] += warmer
        return points

    baseline = baseline_of([days(8)])
    assert not any(reading(baseline, days(1)[:size]).drifting for size in (250, 1000) for _ in range(10))
    found = reading(baseline, days(1, warmer=3))
    assert found.drifting
    assert found.scores[2] > found.limit > found.scores[1]


def test_too_few_points_make_no_baseline():
    with pytest.raises(InputError, match="at least 200 points, and there are 150"):
        baseline_of([np.zeros((150, 2))])


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"format": 2}, "has format 2"),
        ({"expected": [0.5]}, "do not fit"),
        ({"counted": 0}, "damaged"),
        ({"variation": [{"points": 5, "scores": [0]}]}, "variation"),
        ({"normalize": True}, "made with --normalize"),
    ],
)
def test_a_file_is_checked(change, complaint):
    plain = baseline_of([blobs(np.random.default_rng(0), grid(2), 500)]).plain()
    with pytest.raises(ConfigError, match=complaint):
        Baseline.read(msgspec.json.encode(plain | change)).check(["x0", "x1"], normalize=False)


@pytest.mark.parametrize("burst", range(16, 36, 2))
def test_a_burst_of_a_rare_value_in_the_baselines_own_data_is_no_drift(burst):
    points = np.random.default_rng(0).normal(size=(15_000, 2)) * [1, 0]
    points[7000 : 7000 + 5 * burst : 5, 1] = 1
    assert not reading(baseline_of([points]), points[6000:8000]).drifting


def test_a_training_set_that_is_stored_by_class_is_as_keen_as_a_shuffled_one_but_named_fields_keep_their_order():
    rng = np.random.default_rng(0)
    points = np.concatenate([rng.normal(center, size=(1500, 70)) for center in 8 * np.eye(4, 70)])
    limits = [
        reading(baseline_of([each], fields), points[:2000]).limit
        for each, fields in ((rng.permutation(points), None), (points, None), (points, [f"s{i}" for i in range(70)]))
    ]
    assert limits[1] == pytest.approx(limits[0], rel=0.2)
    assert limits[2] > 10 * limits[0]
