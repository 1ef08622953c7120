import threading

import numpy as np
import pytest

from peerd.clustree import ClusTree, Effort
from peerd.clustree.kernels.descent import make_work, search_leaf
from peerd.clustree.kernels.locks import read_lock, read_unlock, write_lock, write_unlock
from peerd.clustree.layout import (
    ENTRY_LSN,
    FIRST_LEAF,
    LANE_BITS,
    LSN,
    MAX_FANOUT,
    MEAN,
    MISSED_SPLITS,
    RIGHT,
    ROOT,
    as_features,
)
from tests.clustree.support import LIMIT, assert_sound, assert_summarises, blobs, in_threads, start, timeless


@pytest.mark.parametrize("threads", [2, 3, 8])
@pytest.mark.parametrize(("fanout", "cap"), [(3, 8000), (4, 300), (3, 2), (16, 1000)])
def test_racing_splits_leave_a_sound_tree(threads, fanout, cap):
    points = blobs(6000, [[0, 0, 0], [9, 0, 0], [0, 9, 0]], seed=threads)
    tree = timeless(3, fanout=fanout, max_microclusters=cap)
    together = threading.Barrier(threads)

    def feed(stream):
        together.wait(LIMIT)
        for number, batch in enumerate(np.array_split(points[stream::threads], 1 + 3 * stream)):
            tree.insert(batch, time=0, effort=Effort((stream + number + 2) % 4))

    in_threads(feed, range(threads))
    assert_sound(tree)
    assert len(tree.microclusters()) <= cap
    assert_summarises(tree.microclusters(), points)
    assert_summarises(tree.microclusters(horizon=1), points)


def test_a_search_follows_the_right_link_of_a_split_that_it_missed():
    tree = timeless(1, fanout=4)
    tree.insert([[0], [1], [100], [101]], time=0)
    nodes = tree._nodes
    expected = nodes.headers[FIRST_LEAF, ENTRY_LSN]  # A descent reads the leaf's entry, and then stalls.
    tree.insert([[2]], time=0)
    sibling = nodes.headers[FIRST_LEAF, RIGHT]
    assert nodes.headers[FIRST_LEAF, LSN] > expected == nodes.headers[sibling, LSN]
    moved = nodes.clusters[nodes.entries[sibling, 0], MEAN]

    def resume(lsn):
        work = make_work(nodes, 1)
        search_leaf(nodes, as_features(np.array([[moved]]), 1.0), np.arange(1), 1.0, FIRST_LEAF, lsn, True, work)
        return work.found[0] >> LANE_BITS, nodes.counters[MISSED_SPLITS]

    assert resume(nodes.headers[FIRST_LEAF, LSN]) == (FIRST_LEAF, 0)
    assert resume(expected) == (sibling, 1)
    assert nodes.clusters[nodes.entries[sibling, 0], MEAN] == moved


def test_repeated_points_find_their_micro_clusters_while_another_thread_splits_the_leaves():
    points = np.random.default_rng(0).permutation(4000)[:, None] * 1.0
    tree = timeless(1, fanout=3, max_microclusters=20_000)
    tree.insert(points[:2000], time=0)
    in_threads(lambda part: tree.insert(part, time=0, effort=Effort.EXACT), [points[2000:], *[points[:2000]] * 3])
    found = tree.microclusters()
    assert dict(zip(found.centers[:, 0], found.weights, strict=True)) == {
        value: 4 if place < 2000 else 1 for place, value in enumerate(points[:, 0])
    }
    assert_sound(tree)


def test_a_locked_leaf_holds_up_only_the_points_that_need_it():
    tree = timeless(1)
    tree.insert(np.concatenate([np.arange(10), 1000 + np.arange(MAX_FANOUT - 9)])[:, None], time=0)
    nodes = tree._nodes
    inside = nodes.clusters[nodes.entries[FIRST_LEAF, 0], MEAN]
    outside = nodes.clusters[nodes.entries[nodes.headers[FIRST_LEAF, RIGHT], 0], MEAN]
    write_lock(nodes.headers, FIRST_LEAF)
    waiting = start(lambda: tree.insert([inside], time=0))
    start(lambda: tree.insert([outside], time=0)).result(LIMIT)
    assert not waiting.done()
    write_unlock(nodes.headers, FIRST_LEAF)
    waiting.result(LIMIT)
    assert tree.microclusters().weights.sum() == MAX_FANOUT + 3


def test_readers_share_a_lock_and_a_writer_waits_for_them_all():
    headers = timeless(1)._nodes.headers
    in_threads(lambda _: read_lock(headers, ROOT), range(2))
    writer = start(write_lock, headers, ROOT)
    read_unlock(headers, ROOT)
    with pytest.raises(TimeoutError):
        writer.result(0.05)
    read_unlock(headers, ROOT)
    writer.result(LIMIT)


def test_a_reader_beside_inserts_sees_each_point_once():
    """Each stream has its own times, so snapshots are taken and merged while the reader looks."""
    tree, points = timeless(2, max_microclusters=64, resolution=1), blobs(200, [[0, 0]])

    def feed(pace):
        for step in range(100):
            tree.insert(points, time=step * pace)

    writers, seen = [start(feed, pace) for pace in (0.1, 1, 7)], 0
    while not all(writer.done() for writer in writers):
        saved = tree.to_arrays()
        assert seen <= saved["weights"].sum() == saved["past_weights"].sum()
        seen = saved["weights"].sum()
        assert seen <= tree.microclusters(horizon=1e6).weights.sum()
    for writer in writers:
        writer.result()
    assert_summarises(tree.microclusters(horizon=1e6), np.tile(points, (300, 1)))


def test_threads_fade_correctly_while_the_landmark_moves():
    tree = ClusTree(2, half_life=1, max_microclusters=50, fanout=3)
    in_threads(lambda seed: [tree.insert(blobs(20, [[0, 0]], seed), time=time) for time in range(200)], range(4))
    assert tree.microclusters().weights.sum() == pytest.approx(4 * 20 * 2)
    assert_sound(tree)
