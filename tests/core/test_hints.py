import numpy as np

from tests.core.harness import Cluster


def hints_after(draw, **options):
    net = Cluster(2, **options)
    net.fill(lambda _, count: draw(np.random.default_rng(0).normal(size=(count, 2))))
    net.settle()
    return net, " ".join(net.views()[1].hints)


def test_suitable_settings_get_no_hint():
    assert hints_after(lambda points: points)[1] == ""


def test_a_field_that_drowns_the_others_is_named():
    assert "'x1' holds 100% of the variance" in hints_after(lambda points: points * [1, 100])[1]
    assert hints_after(lambda points: points * [1, 100], scale=(1.0, 100.0))[1] == ""


def test_a_window_too_small_for_epsilon_is_pointed_out():
    assert "below this window's noise" in hints_after(lambda points: points, window=100)[1]


def test_a_long_idle_peer_is_named_everywhere_until_it_is_fed():
    net, _ = hints_after(lambda points: points, heartbeat=60.0)
    for _ in range(7):
        net.feed(net.hosts[1], np.zeros((1, 2)))
        net.run(100)
    assert all("'p0' has long been idle" in " ".join(view.hints) for view in net.views())
    net.feed(net.hosts[0], np.zeros((1, 2)))
    net.run(1)
    assert not any(view.hints for view in net.views())


def test_a_window_that_max_age_has_emptied_is_pointed_out():
    net, before = hints_after(lambda points: points, max_age=100.0)
    net.run(100)
    assert (before, "passed max_age" in " ".join(net.views()[1].hints)) == ("", True)


def test_the_root_says_when_a_sample_alone_cannot_reach_epsilon():
    for sample, hinted in ((50, True), (None, False)):
        net = Cluster(1, refine=0, sample=sample)
        net.fill(lambda _, count: np.random.default_rng(0).normal(size=(count, 2)))
        net.run(3)
        assert ("sample's noise" in " ".join(net.views()[0].hints)) == hinted


def test_points_that_leave_before_max_age_are_pointed_out():
    net, before = hints_after(lambda points: points, max_age=100.0)
    net.feed(net.hosts[1], np.zeros((1, 2)))
    assert (before, "before max_age" in " ".join(net.views()[1].hints)) == ("", True)
