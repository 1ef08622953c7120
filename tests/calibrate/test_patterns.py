import numpy as np
import pytest

from peerd.calibrate.patterns import has_cycle, is_angle

RANDOM = np.random.default_rng(0)
WIND = RANDOM.vonmises(0.5, 1, 2000)


@pytest.mark.parametrize(
    ("name", "values", "angle"),
    [
        ("x", WIND, True),
        ("x", WIND % (2 * np.pi), True),
        ("x", np.degrees(WIND), True),
        ("x", np.degrees(WIND) % 360 // 22.5 * 22.5, True),
        ("wind_dir", RANDOM.uniform(60, 300, 2000), True),
        ("dirt", RANDOM.uniform(60, 300, 2000), False),
        ("x", RANDOM.normal(size=2000), False),
        ("x", RANDOM.exponential(60, 2000).clip(0, 359), False),
        ("x", RANDOM.uniform(0, 100, 2000), False),
        ("x", RANDOM.integers(2, size=2000) * 360.0, False),
    ],
)
def test_angles(name, values, angle):
    assert is_angle(name, values) == angle


def test_a_cycle_is_told_from_noise_and_drift_even_beside_a_wild_reading():
    noise = np.random.default_rng(0).normal(size=(3, 500))
    daily = noise + 2 * np.sin(np.arange(500) * 2 * np.pi / 24)
    daily[:, 7] = 1e20
    assert has_cycle(list(daily), 24)
    assert not any(has_cycle(list(sites), 24) for sites in (noise, noise.cumsum(axis=1), daily[:, :47], 0 * noise))
