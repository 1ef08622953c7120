import numpy as np
import pytest

from peerd.points.scales import standardize


@pytest.mark.parametrize("size", [30, 1000, 50_000])
def test_wild_readings_do_not_sway_the_scale(size):
    clean = np.random.default_rng(0).normal([0, 1e9], [0.01, 300], (size, 2))
    wild = np.vstack([clean, [[-9e29, 0], [394, 1e12]]])
    assert standardize(wild) == pytest.approx(clean.std(axis=0), rel=0.01)


@pytest.mark.parametrize("share", [0.005, 0.04, 0.5])
def test_a_field_that_is_mostly_zero_keeps_its_spread(share):
    random = np.random.default_rng(0)
    rain = (random.exponential(500, 20_000) * (random.random(20_000) < share))[:, None]
    assert standardize(np.vstack([rain, [[1e20]] * 3])) == pytest.approx([rain.std()], rel=0.01)


def test_a_constant_field_gets_one():
    assert standardize(np.array([[0, 0.3, 7]] * 50 + [[0, 0.1 + 0.2, 7]] * 50 + [[0, 0.3, -9999]])) == (1, 1, 1)
    assert standardize(np.array([[5.0]])) == (1,)


def test_a_long_stream_is_sampled_from_end_to_end():
    chunks = (np.full((100_000, 1), float(index)) for index in range(50))
    assert standardize(chunks) == pytest.approx([np.arange(50).std()], rel=0.01)
