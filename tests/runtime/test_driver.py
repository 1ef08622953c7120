import sys
import time

import pytest

from peerd import clock


async def test_points_age_while_the_machine_is_suspended(embed, monkeypatch):
    peer, awake = await embed(dim=1, max_age="1h"), clock.now
    peer.add([[1.0], [2.0]])
    await peer.rebuild()
    monkeypatch.setattr(clock, "now", lambda: awake() + 3500)
    assert peer.status()["window"]["points"] == 2
    monkeypatch.setattr(clock, "now", lambda: awake() + 3700)
    assert peer.status()["window"]["points"] == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has this clock")
def test_the_clock_is_the_one_that_counts_a_suspension(monkeypatch):
    monkeypatch.setattr(time, "clock_gettime", {time.CLOCK_BOOTTIME: 7.0}.get)
    assert clock.now() == 7
