import numpy as np
import pytest

from peerd.calibrate.bounds import field_range


def rooms(level=23, spread=0.7):
    return np.random.default_rng(0).normal(level, spread, (6, 1000))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_bound_lies_between_the_honest_readings_and_one_sites_fault(sign):
    sites = rooms()
    sites[0, ::2] = np.linspace(65, 400, 500)
    found = field_range(list(sign * sites))
    low, high = sorted(sign * bound for bound in found.bounds)
    assert -100 < low < -40 and 45 < high < 65 and found.faulty.sum() == 500


def test_what_every_site_does_is_let_in():
    sites = rooms()
    sites[:, ::20] += 45
    assert field_range(list(sites)).bounds[1] > sites.max()


def test_a_site_with_a_level_of_its_own_is_let_in_unless_it_is_stuck():
    sites = rooms()
    sites[0] -= 200
    assert field_range(list(sites)).bounds[0] < sites.min()
    sites[0] = -127
    assert field_range(list(sites)).bounds[0] > -127


def test_a_dark_room_may_switch_on_its_lamp():
    sites = rooms(3.3, 0.3)
    assert field_range(list(sites)).bounds[1] > 75
    sites[0, :200] += 70
    found = field_range(list(sites))
    assert found.bounds[1] > 75 and found.wild.sum() == 200 and not found.faulty.any()
