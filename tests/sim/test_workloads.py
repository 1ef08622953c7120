import numpy as np
import pytest

from peerd.sim.workloads import GENERATED, generate


@pytest.mark.parametrize("name", GENERATED)
def test_a_seed_fixes_a_workload(name):
    first, again, other = (np.stack(generate(name, seed, peers=2, rows=20, window=5).streams) for seed in (1, 1, 2))
    assert first.shape == (2, 25, GENERATED[name][1].dim)
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_the_papers_epochs_lie_on_alternate_sides_of_its_epsilon():
    workload = generate("paper", peers=40, rows=5000)
    epochs = np.split(np.stack(workload.streams), workload.changes, axis=1)
    assert [np.linalg.norm(each.mean(axis=(0, 1))) for each in epochs] == pytest.approx([0, 4] * 5, abs=0.2)


def test_sites_differ_and_only_steps_and_drift_move_them():
    def means(name):
        streams = np.stack(generate(name, rows=8000).streams)
        return streams[:, :2000].mean(axis=1), streams[:, -2000:].mean(axis=1)

    assert np.linalg.norm(means("sites")[0].std(axis=0)) > 1
    moved = {name: np.linalg.norm(np.subtract(*means(name)), axis=1).mean() for name in ("sites", "drift", "steps")}
    assert moved["sites"] < 0.2 < 0.5 < moved["drift"] < moved["steps"]
