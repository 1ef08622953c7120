import math
import threading

import numpy as np
import pytest

from peerd import clock
from peerd.clustree import Effort, Feeder
from peerd.errors import InputError, PeerdError
from tests.clustree.support import LIMIT, assert_summarises, blobs, error, in_threads, timeless
from tests.peers import wait_for


@pytest.fixture
def compiled(monkeypatch):
    """Until this is set, the kernels seem to be compiling."""
    event = threading.Event()
    monkeypatch.setattr("peerd.clustree.ClusTree.compile", staticmethod(lambda: event.wait(LIMIT)))
    yield event
    event.set()


def test_many_streams_reach_the_tree_whole():
    tree, points = timeless(2), blobs(20_000, [[0, 0], [9, 9]])
    with Feeder(tree) as feeder:

        def send(stream):
            for batch in np.array_split(points[stream::8], 50):
                reused = batch.copy()
                feeder.put(reused, stream)
                reused[:] = 1e6

        in_threads(send, range(8))
        assert feeder.flush(LIMIT)
        assert feeder.ready
        assert_summarises(tree.microclusters(), points)


def test_one_point_arrives_without_a_flush():
    tree = timeless(1)
    with Feeder(tree) as feeder:
        feeder.put([[4]])
        wait_for(tree.microclusters, LIMIT)
    assert tree.microclusters().centers.tolist() == [[4]]


def test_while_compiling_the_queue_is_bounded_and_keeps_weight_and_rare_points(compiled):
    tree, centers = timeless(2), [[0, 0], [30, 0], [0, 30]]
    with Feeder(tree, max_bytes=1 << 20) as feeder:
        feeder.put([[-500, 1], [-600, 2]], "slow")
        for number in range(40):
            points = blobs(10_000, centers, seed=number)
            if number == 3:
                points[7] = [-9e29, 0]
            feeder.put(points, "fast")
            assert feeder.queued_bytes <= 1 << 20
        assert not feeder.flush(timeout=0)
        assert not feeder.ready
        assert feeder.thinned_blocks > 0
        compiled.set()
    found = tree.microclusters()
    rare = found.centers[:, 0] < -100
    assert found.weights.sum() == pytest.approx(400_002, rel=1e-12)
    assert sorted(found.centers[rare].tolist()) == [[-9e29, 0], [-600, 2], [-500, 1]]
    assert found.weights[rare].tolist() == [1, 1, 1]
    assert found.weights[found.centers[:, 0] > 15].sum() == pytest.approx(400_000 / 3, rel=0.1)
    assert error(blobs(300, centers), found.centers) < 0.5


@pytest.mark.parametrize(("dim", "max_bytes"), [(1, 200), (2, 20_000), (2000, 1 << 20)])
def test_thousands_of_trickling_streams_stay_within_the_bound(compiled, dim, max_bytes):
    tree = timeless(dim)
    with Feeder(tree, max_bytes=max_bytes) as feeder:
        for stream, point in enumerate(blobs(1000, np.zeros((1, dim)))):
            feeder.put(point, stream)
            assert feeder.queued_bytes <= max_bytes
        compiled.set()
    assert tree.microclusters().weights.sum() == pytest.approx(1000)


def test_points_keep_the_time_at_which_they_were_put(compiled, monkeypatch):
    tree, real = timeless(1), clock.now
    with Feeder(tree) as feeder:
        feeder.put([[1]])
        monkeypatch.setattr(clock, "now", lambda: real() + 1000)
        feeder.put([[2]])
        compiled.set()
    assert tree.microclusters(horizon=500).centers.tolist() == [[2]]
    assert len(tree.microclusters(horizon=math.inf)) == 2


def test_effort_rises_as_the_backlog_clears(compiled, monkeypatch):
    tree, efforts = timeless(2), []
    monkeypatch.setattr(tree, "insert", lambda *_, effort, **__: efforts.append(effort))
    with Feeder(tree, workers=1) as feeder:
        feeder.put(np.zeros((1_000_000, 2)))
        compiled.set()
        assert feeder.flush(LIMIT)
        feeder.put([[0, 0]])
    assert efforts == sorted(efforts)
    assert set(efforts) == set(Effort)


def test_bad_points_are_refused_at_once_and_a_closed_feeder_takes_none():
    with Feeder(timeless(2)) as feeder, pytest.raises(InputError, match="nan"):
        feeder.put([[0, math.nan]])
    with pytest.raises(PeerdError, match="closed"):
        feeder.put([[0, 0]])


def test_a_worker_that_fails_is_reported(monkeypatch):
    tree = timeless(1)
    monkeypatch.setattr(tree, "insert", lambda *_, **__: 1 / 0)
    feeder = Feeder(tree)
    feeder.put([[0]])
    for call in lambda: feeder.flush(LIMIT), lambda: feeder.put([[0]]), feeder.close:
        with pytest.raises(PeerdError, match="ZeroDivisionError"):
            call()
