"""What the dashboard is served, with no browser."""

import numpy as np
import pytest

from peerd.runtime.http.dashboard.plot import principal_components
from tests.runtime.http.web import call


def test_the_projection_finds_the_widest_directions_despite_a_wild_point():
    points = np.random.default_rng(0).normal(size=(500, 40)) * [1, 1, 1, 30, 1, 10, *[1] * 34] + 1e9
    points[0, 7] = 1e30
    components = principal_components(points, None)
    assert np.abs(components[(0, 1), (3, 5)]).min() > 0.99
    assert principal_components(points, -components) == pytest.approx(-components)


async def test_plotted_points_are_in_the_users_units_and_from_every_source(embed):
    peer = await embed(fields="a,b,c", scale=[1, 10, 100], window=12_000)
    peer.add(np.tile([[source, 0, 500] for source in range(12)], (1000, 1)))
    plot = (await call(peer, "/dashboard/state?x=2&y=0"))[1]["plot"]
    assert 1000 < len(plot["points"]) <= 2000
    assert set(map(tuple, plot["points"])) == {(500, source) for source in range(12)}
    assert (await call(peer, "/dashboard/state?x=3&y=0"))[0] == 400
    assert (await call(peer, "/dashboard/..%2F__init__.py"))[0] == 404
