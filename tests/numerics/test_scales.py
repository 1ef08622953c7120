import numpy as np
import pytest

from peerd.numerics.scales import spreads, standardize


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


@pytest.mark.parametrize("share", [0.01, 0.04, 0.14])
def test_a_broken_sensor_does_not_sway_the_spread(share):
    random = np.random.default_rng(0)
    values = random.normal(23, 0.7, 2000)
    values[: int(2000 * share)] = 68 + random.exponential(30, int(2000 * share))
    assert spreads(values[:, None]) == pytest.approx([0.7], rel=0.05)


def test_a_broken_sensor_does_not_sway_a_field_that_is_mostly_zero():
    motion = np.r_[np.zeros(1800), np.random.default_rng(0).uniform(5, 30, 140)][:, None]
    assert spreads(np.vstack([motion, [[9999]] * 60])) == pytest.approx([motion.std()])


@pytest.mark.parametrize(("share", "apart"), [(0.5, 1000), (0.3, 1000), (0.1, 15), (0.02, 10)])
def test_a_second_mode_counts(share, apart):
    random = np.random.default_rng(0)
    values = random.normal(size=(2000, 1)) + apart * (random.random((2000, 1)) < share)
    assert spreads(values) == pytest.approx([values.std()], rel=0.01)


@pytest.mark.parametrize("share", [0.02, 0.15, 0.5, 0.97])
def test_a_flag_has_its_standard_deviation(share):
    flags = (np.random.default_rng(0).random((2000, 1)) < share).astype(np.float32)
    assert spreads(flags) == pytest.approx([flags.std()], rel=1e-4)


def test_heavy_tails_give_much_the_same_spread_in_each_sample():
    random = np.random.default_rng(0)
    rain = random.lognormal(0, 1.5, (2000, 200)) * (random.random((2000, 200)) < 0.04)
    found = spreads(rain)
    assert (found[:, None] > 3 * found).mean() < 0.015


def test_a_minority_near_the_limit_moves_the_spread_by_steps():
    values = np.random.default_rng(0).normal(size=(2000, 1))
    found = [spreads(values + 70 * (np.arange(2000) < count)[:, None])[0] for count in range(300, 560, 20)]
    assert found[-1] > 25 * found[0]
    assert (np.diff(np.log(found)) < np.log(3)).all()


def test_weights_count_as_repeats():
    random = np.random.default_rng(0)
    points = np.r_[random.normal(size=(100, 2)), random.normal(500, 1, (900, 2))]
    weights = np.r_[np.full(100, 300), np.ones(899, int), 0]
    assert spreads(points, weights) == pytest.approx(points[:100].std(axis=0))
    assert spreads(points, weights) == pytest.approx(spreads(points.repeat(weights, axis=0)))
    assert spreads(points[:0]).tolist() == [0, 0]


def test_dead_fields_are_told_from_fields_in_small_units():
    noise = np.random.default_rng(0).normal(size=(500, 384))
    assert standardize(noise[:, :4] * [1e9, 1e-6, 1e-12, 1e-30]) == pytest.approx([1e9, 1e-6, 1e-12, 1], rel=0.1, abs=0)
    embeddings = noise * np.r_[1e-30, 1e-8, np.full(382, 0.05)]
    assert np.flatnonzero(spreads(embeddings) == 0).tolist() == [0, 1]
