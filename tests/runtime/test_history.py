import pytest

from peerd.runtime import history
from tests.peers import until


async def test_the_history_grows_only_when_the_misfit_changes(embed, monkeypatch):
    monkeypatch.setattr(history, "STEP_SECONDS", 0.001)
    peer = await embed(k=0, epsilon=10, window=100)
    past = peer._service.history

    def misfits(seconds=3600):
        return [misfit for _, misfit in past.last(seconds)["mean"]["misfits"]]

    peer.add([[0, 0]] * 100)
    await until(misfits)
    peer.add([[3, 4]] * 100)
    await until(lambda: misfits()[-1] > 0 and past.last(3600)["mean"]["misfits"][-1][0] > 0.1)
    assert misfits() == [0, pytest.approx(0.5, abs=0.2)]
    assert misfits(0.01) == misfits()[-1:]
