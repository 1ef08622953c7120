import io
import time

import numpy as np
import pytest

from peerd.clustree import ClusTree
from peerd.errors import InputError
from tests.clustree.support import assert_sound, blobs

# Checkpoints in this layout exist, so every release must read it as it stands.
FORMAT_1 = {
    "format": np.array(1),
    "time": np.array(100.0),
    "clocked": np.array(0),
    "half_life": np.array(50.0),
    "resolution": np.array(2.0),
    "max_microclusters": np.array(10),
    "weights": np.array([1.0, 2.0]),
    "moments": np.array([9.0, 0.0]),
    "means": np.array([[1.0, 2.0], [30.0, 40.0]]),
    "past_periods": np.array([[0.0, 0.0], [100.0, 100.0]]),
    "past_sizes": np.array([1, 1]),
    "past_weights": np.array([4.0, 2.0]),
    "past_moments": np.array([36.0, 0.0]),
    "past_means": np.array([[1.0, 2.0], [30.0, 40.0]]),
}


def grown():
    tree = ClusTree(3, half_life=20, max_microclusters=300)
    for second in range(60):
        tree.insert(blobs(100, [[second, 0, 0]], seed=second), time=second)
    return tree


def test_format_1_is_read_and_written():
    tree = ClusTree.from_arrays(FORMAT_1)
    found = tree.microclusters(now=150)
    assert (found.weights.tolist(), found.radii.tolist()) == ([0.5, 1], [3, 0])
    assert tree.microclusters(horizon=10).centers.tolist() == [[30, 40]]
    np.testing.assert_equal(tree.to_arrays(), FORMAT_1 | {"scale": np.ones(2)})


def test_a_tree_carries_on_from_a_file():
    tree, file = grown(), io.BytesIO()
    np.savez(file, **tree.to_arrays())
    file.seek(0)
    copy = ClusTree.from_arrays(np.load(file, allow_pickle=False))
    for horizon in None, 0, 10, 100:
        np.testing.assert_equal(vars(copy.microclusters(horizon)), vars(tree.microclusters(horizon)))
    for each in tree, copy:
        each.insert(blobs(1000, [[0, 0, 0]]), time=80)
    assert_sound(copy)
    assert copy.microclusters().weights.sum() == pytest.approx(tree.microclusters().weights.sum())
    assert copy.microclusters(horizon=100).weights.sum() == 7000


def test_it_carries_on_under_other_settings():
    tree = grown()
    copy = ClusTree.from_arrays(tree.to_arrays(), half_life=1, max_microclusters=10, fanout=3, resolution=30)
    copy.insert([[0, 0, 0]], time=60)
    assert len(copy.microclusters()) <= 10
    assert copy.microclusters().weights.sum() == pytest.approx(tree.microclusters().weights.sum() / 2 + 1)
    assert copy.microclusters(horizon=100).weights.sum() == 6001


def test_an_empty_tree_is_saved_too():
    copy = ClusTree.from_arrays(ClusTree(4).to_arrays())
    copy.insert(np.ones(4), time=-7)
    assert copy.microclusters().weights.tolist() == [1]


@pytest.mark.parametrize(("stopped", "weight"), [(3600, 1.5), (-86400, 3)], ids=["an hour down", "clock set back"])
def test_time_spent_stopped_counts(stopped, weight):
    saved = FORMAT_1 | {"clocked": np.array(1), "time": np.array(time.time() - stopped)}
    tree = ClusTree.from_arrays(saved, half_life=3600)
    tree.insert([[7, 7]])
    assert tree.microclusters().weights.sum() == pytest.approx(weight + 1, rel=0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format 2"),
        ({"means": None}, "missing.*means"),
        ({"means": [[1, np.nan], [0, 0]]}, "means are out of range"),
        ({"means": [1, 2]}, "misshapen"),
        ({"weights": [1, -1]}, "weights"),
        ({"weights": [1]}, "cannot be read"),
        ({"past_means": [[1], [2]]}, "width"),
        ({"past_sizes": [1, 5]}, "past_sizes"),
        ({"past_periods": [[0, 0], [0, 101]]}, "past_periods"),
        ({"time": np.nan}, "time"),
    ],
)
def test_a_damaged_state_is_refused(change, message):
    arrays = {name: np.array(value) for name, value in (FORMAT_1 | change).items() if value is not None}
    with pytest.raises(InputError, match=message):
        ClusTree.from_arrays(arrays)
